"""Train a QFM model on routine-dose CT, or on low and full-dose pairs."""

from ctqfm.training.config import TrainingConfig
from ctqfm.training.loop import train

__all__ = ["TrainingConfig", "train"]
