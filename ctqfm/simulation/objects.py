"""Random solid objects, from which the CT prior learns what no patient shows it.

A prior that has seen only bodies takes every empty hole for a lung, and draws vessels in it.
"""

import math

import numpy as np
from scipy.ndimage import gaussian_filter, zoom

from ctqfm.units import AIR_HU

_SIZE = 384


def random_object(rng: np.random.Generator) -> np.ndarray:
    """A square image in HU: a solid with holes and inserts, whose mean density is near water's."""
    solid = _inside_by(np.zeros(2), _SIZE * rng.uniform(0.3, 0.48), rng)
    own = rng.lognormal(0, 0.2)
    density = own * _cover(solid)
    if rng.uniform() < 0.3:  # a shell
        density += (
            own * rng.uniform(-0.5, 1.5) * (_cover(solid) - _cover(solid - rng.uniform(2, 16)))
        )
    room, hollow = solid - rng.uniform(2, 16), rng.choice([0.1, 0.5, 1])
    for _ in range(int(rng.uniform(2, 7) ** 2)):
        radius = math.exp(rng.uniform(math.log(1.5), math.log(0.25 * _SIZE)))
        part = np.minimum(_inside_by(_SIZE * rng.uniform(-0.38, 0.38, 2), radius, rng), room)
        value = 0 if rng.uniform() < hollow else own * rng.lognormal(0, rng.choice([0.05, 0.5]))
        density += _cover(part) * (value - density)
        if rng.uniform() < 0.7:  # later parts keep a wall between themselves and this one
            room = np.minimum(room, -part - rng.uniform(2, 10))
    if rng.uniform() < 0.5:  # as uneven material and beam hardening leave it
        density *= 1 + rng.uniform(0, 0.05) * _waves(int(rng.integers(3, 12)), rng)
    return (-AIR_HU * (gaussian_filter(density, rng.uniform(0.2, 1.1)) - 1)).astype(np.float32)


def _inside_by(centre: np.ndarray, radius: float, rng: np.random.Generator) -> np.ndarray:
    """About how many pixels each lies inside a random ellipse, polygon or blob."""
    down, right = np.arange(_SIZE) - (_SIZE / 2 + centre[:, None])
    place = ((right + 1j * down[:, None]) * np.exp(2j * np.pi * rng.uniform())).astype(np.complex64)
    place.imag *= 1 + rng.choice([0, 0.6, 5 if radius < 0.25 * _SIZE else 0.6]) * rng.uniform()
    kind = rng.uniform()
    if kind < 0.3:
        sides = rng.integers(3, 8)
        turns = np.exp(2j * np.pi * (np.arange(sides) + rng.uniform(0, 0.4, sides)) / sides)
        return 0.8 * radius - np.max([(place * complex(turn)).real for turn in turns], 0)
    rough = 0.15 * radius * _waves(min(int(_SIZE / radius) + 3, 48), rng) if kind < 0.55 else 0
    return radius - np.abs(place) + rough


def _waves(across: int, rng: np.random.Generator) -> np.ndarray:
    """A smooth random field of about unit size, with so many bumps across."""
    basis = zoom(np.eye(across), (_SIZE / across, 1), mode="nearest")
    return basis @ rng.normal(size=(across, across)) @ basis.T


def _cover(inside_by: np.ndarray) -> np.ndarray:
    return (inside_by + 0.5).clip(0, 1)
