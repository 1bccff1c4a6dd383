# The shipped model's fourth stage, started with --init from the third, to which it adds two blocks.
format: 1
network:
  widths: [32, 48, 64, 96]
  blocks: [3, 2, 1, 1]
  sigma_max_hu: 200
steps: 22000
learning_rate: 0.0012
noise_hu: [3, 200]
clean_targets: true
bank_slices: 768
bank_steps: 11000
