# The shipped model for photographs, started with --init from the CT prior.
# Its noise is in four-hundredths of the image's range, so t = 1 is a sigma of 1, as in the paper.
format: 1
kind: qfm-photo
network:
  widths: [32, 48, 64, 96]
  blocks: [2, 1, 1, 1]
  sigma_max_hu: 400
steps: 7000
learning_rate: 0.002
noise_hu: [3, 900]
bank_slices: 256
bank_steps: 3500
validation_share: 0
