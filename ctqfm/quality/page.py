"""Self-contained HTML. Every piece of text is escaped here, and the page may load nothing."""

from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files
from pathlib import Path

from ctqfm.defaults import REPORT_START
from ctqfm.errors import as_input_error
from ctqfm.io.atomic import atomic_file
from ctqfm.version import VERSION

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'"


def asset(name: str) -> str:
    return (files("ctqfm.quality") / "assets" / name).read_text("utf-8")


def element(tag: str, text: object) -> str:
    return f"<{tag}>{escape(str(text))}</{tag}>"


def table(rows: Sequence[Iterable[object]]) -> str:
    """The first row is the heading."""
    lines = (
        "".join(element("td" if index else "th", cell) for cell in row)
        for index, row in enumerate(rows)
    )
    return f"<table>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>"


def write_page(title: str, body: Iterable[str], path: Path) -> None:
    """`body` is markup."""
    parts = [
        REPORT_START,
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        element("title", title),
        f"<style>{asset('page.css')}</style>",
        element("h1", title),
        element("p", f"ctqfm {VERSION}. Research software, not a medical device."),
        *body,
    ]
    with as_input_error(f"cannot write {path}"), atomic_file(path) as file:
        file.write("\n".join(parts).encode(errors="replace"))
