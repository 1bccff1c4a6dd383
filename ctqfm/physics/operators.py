"""The base of our ODL operators, and the projector as one."""

from collections.abc import Callable
from typing import Any

import numpy as np
import odl
import torch
from torch import Tensor

from ctqfm.physics.preconditioner import ray_preconditioner
from ctqfm.physics.projector import Projector

TensorMap = Callable[[Tensor], Tensor]
Inverse = Callable[[float, Tensor], TensorMap]
"""From a prior variance S and the noise variance R to the map r -> (S H H^T + R)^-1 r."""


class TensorOperator(odl.Operator):
    """A linear ODL operator H from a function on tensors and its plain (conjugate) transpose.

    ODL's inner products are weighted by cell volume, so its adjoint is the transpose times the
    ratio of the two spaces' weights. For posterior sampling, `kalman_solve` is an exact
    `Inverse` and `kalman_preconditioner` an approximate one; either may be None.
    """

    def __init__(
        self,
        domain: Any,
        range: Any,
        forward: TensorMap,
        transpose: TensorMap | None = None,
        *,
        kalman_solve: Inverse | None = None,
        kalman_preconditioner: Inverse | None = None,
    ) -> None:
        super().__init__(domain, range, linear=True)
        self.forward, self.transpose = forward, transpose
        self.kalman_solve, self.kalman_preconditioner = kalman_solve, kalman_preconditioner

    def _call(self, x: Any) -> Any:
        result = self.forward(torch.as_tensor(x.data))
        return self.range.element(result if isinstance(x.data, Tensor) else result.numpy())

    @property
    def adjoint(self) -> odl.Operator:
        if self.transpose is None:
            return super().adjoint
        transposed = TensorOperator(self.range, self.domain, self.transpose, self.forward)
        return (self.range.cell_volume / self.domain.cell_volume) * transposed


def pixel_space(shape: tuple[int, ...], dtype: str = "float32") -> Any:
    """A space whose cells have unit size."""
    return odl.uniform_discr([0] * len(shape), shape, shape, dtype)


def ray_transform(projector: Projector, device: torch.device | str | None = None) -> odl.Operator:
    """`projector.forward`, with an adjoint. Given a `device`, its elements hold torch tensors."""
    return TensorOperator(
        *_spaces(projector, device),
        projector.forward,
        projector.transpose,
        kalman_preconditioner=ray_preconditioner(projector),
    )


def fbp_operator(projector: Projector, device: torch.device | str | None = None) -> odl.Operator:
    """`projector.fbp`, between the same spaces as `ray_transform`."""
    images, sinograms = _spaces(projector, device)
    return TensorOperator(sinograms, images, projector.fbp)


def _spaces(projector: Projector, device: torch.device | str | None) -> tuple[Any, Any]:
    """Images over (row, column) in mm, and sinograms over (angle in radians, detector in mm)."""
    storage = {} if device is None else {"impl": "pytorch", "device": str(device)}
    half_mm = np.multiply(projector.shape, projector.pixel_mm) / 2
    geometry = projector.geometry
    first = geometry.angles.min() - geometry.arc / geometry.views / 2
    edge_mm = geometry.columns * geometry.pitch_mm / 2
    ends = [first, -edge_mm], [first + geometry.arc, edge_mm]
    return (
        odl.uniform_discr(-half_mm, half_mm, projector.shape, "float32", **storage),
        odl.uniform_discr(*ends, projector.sinogram_shape, "float32", **storage),
    )
