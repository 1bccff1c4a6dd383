format: 1
network:
  widths: [8, 8]
  blocks: [1, 1]
  sigma_max_hu: 200
  neighbours: 1
steps: 400
batch: 4
patch: 32
learning_rate: 0.01
lesions: 1
bank_slices: 2
checkpoint_steps: 390
