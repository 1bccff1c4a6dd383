"""Series in a browser: `ctqfm view`, which serves every slice, and reports, which hold a few."""
