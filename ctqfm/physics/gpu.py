"""The kernels of `physics.kernels` in plain torch, for a GPU. They run on any device.

Projection and its transpose both gather, so they repeat exactly, and they weigh each pair of a
ray and a pixel alike, so the transpose is true however fine the columns are.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from ctqfm.physics.geometry import Geometry
from ctqfm.physics.rays import column_map, trace

_SAMPLES_AT_ONCE = 2**24


class TorchKernels:
    """Projection of one `(rows, columns)` float32 tensor."""

    def __init__(
        self,
        geometry: Geometry,
        shape: tuple[int, int],
        pixel_mm: tuple[float, float],
        device: torch.device,
    ) -> None:
        self._geometry, self._shape, self._pixel_mm = geometry, shape, pixel_mm
        self._rays = torch.from_numpy(trace(geometry, shape, pixel_mm)).to(device)
        self._angles = torch.from_numpy(geometry.angles).to(device)[:, None, None]
        at_once = _SAMPLES_AT_ONCE // (max(shape) * max(*shape, geometry.columns)) or 1
        self._chunks = [slice(i, i + at_once) for i in range(0, geometry.views, at_once)]

    def forward(self, image: Tensor) -> Tensor:
        side = max(self._shape)
        # Rows and then columns, as the lines of one square with zeros around each line.
        square = F.pad(image, (0, side - self._shape[1], 0, side - self._shape[0]))
        lines = F.pad(torch.cat([square, square.T]), (1, 2)).flatten()
        line = torch.arange(side, device=image.device)
        parts = []
        for chunk in self._chunks:
            steep, origin, slope, length = self._rays[chunk, :, :, None].unbind(2)
            position = (origin + slope * line).clamp(-1, side)
            left = position.floor()
            index = (line + side * (steep == 0)) * (side + 3) + left.long() + 1
            samples = torch.lerp(lines[index], lines[index + 1], position - left)
            parts.append(samples.sum(-1) * length[..., 0])
        return torch.cat(parts)

    def transpose(self, sinogram: Tensor) -> Tensor:
        """A ray touches a pixel only if it passes between that pixel's neighbours."""
        image, columns = sinogram.new_zeros(self._shape), self._geometry.columns
        row, column = (torch.arange(size, device=sinogram.device) for size in self._shape)
        for chunk in self._chunks:
            around = self._seen_from(chunk, margin=1)[0][:, None]
            first = (-F.max_pool2d(-around, 3, 1)[:, 0]).ceil().clamp(0, columns).long()
            last = F.max_pool2d(around, 3, 1)[:, 0].floor().clamp(-1, columns - 1).long()
            view = torch.arange(len(first), device=sinogram.device)[:, None, None]
            for step in range(int((last - first).max()) + 1):
                ray = (first + step).clamp(max=columns - 1)
                steep, origin, slope, length = self._rays[chunk][view, ray].unbind(-1)
                line = torch.where(steep > 0, row[:, None], column)
                miss = origin + slope * line - (row[:, None] + column - line)
                weight = (1 - miss.abs()).clamp(min=0) * length * (first + step <= last)
                image += (weight * sinogram[chunk][view, ray]).sum(0)
        return image

    def smear(self, sinogram: Tensor) -> Tensor:
        image = sinogram.new_zeros(self._shape)
        for chunk in self._chunks:
            left, low, high = self._samples(chunk)
            views = F.pad(sinogram[chunk], (1, 2))
            values = low * views.gather(1, left) + high * views.gather(1, left + 1)
            image += values.sum(0).view(self._shape)
        return image

    def smear_transpose(self, image: Tensor) -> Tensor:
        sinogram = image.new_zeros(self._geometry.views, self._geometry.columns + 3)
        for chunk in self._chunks:
            left, low, high = self._samples(chunk)
            sinogram[chunk].scatter_add_(1, left, low * image.flatten())
            sinogram[chunk].scatter_add_(1, left + 1, high * image.flatten())
        return sinogram[:, 1:-2]

    def _samples(self, chunk: slice) -> tuple[Tensor, Tensor, Tensor]:
        """The padded column left of each pixel's place in each view, and two columns' weights."""
        position, scale = (each.flatten(1) for each in self._seen_from(chunk))
        position = position.clamp(-1, self._geometry.columns) + 1
        high = position.frac() * scale**2
        return position.long(), scale**2 - high, high

    def _seen_from(self, chunk: slice, margin: int = 0) -> tuple[Tensor, Tensor]:
        """The column on which each pixel projects, and the axis' depth over the pixel's."""
        angles = self._angles[chunk]
        cos, sin = angles.cos().float(), angles.sin().float()
        down, x = (
            (torch.arange(-margin, size + margin, device=cos.device) - (size - 1) / 2) * pixel
            for size, pixel in zip(self._shape, self._pixel_mm, strict=True)
        )
        y = -down[:, None]
        centre, per_mm, offset_mm, per_source_mm, curved = column_map(self._geometry)
        scale = 1 / (1 + (y * cos - x * sin) * per_source_mm).clamp(min=1e-6)
        across = (x * cos + y * sin + offset_mm) * scale
        if curved:
            across = (across * per_source_mm).atan() / per_source_mm
        return centre + across * per_mm, scale
