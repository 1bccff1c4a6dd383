# Adapt the shipped model to your own routine-dose scans:
#   ctqfm train configs/fine-tune.yaml --data SCANS --init shipped -o mine.safetensors
format: 1
steps: 4000
batch: 32
lesions: 20
learning_rate: 0.0005
clean_targets: true
bank_slices: 256
