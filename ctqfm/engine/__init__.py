"""Take files through steps: find, decide in the ledger, read as series, apply, write."""
