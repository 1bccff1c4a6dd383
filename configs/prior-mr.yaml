# The shipped MR prior, started with --init from a CT prior.
format: 1
kind: prior-mr
steps: 5000
learning_rate: 0.002
noise_hu: [2, 420]  # for MR, 500 is the image's 99th percentile
bank_slices: 768
