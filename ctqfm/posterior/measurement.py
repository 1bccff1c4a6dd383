"""y = H x + noise, and the Kalman gain that conditions on it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import odl
import torch
from torch import Tensor

from ctqfm.errors import InputError
from ctqfm.physics.operators import Inverse, TensorMap
from ctqfm.posterior.conversion import inner, plain_pair, to_tensor

_SETTLED = 1e-10  # of the first squared residual; single precision reaches no lower
_Along = tuple[Tensor, float, Callable[[], Tensor]]
"""For a direction d of the system A: the image that it stands for, d^T A d, and a call for A d."""


@dataclass(frozen=True)
class Measurement:
    """`variance` is R's diagonal; for complex data it is that of the real part."""

    forward: TensorMap
    transpose: TensorMap
    data: Tensor
    variance: Tensor
    solve: Inverse | None = None
    preconditioner: Inverse | None = None

    @classmethod
    def of(
        cls, operator: odl.Operator, data: Any, noise_sigma: Any, scale: float = 1
    ) -> "Measurement":
        """The measurement of the image over `scale`. It works on the device that holds `data`."""
        if isinstance(operator.domain, odl.ProductSpace) or len(operator.domain.shape) != 2:
            raise InputError("the operator must act on one 2-D image")
        is_product = isinstance(operator.range, odl.ProductSpace)
        values = to_tensor(operator.range.element(data) if is_product else data)
        if not is_product and values.shape != operator.range.shape:
            raise InputError(
                f"the data has shape {tuple(values.shape)}, "
                f"the operator gives {operator.range.shape}"
            )
        sigma = to_tensor(noise_sigma).to(values.device)
        if not values.isfinite().all():
            raise InputError("the data holds NaN or infinite values")
        if sigma.shape not in ((), values.shape) or not (sigma.isfinite() & (sigma > 0)).all():
            raise InputError("noise_sigma must be positive: one number, or one for each datum")
        return cls(
            *plain_pair(operator),
            values / scale,
            (sigma / scale).square().expand(values.shape),
            getattr(operator, "kalman_solve", None),
            getattr(operator, "kalman_preconditioner", None),
        )

    def residual(self, image: Tensor) -> Tensor:
        return self.data - self.forward(image)

    def gain(self, residual: Tensor, prior_variance: float, iterations: int) -> Tensor:
        """S H^T (S H H^T + R)^-1 r: exactly if the operator can, else by conjugate gradients."""
        if self.solve:
            return prior_variance * self.transpose(
                self.solve(prior_variance, self.variance)(residual)
            )
        if self.preconditioner:
            precondition = self.preconditioner(prior_variance, self.variance)
            return self._among_data(residual, prior_variance, iterations, precondition)
        if self.variance.min() < self.variance.max():
            return self._among_data(residual, prior_variance, iterations, torch.clone)
        return self._among_images(residual, prior_variance, iterations)

    def _among_images(self, residual: Tensor, prior_variance: float, iterations: int) -> Tensor:
        """The same gain as (H^T H + R / S)^-1 H^T r.

        Stopped early, this form cannot amplify data that no image fits, as wrong coil maps leave.
        """
        if prior_variance == 0:
            return torch.zeros_like(self.zero_image)
        damping = float(self.variance.max()) / prior_variance

        def along(direction: Tensor) -> _Along:
            data = self.forward(direction)
            curvature = inner(data, data) + damping * inner(direction, direction)
            return direction, curvature, lambda: self.transpose(data) + damping * direction

        return self._conjugate_gradients(along, self.transpose(residual), torch.clone, iterations)

    def _among_data(
        self, residual: Tensor, prior_variance: float, iterations: int, precondition: TensorMap
    ) -> Tensor:
        """Solves (S H H^T + R) w = r, and gives S H^T w."""

        def along(direction: Tensor) -> _Along:
            image, noise = self.transpose(direction), self.variance * direction
            curvature = prior_variance * inner(image, image) + inner(direction, noise)
            return (
                prior_variance * image,
                curvature,
                lambda: prior_variance * self.forward(image) + noise,
            )

        return self._conjugate_gradients(along, residual, precondition, iterations)

    def _conjugate_gradients(
        self,
        along: Callable[[Tensor], _Along],
        residual: Tensor,
        precondition: TensorMap,
        iterations: int,
    ) -> Tensor:
        """The image that the solution of A x = `residual` stands for.

        The image is summed in place of x, and the last product with A is never formed. Each
        saves one of the few applications of H that a solve has.
        """
        update, direction = torch.zeros_like(self.zero_image), precondition(residual)
        size = start = inner(residual, direction)
        for remaining in reversed(range(iterations)):
            if size <= _SETTLED * start:
                break
            image, curvature, product = along(direction)
            update += size / curvature * image
            if remaining:
                residual = residual - size / curvature * product()
                preconditioned = precondition(residual)
                size, previous = inner(residual, preconditioned), size
                direction = preconditioned + size / previous * direction
        return update

    @cached_property
    def zero_image(self) -> Tensor:
        return torch.zeros_like(self.transpose(self.data))

    @cached_property
    def norm_squared(self) -> float:
        """The largest eigenvalue of H^T H, by power iteration."""
        image = self.transpose(self.data) + 1
        for _ in range(10):
            image = self.transpose(self.forward(image / image.norm()))
        return float(image.norm())
