# The shipped CT prior, started with --init from the denoiser's third stage.
format: 1
kind: prior-ct
steps: 10000
learning_rate: 0.002
noise_hu: [12, 170]  # stronger noise is met on a coarser grid
clean_targets: true
bank_slices: 768
