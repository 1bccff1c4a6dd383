"""How long loops tell a caller of their progress."""

from collections.abc import Callable, Iterable
from typing import Any

Track = Callable[[Iterable[Any], int | None, str], Iterable[Any]]
"""Passes items through, given their number if it is known and a word for what is being done."""


def untracked(items: Iterable[Any], total: int | None, doing: str) -> Iterable[Any]:
    return items
