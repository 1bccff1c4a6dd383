"""β-Flow: posterior sampling for linear inverse problems, and the methods it is compared with."""

from ctqfm.posterior.ct import reconstruct_ct
from ctqfm.posterior.mri import reconstruct_mri
from ctqfm.posterior.settings import Method
from ctqfm.posterior.solve import Posterior, reconstruct

__all__ = ["Method", "Posterior", "reconstruct", "reconstruct_ct", "reconstruct_mri"]
