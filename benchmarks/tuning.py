"""Each sampler's best settings on the tuning subjects: python benchmarks/tuning.py ct|mri

From the defaults, each setting is doubled or halved for as long as PSNR rises. Every method has 100
network evaluations. `sweep.py` does β and κ for CT.
"""

import sys
from functools import cache

from problems import ct_problems, mr_problems, scores

from ctqfm import Method
from ctqfm.defaults import SAMPLERS
from ctqfm.posterior import tuned

WORTH_DB = 0.05
OWN = {"beta-flow": ["kappa"]} | {n: ["weight"] for n in ("dps", "pigdm", "ot-ode", "diffpir")}


def main(modality):
    if modality == "ct":
        problems = ct_problems("tuning", 30, 256)[1:]
    else:
        problems = mr_problems("tuning", 4)[::2]
    psnr = cache(lambda method: scores(problems, method)[0])
    for name in SAMPLERS:
        start = (
            tuned.for_ct(name, problems[0].projector) if modality == "ct" else tuned.for_mri(name)
        )
        keys = [*OWN.get(name, []), "sigma_start", "sigma_end"]
        best = {"name": name, "steps": 100} | {key: getattr(start, key) for key in keys}
        for key in keys:
            for factor in (2, 0.5):
                while (
                    psnr(Method(**best | {key: best[key] * factor}))
                    > psnr(Method(**best)) + WORTH_DB
                ):
                    best[key] *= factor
        print(best, f"{psnr(Method(**best)):.2f} dB", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
