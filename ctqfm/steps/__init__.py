"""What each command does to one file."""
