# Denoise the thin-slice CT in an archive. The output mirrors the input.
# Remove `select` to take every CT image; --dry-run shows what would be taken.
format: 1
select:
  thickness_mm: [0.3, 3]
steps:
  - denoise
