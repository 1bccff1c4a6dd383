"""Scores against a reference, and pictures to judge by."""

from ctqfm.quality.metrics import Scores, Window, evaluate, soft_tissue

__all__ = ["Scores", "Window", "evaluate", "soft_tissue"]
