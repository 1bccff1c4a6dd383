"""The β-Flow paper's Table 5 on the scoring subjects, at 100 network evaluations each."""

from common import table
from problems import cell, ct_problems, mr_problems, scores

from ctqfm import Method
from ctqfm.defaults import SAMPLERS

if __name__ == "__main__":
    problems = {
        "CT, 256², 18 views": ct_problems("scoring", 18, 256),
        "CT, 256², 30 views": ct_problems("scoring", 30, 256),
        "MRI, 4x": mr_problems("scoring", 4),
    }
    rows = [
        [f"`{name}`", *(cell(scores(p, Method(name, steps=100))) for p in problems.values())]
        for name in SAMPLERS
    ]
    table(["PSNR dB / SSIM", *problems], rows)
