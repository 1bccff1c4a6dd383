"""How often the 90% interval holds the truth: python benchmarks/intervals.py fit|score [KIND...]

`fit` finds the factors of `ctqfm.posterior.spread` on the tuning subjects. Kinds are its keys.
"""

import sys
from functools import partial

import numpy as np
from coil_problems import coil_problems
from common import table
from problems import ct_problems, mr_problems

from ctqfm import Method
from ctqfm.physics.masks import sampling_mask
from ctqfm.posterior.spread import FACTORS
from ctqfm.workers import in_parallel

SAMPLES, Z_90 = 4, 1.645


def groups(part):
    random = partial(sampling_mask, acceleration=6)
    makers = {
        "ct": lambda: {f"CT, {views} views": ct_problems(part, views) for views in (18, 60)},
        "mr": lambda: {f"MR, one coil, {rate}x": mr_problems(part, rate) for rate in (4, 8)},
        "mr-coils": lambda: {
            "MR, eight coils, 3.5x": coil_problems(part),
            "MR, eight coils, 6x": coil_problems(part, random),
        },
    }
    return {kind: makers[kind]() for kind in sys.argv[2:] or makers}


def error_and_std(problem):
    result = problem.solve(Method(samples=SAMPLES))
    mean = np.abs(result.mean) if np.iscomplexobj(result.mean) else result.mean
    return np.abs(mean - problem.truth)[problem.body], result.std[problem.body]


def fit():
    for modality, cases in groups("tuning").items():
        pairs = [
            pair for problems in cases.values() for pair in in_parallel(error_and_std, problems)
        ]
        factors = np.arange(0.5, 16, 0.1)
        gains = np.sqrt((factors**2 + 1 / SAMPLES) / (FACTORS[modality] ** 2 + 1 / SAMPLES))
        covered = np.array(
            [[np.mean(error < Z_90 * gain * std) for error, std in pairs] for gain in gains]
        )
        print(modality, f"{factors[np.square(covered - 0.9).sum(1).argmin()]:.1f}", flush=True)


def score():
    rows = []
    for cases in groups("scoring").values():
        for name, problems in cases.items():
            covered = [
                np.mean(error < Z_90 * std) for error, std in in_parallel(error_and_std, problems)
            ]
            rows.append(
                [
                    name,
                    f"{np.mean(covered):.1%}",
                    f"{min(covered):.0%} to {max(covered):.0%}",
                ]
            )
    table(["", "Body pixels covered", "By slice"], rows)


if __name__ == "__main__":
    {"fit": fit, "score": score}[sys.argv[1]]()
