"""Total variation, by ODL's primal-dual solver."""

import math

import odl
import torch
from torch import Tensor

from ctqfm.physics.operators import TensorOperator, pixel_space
from ctqfm.posterior.measurement import Measurement

_GRADIENT_NORM = 8**0.5
_DATA_NORM = 4 * _GRADIENT_NORM  # with _IMAGE_STEP, what made the solver converge soonest
_IMAGE_STEP = 0.05


def total_variation(measurement: Measurement, start: Tensor, weight: float, steps: int) -> Tensor:
    """Minimise (H x - y)^T R^-1 (H x - y) / 2 + weight TV(x) over x >= 0.

    No ray counts as more precise than the typical one: those through air would stall the solver.
    """
    typical = float(measurement.variance.log().mean().exp())
    # H is scaled to a set norm, and the rest of the objective with it.
    scale = _DATA_NORM / measurement.norm_squared**0.5
    rays = scale * (typical / measurement.variance).clamp(max=1).sqrt()
    weight *= scale**2 * typical
    images, sinograms = pixel_space(tuple(start.shape)), pixel_space(tuple(rays.shape))
    weighted = TensorOperator(
        images,
        sinograms,
        lambda image: (rays * measurement.forward(image.to(start.device))).cpu(),
        lambda data: measurement.transpose(rays * data.to(start.device)).cpu(),
    )
    gradient = odl.Gradient(images, pad_mode="symmetric")
    data = sinograms.element((rays * measurement.data).cpu().numpy())
    objective = odl.functionals.SeparableSum(
        0.5 * odl.functionals.L2NormSquared(sinograms).translated(data),
        weight * odl.functionals.GroupL1Norm(gradient.range),
    )
    image = images.element(start.clamp(min=0).cpu().numpy())
    norm, balance = math.hypot(_DATA_NORM, _GRADIENT_NORM), _IMAGE_STEP / weight
    odl.solvers.pdhg(
        image,
        odl.functionals.IndicatorNonnegativity(images),
        objective,
        odl.BroadcastOperator(weighted, gradient),
        steps,
        tau=balance / norm,
        sigma=1 / (balance * norm),
    )
    return torch.from_numpy(image.data).to(start.device)
