# The shipped denoiser. It starts from release 0.3.0's weights; the model card has the command.
format: 1
network:
  widths: [32, 48, 64, 96]
  blocks: [1, 2, 1, 2]
  sigma_max_hu: 200
  neighbours: 3
  eight_bit: true
steps: 4000
batch: 18
learning_rate: 0.00025
noise_hu: [3, 200]
lesions: 20
clean_targets: true
bank_slices: 1000
validation_patients: [LUNGx-CT004, HCC-005, TCGA-17-Z011]
