"""How often the 90% interval holds the truth: python benchmarks/intervals.py fit|score

`fit` finds the constants of `ctqfm.posterior.spread` on the tuning subjects.
"""

import sys
from itertools import product

import numpy as np
from common import table
from problems import CtProblem, ct_problems, mr_problems

from ctqfm import Method
from ctqfm.posterior import spread
from ctqfm.workers import in_parallel

SAMPLES, Z_90 = 4, 1.645


def groups(part):
    return {
        "CT": {f"{views} views": ct_problems(part, views) for views in (18, 60)},
        "MRI": {f"{rate}x": mr_problems(part, rate) for rate in (4, 8)},
    }


def error_and_std(problem):
    """Over the body, in about the prior's units."""
    result = problem.solve(Method(samples=SAMPLES))
    is_ct = isinstance(problem, CtProblem)
    mean, unit = (
        (result.mean, 1000) if is_ct else (np.abs(result.mean), np.percentile(problem.truth, 99))
    )
    return np.abs(mean - problem.truth)[problem.body] / unit, result.std[problem.body] / unit


def fit():
    spread.CT = spread.MRI = spread.Calibration(1, 0)
    for modality, cases in groups("tuning").items():
        pairs = [
            pair for problems in cases.values() for pair in in_parallel(error_and_std, problems)
        ]

        def misfit(constants, pairs=pairs):
            factor, floor = constants
            gain = (factor**2 + 1 / SAMPLES) / (1 + 1 / SAMPLES)
            covered = [
                np.mean(error < Z_90 * np.sqrt(gain * std**2 + floor**2)) for error, std in pairs
            ]
            return np.sum((np.array(covered) - 0.9) ** 2)

        factor, floor = min(product(np.arange(0.5, 6, 0.1), np.arange(0, 0.05, 0.002)), key=misfit)
        print(f"{modality} = Calibration({factor:.1f}, {floor:.3f})", flush=True)


def score():
    rows = []
    for modality, cases in groups("scoring").items():
        for name, problems in cases.items():
            covered = [
                np.mean(error < Z_90 * std) for error, std in in_parallel(error_and_std, problems)
            ]
            rows.append(
                [
                    f"{modality}, {name}",
                    f"{np.mean(covered):.1%}",
                    f"{min(covered):.0%} to {max(covered):.0%}",
                ]
            )
    table(["", "Body pixels covered", "By slice"], rows)


if __name__ == "__main__":
    {"fit": fit, "score": score}[sys.argv[1]]()
