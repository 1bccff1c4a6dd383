"""Blind low-dose CT denoising and dose simulation.

Names are imported on first use, so that `ctqfm --help` does not wait for torch. `__init__.pyi`
lists them.
"""

import lazy_loader

from ctqfm.version import VERSION as __version__  # noqa: F401

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
