"""What ctqfm is timed against. Each gives seconds a slice."""

import torch
from common import seconds

import ctqfm
from ctqfm.physics.gpu import AstraKernels


@torch.inference_mode()
def red_cnn(side, device, dtype=torch.float32, repeats=2):
    from ldctbench.methods.redcnn.network import Model

    network, image = (
        Model(None).eval().to(device, dtype),
        torch.randn(1, 1, side, side).to(device, dtype),
    )
    return seconds(lambda: network(image).cpu(), repeats)


def astra_pair(side, device):
    """One projection and one back-projection of the default scan, which has 720 views."""
    shape, pixel_mm = (side, side), 360 / side
    geometry = ctqfm.Projector(ctqfm.Geometry(), shape, pixel_mm).geometry
    astra = AstraKernels(
        geometry, shape, (pixel_mm, pixel_mm), torch.empty(0, device=device).device
    )
    image = torch.rand(shape, device=device)
    return seconds(lambda: astra.transpose(astra.forward(image)).cpu(), 1)


def matrix_rate(device, dtype):
    """In GFLOP/s."""
    size = 2048 if device == "cpu" else 8192
    matrix = torch.rand(size, size).to(device, dtype)
    return 2e-9 * size**3 / seconds(lambda: float((matrix @ matrix)[0, 0]))
