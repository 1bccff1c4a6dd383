"""What each command does to a slice of a series. A step sees no input or output path."""
