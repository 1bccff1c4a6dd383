"""The β-Flow paper's Table 5, at 100 steps each: python benchmarks/samplers.py ct|mri"""

import sys

from common import table
from problems import cell, ct_problems, mr_problems, scores

from ctqfm import Method
from ctqfm.defaults import SAMPLERS

if __name__ == "__main__":
    if sys.argv[1] == "ct":
        problems = {f"CT, 256², {n} views": ct_problems("scoring", n, 256) for n in (18, 30)}
    else:
        problems = {"MRI, 4x": mr_problems("scoring", 4)}
    rows = [
        [f"`{name}`", *(cell(scores(p, Method(name, steps=100))) for p in problems.values())]
        for name in SAMPLERS
    ]
    table(["PSNR dB / SSIM", *problems], rows)
