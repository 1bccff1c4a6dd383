"""Serve series to a browser on this machine. A request names a slice by numbers, never a path."""

import json
import secrets
import socket
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

from flask import Flask, Response, abort, redirect, request
from werkzeug.exceptions import HTTPException
from werkzeug.serving import WSGIRequestHandler, make_server

from ctqfm.errors import InputError, OurFault, as_input_error, naming
from ctqfm.quality.page import page
from ctqfm.viewer import markup
from ctqfm.viewer.listing import Listed
from ctqfm.viewer.reformats import Reformats
from ctqfm.viewer.shown import Cut, Shown

_LOOPBACK = "127.0.0.1"
_SECONDS_BETWEEN_PROGRESS = 0.25
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Addresses(NamedTuple):
    """Where the viewer is.

    Attributes:
        once: leads to `page` one time only. Other users can read a browser's command line.
    """

    page: str
    once: str


@contextmanager
def serving(series: Sequence[Listed], port: int = 0) -> Iterator[Addresses]:
    """Serve in other threads while the block runs. Port 0 is any free one."""
    token, once = secrets.token_urlsafe(24), secrets.token_urlsafe(24)
    with as_input_error(f"cannot listen on port {port}"):
        listener = socket.create_server((_LOOPBACK, port))
    with listener:
        (host, port), app = listener.getsockname(), _app(series, token, once)
        server = make_server(
            host, port, app, threaded=True, request_handler=_Unlogged, fd=listener.fileno()
        )
    thread = threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True)
    thread.start()
    try:
        yield Addresses(*(f"http://{host}:{port}/{each}/" for each in (token, once)))
    finally:
        server.shutdown()
        thread.join()


class _Unlogged(WSGIRequestHandler):
    def log(self, type: str, message: str, *args: Any) -> None:
        """Every request's line holds the token."""


def _app(series: Sequence[Listed], token: str, once: str) -> Flask:
    app, lock, unused = Flask(__name__, static_folder=None), threading.Lock(), [once]
    # A site that points its own name at this machine is refused. A forwarded port may differ.
    app.config["TRUSTED_HOSTS"] = [_LOOPBACK, "localhost"]

    @lru_cache(maxsize=1)
    def opened(number: int) -> tuple[Shown, Reformats]:
        """Only one series is held, however many are looked at."""
        if number >= len(series):
            abort(404)
        with naming(series[number].files[0].path):
            shown = Shown(series[number])
        return shown, Reformats(shown)

    @app.before_request
    def admit() -> Any:
        _ = request.host  # raises unless it is trusted
        given = request.path.split("/")[1].encode()
        if unused and secrets.compare_digest(given, once.encode()):
            unused.clear()
            return redirect(f"/{token}/")
        if not secrets.compare_digest(given, token.encode()):
            abort(403, "Open the whole address that ctqfm view printed.")
        return None

    @app.get(f"/{token}/")
    def front() -> bytes:
        listed = [{"key": each.key, "title": each.located} for each in series]
        body = [markup.viewer(), markup.scripts("served", listed)]
        return page("ctqfm view", body, served=True)

    @app.get(f"/{token}/<int:number>")
    def described(number: int) -> dict[str, Any]:
        with lock:
            return opened(number)[0].described()

    @app.get(f"/{token}/<int:number>/<int(max=2):axis>/<int:index>")
    def cut(number: int, axis: int, index: int) -> Any:
        with lock:
            shown, reformats = opened(number)
            if index >= (shown.grid.shape[axis] if axis else len(shown)):
                abort(404)
            if not axis:
                with naming(shown.spots[index].file.path):
                    return _as_bytes(shown.cut(index))
            if shown.grid.flat:
                abort(404)
            end = time.monotonic() + _SECONDS_BETWEEN_PROGRESS
            while reformats.count < len(shown):
                if time.monotonic() > end:
                    return f"Reading slice {reformats.count} of {len(shown)} for this plane", 202
                reformats.read_next()
            return _as_bytes(reformats.cut(axis, index))

    @app.errorhandler(Exception)
    def explain(error: Exception) -> Response:
        if isinstance(error, HTTPException):
            return Response(error.description, error.code, mimetype="text/plain")
        if isinstance(error, MemoryError):
            error = InputError("out of memory")
        text = str(error if isinstance(error, InputError) else OurFault(error))
        return Response(text.encode(errors="replace"), 422, mimetype="text/plain")

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    return app


def _as_bytes(cut: Cut) -> Response:
    """The layers as float32, one after another. `served.js` reads this."""
    shape = cut.layers["before"].shape
    about = {"name": cut.name, "note": cut.note, "shape": shape, "layers": [*cut.layers]}
    body = b"".join(layer.astype("<f4", copy=False).tobytes() for layer in cut.layers.values())
    return Response(body, headers={"X-Cut": json.dumps(about)}, mimetype="application/octet-stream")
