"""The node: a thread for each caller, one that processes, and one that sends."""

import gc
import logging
import os
import threading
import time
from collections import Counter, deque
from typing import NoReturn

from pynetdicom import AE, _config

from ctqfm.engine.pipeline import Pipeline
from ctqfm.errors import InputError, OurFault
from ctqfm.formats.provenance import digest_of
from ctqfm.node.listening import Listener
from ctqfm.node.processing import OUR_OWN, Processor, require_readable
from ctqfm.node.receipts import receipt_path
from ctqfm.node.schedule import Job, Schedule
from ctqfm.node.sending import Sender
from ctqfm.node.settings import GREETING_S, SILENCE_S, Settings
from ctqfm.node.spool import Spool
from ctqfm.version import VERSION

_RETRY_FAILED_S = 3600.0
# A PACS that forwards a study whenever it gets an image would answer each delivery with the series.
# More repeats let such a loop go on longer, and fewer get in the way of someone who is testing.
_MOST_REPEATS, _REPEATS_WITHIN_S = 3, 86_400.0
_DECODED_AT_ONCE = 2  # a small compressed object can take a gigabyte
_log = logging.getLogger("ctqfm.node")


class Node:
    """It takes over the process: its umask, pynetdicom's settings, and errors in threads."""

    def __init__(self, pipeline: Pipeline, settings: Settings, device: str | None) -> None:
        os.umask(0o077)
        _config.LOG_HANDLER_LEVEL = "none"
        for library in ("pydicom", "pynetdicom"):
            logging.getLogger(library).propagate = False  # their logs quote headers
        threading.excepthook = lambda failure: _log.warning(
            "a connection ended on a message that cannot be read (%s)", failure.exc_type.__name__
        )
        # A sender may give up on a whole study if one class in it is rejected.
        _config.UNRESTRICTED_STORAGE_SERVICE = True
        _config.STORE_SEND_CHUNKED_DATASET = True
        entity = AE(settings.title)
        entity.implementation_version_name = f"CTQFM_{VERSION}"[:16]
        entity.acse_timeout = entity.connection_timeout = GREETING_S
        entity.network_timeout = SILENCE_S
        self._settings, self._schedule = settings, Schedule()
        self._repeats: deque[tuple[str, float]] = deque(maxlen=10_000)
        self._decoding = threading.Semaphore(_DECODED_AT_ONCE)
        self._processor = processor = Processor(pipeline, device)
        self._sender = Sender(entity, settings)
        self._listener = Listener(entity, settings, self._keep)
        try:
            self._spool = Spool(
                settings.spool,
                settings.max_spool_gb * 1e9,
                lambda path: processor.result_bytes(processor.inspect(path)),
            )
        except (InputError, OSError):
            self._listener.server_close()
            raise

    def serve(self) -> NoReturn:
        """There is no way to stop but to end the process, which is safe at any moment."""
        settings, held = self._settings, self._spool.series()
        # A sender that was cut off by the last stop gets the usual time to go on.
        for series in held:
            self._schedule.process_in(series, settings.wait)
        gc.freeze()  # pynetdicom collects often, and need not go through torch's objects
        for work in (self._listener.serve_forever, self._keep_sending):
            threading.Thread(target=work, daemon=True).start()
        _log.info(
            "%s is listening on %s:%d and sends to %s; the spool holds %d series",
            settings.title,
            *self._listener.server_address[:2],
            settings.send_to,
            len(held),
        )
        while True:
            with self._schedule.turn_to_process() as job:
                try:
                    self._process(job)
                except Exception as error:
                    _report(job, "cannot be processed", error)
                    self._schedule.process_again(job, job.later())

    def _keep(self, parts: list[bytes | memoryview]) -> str | None:
        with self._spool.written(parts) as file:
            with self._decoding:
                if isinstance(source := self._processor.inspect(file), str):
                    return source
                if receipt_path(self._spool.receipts, source.series_uid).exists():
                    return OUR_OWN
                require_readable(source)
            series, image = digest_of(source.series_uid), digest_of(source.identity)
            self._spool.add(file, series, image, self._processor.result_bytes(source))
        self._schedule.process_in(series, self._settings.wait)
        return None

    def _process(self, job: Job) -> None:
        start, spool = time.monotonic(), self._spool
        spool.take(job.series)
        job.processed = done = self._processor.process(spool.images(job.series), spool.receipts)
        spool.note_processed(job.series)
        job.send_at, parcel = time.monotonic(), done.parcel
        _tell(job, f"{len(parcel.held)} images processed in {time.monotonic() - start:.1f} s")
        for verb, reasons in (
            ("dropped", done.skipped),
            ("written", done.remarks),
            ("failed and kept to try again", done.failed),
        ):
            for reason, count in Counter(reasons.values()).most_common():
                _tell(job, f"{count} {verb}: {reason}")
        if parcel.edition > 1:
            _tell(
                job, f"it differs from what was sent before, and goes as series V{parcel.edition}"
            )
        if parcel.left_out:
            _tell(job, f"{parcel.left_out} results were delivered before, and are not sent again")

    def _keep_sending(self) -> NoReturn:
        while True:
            with self._schedule.turn_to_send() as job:
                try:
                    self._send(job)
                except Exception as error:
                    _report(job, f"is not yet delivered to {self._settings.send_to}", error)
                    job.send_at = job.later()

    def _send(self, job: Job) -> None:
        done = job.processed
        assert done
        if is_repeat := done.parcel.is_repeat and done.parcel.results:
            since = time.monotonic() - _REPEATS_WITHIN_S
            if sum(s == job.series and at > since for s, at in self._repeats) >= _MOST_REPEATS:
                _tell(job, "it keeps coming back, as in a loop, and is held until the next start")
                return
        self._sender.deliver(done.parcel)
        if is_repeat:
            self._repeats.append((job.series, time.monotonic()))
        self._spool.clear(job.series, keep=done.failed)
        job.processed = job.problem = None
        _tell(job, f"{len(done.parcel.results)} results delivered")
        if done.failed:
            self._schedule.process_again(job, time.monotonic() + _RETRY_FAILED_S)


def _tell(job: Job, text: str) -> None:
    _log.info("series %s: %s", job.series[:8], text)


def _report(job: Job, what: str, error: Exception) -> None:
    """A problem that lasts for hours is logged once."""
    known = error if isinstance(error, InputError | OSError) else OurFault(error)
    problem = f"{what}: {getattr(known, 'strerror', None) or known}"
    if problem != job.problem:
        _log.warning("series %s %s; trying again until it works", job.series[:8], problem)
    job.problem = problem
