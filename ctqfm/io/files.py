"""An input file and its place below the folder that was searched."""

import re
from dataclasses import dataclass
from pathlib import Path

VOLUME_SUFFIXES = (".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd")
RECORD_NAME = ".ctqfm-record.jsonl"  # hidden, so that `OUT/*` still means the images
SPREAD_STEP = "uncertainty"


@dataclass(frozen=True, slots=True, kw_only=True)
class File:
    """An archive's files share `folder`, which keeps a list of millions small.

    Attributes:
        name: its path below `folder`, with forward slashes.
        made_by_us: the steps of ours that it has been through, oldest first.
    """

    folder: Path
    name: str
    made_by_us: tuple[str, ...] = ()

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
    def summary(self) -> str:
        """Its series in a line, for the terminal alone."""
        return str(self.path)


def has_suffix(path: Path | str, suffixes: tuple[str, ...]) -> bool:
    return str(path).lower().endswith(suffixes)


def split_name(path: Path) -> tuple[str, str]:
    """The stem and the extension. Files are often named by a UID, whose last number is none."""
    match = re.search(r"(?<=.)\.([a-z]+|h5|nii\.gz)$", path.name, re.IGNORECASE)
    return (path.name[: match.start()], match[0]) if match else (path.name, "")
