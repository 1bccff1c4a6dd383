"""Load CT DICOM to HU."""

from importlib.util import find_spec
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from monai.config import KeysCollection
from monai.data import MetaTensor
from monai.transforms import Transform
from monai.utils import MetaKeys, SpaceKeys

from ctqfm.errors import UsageError
from ctqfm.formats.dicom.stack import read_stack
from ctqfm.transforms.layout import EVENLY_SPACED, ForEachKey

Reader = Literal["ITKReader", "PydicomReader"]


class LoadCT(Transform):
    """Load a DICOM file, or a folder of one series, as float32 HU with an RAS affine.

    The axes and affine are those of `LoadImage`, whose two DICOM readers differ: ITK's stacks
    slices along their normal and gives a file as (x, y, 1), while pydicom's follows
    InstanceNumber and gives (x, y). `like` names the one to match; by default it is the one
    that `LoadImage` would pick, which is ITK's if ITK is installed.
    """

    def __init__(self, *, ensure_channel_first: bool = False, like: Reader | None = None) -> None:
        if like not in (None, "ITKReader", "PydicomReader"):
            raise UsageError(f"like must be 'ITKReader' or 'PydicomReader', not {like!r}")
        self.ensure_channel_first = ensure_channel_first
        self.like = like or ("ITKReader" if find_spec("itk") else "PydicomReader")

    def __call__(self, path: str | Path) -> MetaTensor:
        volume = read_stack(path)
        hu, affine = torch.from_numpy(volume.hu), np.diag([-1.0, -1, 1, 1]) @ volume.affine
        if self.like == "PydicomReader" and volume.numbered_backwards:
            hu = hu.flip(0)
            affine[:, 3] += affine[:, 2] * (len(hu) - 1)
            affine[:, 2] *= -1
        image = hu.permute(2, 1, 0)
        if self.like == "PydicomReader" and len(hu) == 1:
            image = image[..., 0]
        meta = {
            "filename_or_obj": str(path),
            EVENLY_SPACED: volume.is_even,
            MetaKeys.SPACE: SpaceKeys.RAS,
            MetaKeys.AFFINE: torch.from_numpy(affine),
            MetaKeys.ORIGINAL_AFFINE: affine.copy(),
            MetaKeys.SPATIAL_SHAPE: np.array(image.shape),
            MetaKeys.ORIGINAL_CHANNEL_DIM: float("nan"),
        }
        return MetaTensor(image[None] if self.ensure_channel_first else image, meta=meta)


class LoadCTd(ForEachKey):
    """The dictionary form of `LoadCT`."""

    def __init__(
        self,
        keys: KeysCollection,
        *,
        ensure_channel_first: bool = False,
        like: Reader | None = None,
        allow_missing_keys: bool = False,
    ) -> None:
        transform = LoadCT(ensure_channel_first=ensure_channel_first, like=like)
        super().__init__(keys, transform, "", allow_missing_keys)
