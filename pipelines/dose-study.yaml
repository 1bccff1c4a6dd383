# How far can the dose fall? Each simulated and each denoised set is scored against the input.
format: 1
seed: 0
steps:
  - simulate:
      dose: [0.5, 0.25, 0.1]
  - denoise
  - evaluate:
      window: aapm
