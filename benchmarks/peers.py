"""What ctqfm is timed against. Each gives seconds a slice."""

import torch
from common import seconds

import ctqfm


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
    import astra

    scan, pixel_mm = (
        ctqfm.Projector(ctqfm.Geometry(), (side, side), 360 / side).geometry,
        360 / side,
    )
    lengths = scan.source_mm / pixel_mm, (scan.detector_mm - scan.source_mm) / pixel_mm
    rays = astra.create_proj_geom(
        "fanflat", scan.pitch_mm / pixel_mm, scan.columns, scan.angles, *lengths
    )
    kind = "line_fanflat" if device == "cpu" else "cuda"
    projector = astra.create_projector(kind, rays, astra.create_vol_geom(side, side))
    image = torch.rand(side, side, device=device)
    sinogram, back = image.new_zeros(scan.views, scan.columns), torch.zeros_like(image)

    def pair():
        astra.projector.direct_FP(projector, image, out=sinogram)
        astra.projector.direct_BP(projector, sinogram, out=back)
        return back.cpu()

    return seconds(pair, 1)


def matrix_rate(device, dtype):
    """In GFLOP/s."""
    size = 2048 if device == "cpu" else 8192
    matrix = torch.rand(size, size).to(device, dtype)
    return 2e-9 * size**3 / seconds(lambda: float((matrix @ matrix)[0, 0]))
