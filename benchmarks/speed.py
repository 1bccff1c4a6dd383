"""Speed against RED-CNN and ASTRA, and peak memory.

RED-CNN comes from `pip install --no-deps ldct-benchmark`. Untrained weights time the same.
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pydicom
import torch
from common import command, data, seconds, table
from ldctbench.methods.redcnn.network import Model as RedCnn

import ctqfm
from ctqfm.physics.gpu import AstraKernels
from ctqfm.transforms import Denoise, LoadCT

SLICES = 128


def long_series(folder, count):
    """The real low-dose series, repeated along its axis as distinct images."""
    sources = sorted(data("ct/low-dose-series").iterdir())
    folder.mkdir()
    for index in range(count):
        dataset = pydicom.dcmread(sources[index % len(sources)])
        dataset.SOPInstanceUID, dataset.InstanceNumber = pydicom.uid.generate_uid(), index + 1
        dataset.ImagePositionPatient[2] = index
        dataset.save_as(folder / f"{index:04}.dcm", enforce_file_format=True)
    return folder


def whole_process(*arguments, output, repeats=3, **environment):
    runs = []
    for _ in range(repeats):
        runs.append(command(*arguments, "-o", output, **environment))
        shutil.rmtree(output)
    return np.median(runs, axis=0)


@torch.inference_mode()
def main(work):
    short, long = long_series(work / "short", SLICES), long_series(work / "long", 10 * SLICES)
    network, image = RedCnn(None).eval(), torch.randn(1, 1, 512, 512)
    red_cnn = seconds(lambda: network(image))
    volume = LoadCT()(short)
    hu, pixel_mm = volume.numpy().T.copy(), float(volume.pixdim[0])
    astra = AstraKernels(
        ctqfm.Projector(ctqfm.Geometry(), (512, 512), pixel_mm).geometry,
        (512, 512),
        (pixel_mm,) * 2,
        torch.device("cpu"),
    )
    astra_pair = seconds(lambda: astra.transpose(astra.forward(image[0, 0])), 1)
    print(f"{torch.get_num_threads()} threads. RED-CNN, float32: {red_cnn:.2f} s a slice.")
    print(f"ASTRA on the CPU, one projection and back-projection: {astra_pair:.2f} s.\n")

    def row(name, slices, elapsed, gigabytes=None, peer=red_cnn):
        memory = f"{gigabytes:.2f}" if gigabytes else ""
        return [
            name,
            slices,
            f"{1000 * elapsed / slices:.1f}",
            f"{peer * slices / elapsed:.0f}x",
            memory,
        ]

    out = work / "out"
    heading = ["Slices", "ms a slice", "Speed-up", "Peak GB"]
    table(
        ["Against RED-CNN", *heading],
        [
            row("`ctqfm denoise`", SLICES, *whole_process("denoise", short, output=out)),
            row(
                "`ctqfm denoise`",
                10 * SLICES,
                *whole_process("denoise", long, output=out, repeats=1),
            ),
            row(
                "`ctqfm denoise`, bfloat16 off",
                SLICES,
                *whole_process("denoise", short, output=out, repeats=1, CTQFM_BF16="0"),
            ),
            row("`ctqfm.denoise`", 1, seconds(lambda: ctqfm.denoise(hu[0], pixel_mm), 9)),
            row("`ctqfm.denoise`", SLICES, seconds(lambda: ctqfm.denoise(hu, pixel_mm), 1)),
            row("`Denoise` transform", SLICES, seconds(lambda: Denoise()(volume), 1)),
            row("`ctqfm estimate`", SLICES, *command("estimate", short)),
        ],
    )
    table(
        ["Against ASTRA", *heading],
        [
            row(
                f"`ctqfm simulate {mode}`",
                SLICES,
                *whole_process("simulate", short, *mode.split(), output=out, repeats=1),
                peer=astra_pair,
            )
            for mode in ("--dose 0.25", "--photons 1e4")
        ],
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
