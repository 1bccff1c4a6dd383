# The shipped model's third stage, started with --init from the second.
format: 1
steps: 36000
learning_rate: 0.002
noise_hu: [3, 200]
clean_targets: true
bank_slices: 512
bank_steps: 9000
