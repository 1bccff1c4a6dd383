"""Where random numbers come from."""

import hashlib
from numbers import Integral

import numpy as np

from ctqfm.errors import UsageError

Seed = int | np.random.Generator


def generator(seed: Seed) -> np.random.Generator:
    """A generator from a public function's argument."""
    if not isinstance(seed, np.random.Generator) and not (isinstance(seed, Integral) and seed >= 0):
        raise UsageError(f"seed must be a whole number from 0, or a NumPy generator, not {seed!r}")
    return np.random.default_rng(seed)


def random_stream(*parts: object) -> np.random.Generator:
    """A generator that follows from the `repr` of its arguments, and from nothing else."""
    return np.random.default_rng(list(hashlib.sha256(repr(parts).encode()).digest()))
