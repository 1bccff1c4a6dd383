"""Any linear ODL operator as a pair of functions on tensors: H and its plain transpose."""

from typing import Any

import numpy as np
import odl
import torch
from torch import Tensor

from ctqfm.errors import InputError
from ctqfm.physics.operators import TensorMap, TensorOperator


def plain_pair(operator: odl.Operator) -> tuple[TensorMap, TensorMap]:
    """Undo the spaces' weights, and any constant by which the operator's adjoint is off."""
    if isinstance(operator, TensorOperator) and operator.transpose:
        return operator.forward, operator.transpose
    try:
        adjoint = operator.adjoint
    except NotImplementedError as error:
        raise InputError("the operator must be linear and have an adjoint") from error
    domain, range_ = operator.domain, operator.range
    domain_weight, range_weight = _weights(domain), _weights(range_)

    def forward(image: Tensor) -> Tensor:
        return to_tensor(operator(_element(domain, image))).to(image.device)

    def back(data: Tensor) -> Tensor:
        image = to_tensor(adjoint(_element(range_, data.cpu() / range_weight))) * domain_weight
        return (image if domain.is_complex else image.real).to(data.device)

    # With y = H x, both sides of <H x, y> = <x, H^T y> are large and positive.
    rng, factors = np.random.default_rng(0), []
    for probe in (rng.random(domain.shape), rng.normal(size=domain.shape)):
        image = to_tensor(domain.element(probe.astype(domain.dtype)))
        data = forward(image)
        factors.append(inner(data, data) / (inner(image, back(data)) or np.nan))
    # The margin admits a back-projector that is not quite the transpose, as on a GPU.
    if not 0.7 < factors[1] / factors[0] < 1.4:
        raise InputError("the operator is zero, or its adjoint is not a multiple of its transpose")
    return forward, lambda data: back(data) * factors[0]


def inner(first: Tensor, second: Tensor) -> float:
    return float(torch.vdot(first.flatten(), second.flatten().to(first.dtype)).real)


def to_tensor(element: Any) -> Tensor:
    """An array or an ODL element in single precision. A product's parts are joined end to end."""
    if isinstance(getattr(element, "space", None), odl.ProductSpace):
        return torch.cat([to_tensor(part).flatten() for part in element])
    data = element.data if hasattr(element, "space") else element
    tensor = data.detach() if isinstance(data, Tensor) else torch.from_numpy(np.array(data))
    return tensor.to(
        torch.complex64 if tensor.is_complex() else torch.float32, copy=tensor.is_inference()
    )


def _element(space: Any, tensor: Tensor) -> Any:
    if isinstance(space, odl.ProductSpace):
        parts = tensor.split([part.size for part in space])
        return space.element([_element(*pair) for pair in zip(space, parts, strict=True)])
    values = (tensor if space.is_complex else tensor.real).reshape(space.shape)
    return space.element(values.cpu().resolve_conj().numpy().astype(space.dtype))


def _weights(space: Any) -> Tensor:
    weight = torch.as_tensor(getattr(space.weighting, "weight", 1.0)).float().cpu()
    if not isinstance(space, odl.ProductSpace):
        return weight.expand(space.shape)
    pairs = zip(weight.expand(len(space)), space, strict=True)
    return torch.cat([share * _weights(part).flatten() for share, part in pairs])
