"""Defaults that `--help` shows, kept where reading them does not import torch."""

DEFAULT_STRENGTH = 0.86
DEFAULT_WINDOW = "aapm"
WINDOWS_HU = {"aapm": (-160.0, 240.0), "wide": (-1000.0, 1000.0)}
DEFAULT_VIEWS = 60
DEFAULT_ACCELERATION = 4.0
MASKS = ("random", "equispaced", "radial")
SAMPLERS = ("beta-flow", "flower", "pnp-flow", "dps", "pigdm", "d-flow")
CT_METHODS = (*SAMPLERS, "tv", "fbp")
MRI_METHODS = (*SAMPLERS, "zero-filled")
