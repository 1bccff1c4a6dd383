# The shipped model's last stage, started with --init from the fifth.
format: 1
steps: 6000
batch: 24
learning_rate: 0.0005
noise_hu: [3, 200]
clean_targets: true
bank_slices: 768
