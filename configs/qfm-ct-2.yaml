# The shipped model's second stage, started with --init from the first.
format: 1
steps: 7000
learning_rate: 0.003
noise_hu: [3, 200]
clean_targets: true
bank_slices: 384
