"""The commands' work on files and folders."""
