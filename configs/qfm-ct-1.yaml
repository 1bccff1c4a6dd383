# The shipped model's first stage. Its only use is to clean the targets of the second.
format: 1
network:
  widths: [32, 48, 64, 96]
  blocks: [2, 1, 1, 1]
  sigma_max_hu: 200
steps: 4000
learning_rate: 0.004
noise_hu: [8, 200]
bank_slices: 384
