# The shipped model's fifth stage, started with --init from the fourth.
format: 1
steps: 21000
batch: 24
learning_rate: 0.001
noise_hu: [3, 200]
clean_targets: true
bank_slices: 768
bank_steps: 7000
