"""YAML files of settings, checked against a dataclass."""

import reprlib
from collections import Counter
from pathlib import Path
from typing import Any, TypeVar

import pydantic
import yaml

from ctqfm.errors import InputError, UsageError, naming
from ctqfm.io.atomic import atomic_file

FORMAT_VERSION = 1
_MAX_BYTES = 2**20
Settings = TypeVar("Settings")


class _Loader(yaml.BaseLoader):
    """Leaves values as text for pydantic to convert. YAML itself reads 060 as 48, and yes as 1."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """YAML would let the last of two equal keys win in silence."""
        keys = Counter(key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode))
        for key, count in keys.items():
            if count > 1:
                raise InputError(f"{key} is given twice")
        mapping = super().construct_mapping(node, deep)
        return {
            key: None if value in ("", "~", "null") else value for key, value in mapping.items()
        }


def read_settings(path: str | Path, kind: type[Settings]) -> Settings:
    """Read a mapping of `kind`'s fields and an optional `format`. Errors name the key."""
    with naming(path):
        return validated(read_mapping(Path(path)), kind)


def read_mapping(path: Path) -> dict[str, Any]:
    """The file's keys but `format`, with every value still text."""
    if not path.is_file():
        raise InputError("no such file")
    if path.stat().st_size > _MAX_BYTES:
        raise InputError("the file is larger than the limit of 1 MiB for settings")
    try:
        content = yaml.load(path.read_bytes(), _Loader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"not valid YAML: {' '.join(str(error).split())[:200]}") from error
    if not isinstance(content, dict):
        raise InputError("expected lines of the form 'key: value'")
    if (version := content.pop("format", None)) not in (None, str(FORMAT_VERSION)):
        found = version if isinstance(version, str) else reprlib.repr(version)
        raise InputError(f"this release reads format {FORMAT_VERSION}, not {found}")
    return content


def validated(content: object, kind: type[Settings]) -> Settings:
    try:
        return pydantic.TypeAdapter(kind).validate_python(content, extra="forbid")
    except pydantic.ValidationError as error:
        raise UsageError("; ".join(map(_describe, error.errors()[:3]))) from error


def write_settings(settings: Any, path: Path) -> None:
    """Write a dataclass so that `read_settings` gives it back."""
    fields = pydantic.TypeAdapter(type(settings)).dump_python(
        settings, mode="json", exclude_none=True
    )
    with atomic_file(path) as file:
        file.write(yaml.safe_dump({"format": FORMAT_VERSION, **fields}, sort_keys=False).encode())


def _describe(problem: Any) -> str:
    unknown = problem["type"] == "unexpected_keyword_argument"
    message = "unknown key" if unknown else problem["msg"].removeprefix("Value error, ")
    key = ".".join(map(str, problem["loc"]))
    return f"{key}: {message}" if key else message
