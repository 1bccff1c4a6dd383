# Scan the input again with few views, and compare FBP with beta-Flow on the same measurements.
# Beta-Flow takes seconds a slice on a CPU, so give it a few slices.
format: 1
seed: 0
steps:
  - reconstruct:
      views: [30, 60]
      method: [fbp, beta-flow]
  - evaluate:
      window: wide
