"""The viewer's markup, style and scripts, as parts of a page."""

import json
from importlib.resources import files
from typing import Literal

# In the order in which they need each other. The script that supplies the slices goes first.
_SCRIPTS = (
    "state",
    "geometry",
    "windowing",
    "measures",
    "paint",
    "panels",
    "actions",
    "controls",
    "pointer",
    "keys",
    "main",
)


def viewer() -> str:
    return f"<style>{_asset('viewer.css')}</style>{_asset('viewer.html')}"


def scripts(supply: Literal["served", "packed"], data: object) -> str:
    """`data` is what the `supply` script reads. It can hold any text."""
    text = json.dumps(data, allow_nan=False, separators=(",", ":")).replace("<", "\\u003c")
    code = "\n".join(_asset(f"{name}.js") for name in (supply, *_SCRIPTS))
    return (
        f'<script type="application/json" id="data">{text}</script>\n'
        f'<script type="module">{code}</script>'
    )


def _asset(name: str) -> str:
    return (files("ctqfm.viewer") / "assets" / name).read_text("utf-8")
