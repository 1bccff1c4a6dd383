"""The projector as ODL operators, on spaces whose extent is in millimetres."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import odl
import torch

from ctqfm.physics.projector import Projector


class ArrayOperator(odl.Operator):
    """A linear operator from a function on arrays and its plain transpose.

    ODL's inner products are weighted by cell volume, so its adjoint is the transpose times the
    ratio of the two spaces' weights.
    """

    def __init__(
        self,
        domain: Any,
        range: Any,
        forward: Callable[[Any], Any],
        transpose: Callable[[Any], Any] | None = None,
    ) -> None:
        super().__init__(domain, range, linear=True)
        self._forward, self._transpose = forward, transpose

    def _call(self, x: Any) -> Any:
        return self.range.element(self._forward(x.data))

    @property
    def adjoint(self) -> odl.Operator:
        if self._transpose is None:
            return super().adjoint
        transposed = ArrayOperator(self.range, self.domain, self._transpose, self._forward)
        return (self.range.cell_volume / self.domain.cell_volume) * transposed


def ray_transform(projector: Projector, device: torch.device | str | None = None) -> odl.Operator:
    """`projector.forward`, with an adjoint. Given a `device`, its elements hold torch tensors."""
    return ArrayOperator(*_spaces(projector, device), projector.forward, projector.transpose)


def fbp_operator(projector: Projector, device: torch.device | str | None = None) -> odl.Operator:
    """`projector.fbp`, between the same spaces as `ray_transform`."""
    images, sinograms = _spaces(projector, device)
    return ArrayOperator(sinograms, images, projector.fbp)


def _spaces(projector: Projector, device: torch.device | str | None) -> tuple[Any, Any]:
    """Images over (row, column) in mm, and sinograms over (angle in radians, detector in mm)."""
    storage = {} if device is None else {"impl": "pytorch", "device": str(device)}
    half_mm = np.multiply(projector.shape, projector.pixel_mm) / 2
    geometry = projector.geometry
    first = math.radians(geometry.start_degrees) - geometry.arc / geometry.views / 2
    edge_mm = geometry.columns * geometry.pitch_mm / 2
    return (
        odl.uniform_discr(-half_mm, half_mm, projector.shape, "float32", **storage),
        odl.uniform_discr(
            [first, -edge_mm],
            [first + geometry.arc, edge_mm],
            projector.sinogram_shape,
            "float32",
            **storage,
        ),
    )
