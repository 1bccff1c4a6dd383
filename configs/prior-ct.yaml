# The shipped CT prior. It starts from release 0.2.0's; the model card has the command.
format: 1
kind: prior-ct
steps: 28000
learning_rate: 0.0015
noise_hu: [12, 170]  # stronger noise is met on a coarser grid
clean_targets: true
generated_share: 0.2
bank_slices: 1500
bank_steps: 28000
