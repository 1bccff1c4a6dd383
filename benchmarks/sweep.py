"""β and κ over view counts, as in the β-Flow paper's Tables 6-7, on the tuning subjects at 256²."""

from common import table
from problems import ct_problems, scores

from ctqfm import Method

VIEWS = (9, 18, 30, 60)
VALUES = {"beta": (-0.9, -0.6, -0.3, 0, 0.6, "diffusion"), "kappa": (0.3, 1, 3, 10)}

if __name__ == "__main__":
    problems = [ct_problems("tuning", views, 256) for views in VIEWS]
    for key, values in VALUES.items():
        rows = [
            [value, *(f"{scores(p, Method(**{key: value}))[0]:.2f}" for p in problems)]
            for value in values
        ]
        table([key, *(f"{views} views" for views in VIEWS)], rows)
