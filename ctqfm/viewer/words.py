"""What the images are called. A difference means something else after each command."""

from dataclasses import dataclass

from ctqfm.units import Units


@dataclass(frozen=True)
class Words:
    """The names of the three images, and how to read the third.

    Attributes:
        sign: the difference is `sign * (before - after)`.
    """

    before: str
    after: str = ""
    difference: str = ""
    caption: str = ""
    sign: int = 1


ALONE = Words("Image")
COMPARED = Words(
    "Before",
    "After",
    "Difference",
    "Before minus after. If after was denoised from before, this is what was removed, and it "
    "should look like noise.",
)
SCORED = Words(
    "Reference",
    "Test",
    "Error",
    "Test minus reference. Anatomy that shows here differs from the reference, whose own noise "
    "shows too.",
    -1,
)
_DENOISED = Words(
    "Before",
    "After",
    "Removed",
    "Before minus after. It should look like noise: anatomy that shows here was weakened or lost.",
)
_SIMULATED = Words(
    "Source", "Simulated", "Added", "Simulated minus source: what the simulated scan added.", -1
)
_RESCANNED = Words(
    "Source",
    "Reconstruction",
    "Error",
    "Reconstruction minus source. Anatomy that shows here was missed or changed; the source's own "
    "noise shows too.",
    -1,
)
DIRECT_METHODS = {"line integrals": "FBP", "k-space": "Zero filling"}
"""What stands for raw data, as the image before its reconstruction."""


def of_step(step: str, units: Units) -> Words:
    """For the results of a command, such as `denoise`, on input in `units`."""
    if direct := DIRECT_METHODS.get(units):
        caption = (
            f"{direct} of the same measurements minus the reconstruction: artefacts and noise that "
            "were taken out, and detail that was recovered. Neither image is the truth."
        )
        return Words(direct, "Reconstruction", "Difference", caption)
    known = {"denoise": _DENOISED, "simulate": _SIMULATED, "reconstruct": _RESCANNED}
    return known.get(step, COMPARED)
