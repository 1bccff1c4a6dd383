"""The GPU kernels. Tensors reach ASTRA through DLPack, so they never leave the device."""

import threading
import weakref

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ctqfm.errors import InputError
from ctqfm.physics.geometry import Geometry

_SAMPLES_AT_ONCE = 2**24
_ASTRA_LOCK = threading.Lock()  # ASTRA's object registry and GPU index are global


class AstraKernels:
    """Projection of one `(rows, columns)` float32 tensor by ASTRA.

    On a CPU device this uses ASTRA's own CPU projectors, the reference for `CpuKernels`.
    """

    def __init__(
        self,
        geometry: Geometry,
        shape: tuple[int, int],
        pixel_mm: tuple[float, float],
        device: torch.device,
    ) -> None:
        try:
            import astra
        except ImportError as error:
            raise InputError(
                "projection on a GPU needs ASTRA: pip install astra-toolbox, or use the CPU"
            ) from error
        self._astra, self._geometry, self._shape, self._pixel_mm = astra, geometry, shape, pixel_mm
        # ASTRA's GPU code wants square pixels, so it works in pixels and each ray is rescaled.
        vectors = geometry.vectors(pixel_mm)
        self._mm_per_pixel = _ray_scale(vectors, geometry, pixel_mm).to(device)
        beam, kind = (
            ("fanflat_vec", "line_fanflat") if geometry.is_fan else ("parallel_vec", "linear")
        )
        with _ASTRA_LOCK:
            self._id = astra.create_projector(
                "cuda" if device.type == "cuda" else kind,
                astra.create_proj_geom(beam, geometry.columns, vectors),
                astra.create_vol_geom(*shape),
            )
        weakref.finalize(self, astra.projector.delete, self._id)

    def forward(self, image: Tensor) -> Tensor:
        sinogram = torch.zeros_like(self._mm_per_pixel)
        self._call("direct_FP", image, sinogram)
        return sinogram * self._mm_per_pixel

    def transpose(self, sinogram: Tensor) -> Tensor:
        image = sinogram.new_zeros(self._shape)
        self._call("direct_BP", sinogram * self._mm_per_pixel, image)
        return image

    def smear(self, sinogram: Tensor) -> Tensor:
        """In torch, because ASTRA's back-projector lacks the fan beam's 1/distance^2 weight."""
        geometry = self._geometry
        y, x = (
            (torch.arange(size, device=sinogram.device) - (size - 1) / 2) * pixel
            for size, pixel in zip(self._shape, self._pixel_mm, strict=True)
        )
        y = -y[:, None]
        half_width_mm = geometry.pitch_mm / geometry.magnification * geometry.columns / 2
        angles = sinogram.new_tensor(geometry.angles)[:, None, None]
        image = sinogram.new_zeros(self._shape)
        chunk = max(1, _SAMPLES_AT_ONCE // image.numel())
        for angle, views in zip(angles.split(chunk), sinogram.split(chunk), strict=True):
            depth = 1 + (y * angle.cos() - x * angle.sin()) * geometry.is_fan / geometry.source_mm
            across = (x * angle.cos() + y * angle.sin()) / depth / half_width_mm
            grid = torch.stack([across, torch.zeros_like(across)], dim=-1)
            values = F.grid_sample(views[:, None, None], grid, align_corners=False)
            image += (values[:, 0] / depth**2).sum(0)
        return image

    def _call(self, name: str, source: Tensor, target: Tensor) -> None:
        """ASTRA raises nothing when it cannot allocate, and leaves zeros."""
        self._unchecked(name, source, target)
        if target.any() or not source.any():
            return
        # Zeros can be right, as for rays that miss the image, but never for a source of ones.
        self._unchecked(name, torch.ones_like(source), target)
        if not target.any():
            raise InputError("ASTRA returned only zeros, as it does when the GPU is out of memory")
        self._unchecked(name, source, target.zero_())

    def _unchecked(self, name: str, source: Tensor, target: Tensor) -> None:
        source = source.contiguous()
        with _ASTRA_LOCK:
            if source.is_cuda:
                # ASTRA runs on a stream of its own.
                torch.cuda.synchronize(source.device)
                self._astra.set_gpu_index(source.device.index)
            getattr(self._astra.projector, name)(self._id, source, out=target)
            if source.is_cuda:
                torch.cuda.synchronize(source.device)


def _ray_scale(vectors: np.ndarray, geometry: Geometry, pixel_mm: tuple[float, float]) -> Tensor:
    offsets = (geometry.offsets_mm / geometry.pitch_mm)[:, None]
    source, centre, column = (vectors[:, None, start : start + 2] for start in (0, 2, 4))
    rays = source - geometry.is_fan * (centre + offsets * column)
    scale = np.linalg.norm(rays * pixel_mm[::-1], axis=-1) / np.linalg.norm(rays, axis=-1)
    return torch.from_numpy(scale).float()
