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
    """The first row is the heading. On a narrow screen it scrolls, and no number is broken."""
    lines = (
        "".join(element("td" if index else "th", cell) for cell in row)
        for index, row in enumerate(rows)
    )
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    return f'<div class="table"><table>{body}</table></div>'


def page(title: str, body: Iterable[str], *, served: bool = False) -> bytes:
    """`body` is markup. Only a page that is `served` may load anything, from its own server."""
    policy = _POLICY + "; connect-src 'self'" * served
    parts = [
        REPORT_START,
        '<html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
        '<link rel="icon" href="data:,">',
        element("title", title),
        f"<style>{asset('page.css')}</style><header>",
        element("h1", title),
        element("p", f"ctqfm {VERSION}. Research software, not a medical device."),
        "</header>",
        *body,
    ]
    return "\n".join(parts).encode(errors="replace")


def write_page(title: str, body: Iterable[str], path: Path) -> None:
    with as_input_error(f"cannot write {path}"), atomic_file(path) as file:
        file.write(page(title, body))
