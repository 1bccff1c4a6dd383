# Denoise every CT image in an archive. The output mirrors the input.
# To take only some series, uncomment `select`; --dry-run shows what would be taken.
format: 1
# select:
#   body_part: [chest, abdomen]
#   thickness_mm: [0.3, 3]
steps:
  - denoise
