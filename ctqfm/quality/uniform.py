"""Find the squares of a phantom that hold nothing but noise."""

import math
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter

from ctqfm.errors import NotApplicable
from ctqfm.quality.cylinder import Section, quiet_deviation, robust_deviation
from ctqfm.quality.rods import Rod
from ctqfm.quality.texture import detrended

_SIDE = 0.32  # of the radius. Three by three such squares, half overlapping, make up the middle.
_LEAST_SIDE = 16  # pixels
_UNIFORM_WITHIN = 0.52  # of the radius. Beyond lie a module's shell and a bow tie's artefacts.
# At each blur in mm, the HU that a bead or a faint rod must reach, beside 5.5 times the noise
# there. Ring artefacts stay below them.
_STRUCTURE = ((0.7, 20.0), (2.5, 8.0))
_SAME_MATERIAL_HU = 3.0
_LIKE_WATER_HU = 25.0
# Under the wider blur. Noise with ring artefacts keeps about 3 HU, and heavy noise a fifth.
_MOST_BROAD_HU, _MOST_BROAD_SHARE = 6.0, 0.3


class Square(NamedTuple):
    """In the scan's own pixels. `plane` is its slice's index."""

    plane: int
    top: int
    left: int
    side: int

    def of(self, hu: np.ndarray) -> np.ndarray:
        return hu[self.plane, self.top : self.top + self.side, self.left : self.left + self.side]


def find_squares(
    sections: list[Section], rods: list[Rod], pixel_mm: float
) -> tuple[list[Square], bool]:
    """The middle of the uniform module, and True. Without one, squares between the inserts."""
    structure = {each.index: _structure(each.excess, each) for each in sections}
    taken = {index for rod in rods for index in range(rod.slices[0], rod.slices[-1] + 1)}
    uniform = [
        each
        for each in sections
        if each.index not in taken and not structure[each.index][each.disk(_UNIFORM_WITHIN)].any()
    ]
    if uniform:
        module = min(_modules(uniform), key=_rank)
        side = _side(module, _SIDE, pixel_mm)
        return [square for each in module for square in _grid(each, side, 1, pixel_mm)], True
    if not rods:
        raise NotApplicable("it is no phantom: it has no uniform slice and no round insert")
    module = max(_modules([each for each in sections if each.index in taken]), key=len)
    for share in (_SIDE, _SIDE * 2 / 3, _SIDE / 2):
        side = _side(module, share, pixel_mm)
        for steps in range(1, 9):
            squares = [
                square
                for each in module
                for square in _grid(each, side, steps, pixel_mm)
                if _is_clear(square, each, structure[each.index], pixel_mm)
                and all(_gap_mm(square, rod, pixel_mm) > 3 for rod in rods)
            ]
            if len(squares) >= 4 * len(module):
                return squares, False
    if len(squares) > 1:
        return squares, False
    raise NotApplicable("it is no phantom: it has no uniform region to measure noise in")


def require_noise(patches: np.ndarray, pixel_mm: float) -> None:
    """A thigh can be round and mostly muscle. What varies in it is far broader than noise is."""
    noise = detrended(patches[:: math.ceil(len(patches) / 32)])
    broad_hu = gaussian_filter(noise, _STRUCTURE[-1][0] / pixel_mm, axes=(1, 2)).std()
    if broad_hu > max(_MOST_BROAD_HU, _MOST_BROAD_SHARE * noise.std()):
        raise NotApplicable("it is no phantom: its most uniform region is mottled as tissue is")


def _structure(excess: np.ndarray, section: Section, least: float = 1.0) -> np.ndarray:
    """The coarse pixels that noise cannot explain. `least` scales the HU that count."""
    core, found = section.disk(_UNIFORM_WITHIN), np.zeros(excess.shape, bool)
    for blur_mm, least_hu in _STRUCTURE:
        smooth = gaussian_filter(excess, blur_mm / section.grid_mm)
        noise_hu = min(robust_deviation(smooth[core]), 1.3 * quiet_deviation(smooth[core]))
        found |= np.abs(smooth) > max(5.5 * noise_hu, least * least_hu)
    return found


def _rank(module: list[Section]) -> tuple[bool, bool, bool, int]:
    """The best is like water, and long. A low-contrast module shows only in its slices' mean."""
    middle = module[len(module) // 2]
    faint = _structure(np.mean([each.excess for each in module], 0), middle, 0.3)
    has_faint_rods = bool(faint[middle.disk(0.75)].mean() > 0.005)
    return len(module) < 3, abs(middle.level_hu) > _LIKE_WATER_HU, has_faint_rods, -len(module)


def _modules(sections: list[Section]) -> list[list[Section]]:
    """Runs of slices of one material and width. A bead's slice may be missing from a run."""
    modules: list[list[Section]] = []
    for each in sections:
        last = modules[-1] if modules else []
        if last and (
            abs(each.level_hu - np.median([s.level_hu for s in last])) < _SAME_MATERIAL_HU
            and abs(each.radius_mm - last[-1].radius_mm) < 3
            and each.index - last[-1].index <= 4
        ):
            last.append(each)
        else:
            modules.append([each])
    return modules


def _side(module: list[Section], share: float, pixel_mm: float) -> int:
    radius = min(each.radius_mm for each in module) / pixel_mm
    if radius < 2 * _LEAST_SIDE:
        raise NotApplicable(f"the phantom is under {4 * _LEAST_SIDE} pixels across")
    return max(2 * round(share * radius / 2), _LEAST_SIDE)


def _grid(section: Section, side: int, steps: int, pixel_mm: float) -> list[Square]:
    """Half-overlapping squares, up to `steps` from the middle one and inside the cylinder."""
    top, left = np.rint(section.centre_mm / pixel_mm - side / 2).astype(int).tolist()
    offsets = [side // 2 * step for step in range(-steps, steps + 1)]
    room = 0.85 * section.radius_mm / pixel_mm
    return [
        Square(section.index, top + down, left + right, side)
        for down in offsets
        for right in offsets
        if np.hypot(abs(down) + side / 2, abs(right) + side / 2) < room
    ]


def _is_clear(square: Square, section: Section, structure: np.ndarray, pixel_mm: float) -> bool:
    top, left, side = (round(each * pixel_mm / section.grid_mm) for each in square[1:])
    return not structure[top : top + side + 1, left : left + side + 1].any()


def _gap_mm(square: Square, rod: Rod, pixel_mm: float) -> float:
    corner = pixel_mm * np.array([square.top, square.left])
    nearest = np.clip(rod.centre_mm, corner, corner + pixel_mm * square.side)
    return math.dist(nearest, rod.centre_mm) - rod.radius_mm
