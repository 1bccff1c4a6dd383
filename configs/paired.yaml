# Adapt the shipped model to low and full-dose pairs, such as Mayo's:
#   ctqfm train configs/paired.yaml --data QUARTER --target FULL --init shipped -o mine.safetensors
format: 1
steps: 4000
batch: 32
lesions: 20
learning_rate: 0.0005
# The share of the low dose's noise variance that the full dose has too. It is the dose ratio
# where noise was added to the full-dose scan, as Mayo did, and 0 for two separate scans.
shared_noise: 0.25
bank_slices: 256
