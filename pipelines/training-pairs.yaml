# Low doses of routine scans, one folder for each. They pair with the input by path, so:
#   ctqfm train configs/paired.yaml --data OUT/simulated_dose-0.25 --target INPUT -o MODEL
# with `shared_noise` in that config set to the dose.
format: 1
seed: 0
steps:
  - simulate:
      dose: [0.5, 0.25, 0.1]
