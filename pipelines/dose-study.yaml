# What do a lower dose and denoising do? Each set of results is scored against the input.
# PSNR can rank a denoised quarter dose above a plain half dose, because it rewards smoothness.
# Read the detectability column: what a lower dose loses of a faint lesion does not come back.
format: 1
seed: 0
steps:
  - simulate:
      dose: [0.5, 0.25, 0.1]
  - denoise
  - evaluate:
      window: aapm
