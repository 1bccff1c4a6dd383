"""Defaults that `--help` shows, kept where reading them does not import torch."""

DEFAULT_STRENGTH = 0.8
DEFAULT_WINDOW = "aapm"
WINDOWS_HU = {"aapm": (-160.0, 240.0), "wide": (-1000.0, 1000.0)}
