"""An input file, as far as it is known from its header."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from ctqfm.formats.runs import Place

if TYPE_CHECKING:
    from ctqfm.formats.format import Format

RECORD_NAME = ".ctqfm-record.jsonl"  # hidden, so that `OUT/*` still means the images
SPREAD_STEP = "uncertainty"


@dataclass(frozen=True, slots=True, kw_only=True)
class Source:
    """An archive's files share `folder`, which keeps a list of millions small.

    Attributes:
        name: its path below `folder`, with forward slashes.
        made_by_us: the steps of ours that it has been through, oldest first.
        shape: (slices, rows, columns), if the header was enough to tell.
    """

    folder: Path
    name: str
    format: "Format"
    made_by_us: tuple[str, ...] = ()
    shape: tuple[int, int, int] | None = None

    @property
    def path(self) -> Path:
        return self.folder / self.name

    @property
    def relative(self) -> Path:
        return Path(self.name)

    @property
    def series(self) -> str:
        """Equal for the files of one series. A file that is not DICOM is a series by itself."""
        return self.name

    @property
    def place(self) -> Place | None:
        """Where it lies, if it is one slice that may have neighbours in other files."""
        return None

    @property
    def distinction(self) -> str:
        """Whatever tells it from another input file with the same bytes."""
        return ""

    @property
    def summary(self) -> str:
        """Its series in a line, for the terminal alone."""
        return str(self.path)

    def result_at(self, folder: Path, name: str) -> Self:
        """Its result as the input of a later step. A result keeps its source's geometry."""
        return replace(self, folder=folder, name=name)


def has_suffix(path: Path | str, suffixes: tuple[str, ...]) -> bool:
    return str(path).lower().endswith(suffixes)


def split_name(path: Path) -> tuple[str, str]:
    """The stem and the extension. Files are often named by a UID, whose last number is none."""
    match = re.search(r"(?<=.)\.([a-z]+|h5|nii\.gz)$", path.name, re.IGNORECASE)
    return (path.name[: match.start()], match[0]) if match else (path.name, "")
