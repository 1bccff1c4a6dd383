"""Answer callers: who may connect, how much they may send, and the status of each C-STORE."""

import errno
import logging
import socket
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pynetdicom import AE, Association, evt
from pynetdicom.dsutils import encode_file_meta
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]
from pynetdicom.transport import ThreadedAssociationServer

from ctqfm.errors import InputError, OurFault
from ctqfm.formats.dicom.exchange import best_first, reason_to_skip_class
from ctqfm.node.connections import Connection
from ctqfm.node.settings import (
    GREETING_S,
    MOST_ARRIVING_BYTES,
    MOST_ASSOCIATIONS,
    MOST_CONNECTIONS,
    MOST_PDU_BYTES,
    Caller,
    Settings,
)

Keep = Callable[[list[bytes | memoryview]], str | None]
"""Puts a file's parts safely on disk, or gives the reason why the file is not wanted."""

_SUCCESS, _OUT_OF_RESOURCES, _CANNOT_UNDERSTAND = 0x0000, 0xA700, 0xC000
# An A-ASSOCIATE-RJ's result, source and reason (PS3.8 table 9-21).
_UNKNOWN_CALLER, _UNKNOWN_TITLE, _TOO_MANY = (1, 1, 3), (1, 1, 7), (2, 3, 2)
_ANY_TITLE = "ANY-SCP"  # what DCMTK and pynetdicom call, if they are given no title
_ACCEPTED = "accepted"
_log = logging.getLogger("ctqfm.node")


class Listener(ThreadedAssociationServer):
    daemon_threads = True
    request_queue_size = MOST_CONNECTIONS

    def __init__(self, entity: AE, settings: Settings, keep: Keep) -> None:
        self.settings, self.keep = settings, keep
        self.calls: set[_Call] = set()
        self.admitting = threading.Lock()
        self._tls = settings.tls.context("receiving")
        self._places = threading.Semaphore(MOST_CONNECTIONS)
        self._thread = threading.local()
        entity.add_supported_context(Verification)
        entity.maximum_pdu_size = MOST_PDU_BYTES
        # pynetdicom would count connections that have closed without a word, as port probes do.
        entity.maximum_associations = 2**31
        try:
            super().__init__(
                entity,
                (settings.listen, settings.port),
                settings.title,
                entity.supported_contexts,
                evt_handlers=[(evt.EVT_CONN_OPEN, self._opened)],
            )
        except OSError as error:
            where = f"{settings.listen}:{settings.port}"
            raise InputError(f"cannot listen on {where}: {error.strerror}") from error

    def verify_request(self, request: Any, address: Any) -> bool:
        if self._places.acquire(blocking=False):
            return True
        _log.warning("%s: refused, as %d connections are open", address[0], MOST_CONNECTIONS)
        return False

    def process_request_thread(self, request: Any, address: Any) -> None:
        """All of one connection. pynetdicom would shake hands for TLS while other callers wait."""
        try:
            allowed = self.settings.allow or (Caller("*", "*"),)
            titles = {caller.title for caller in allowed if caller.may_call_from(address[0])}
            if not titles:
                _log.warning("%s: refused, as it is not on the list of callers", address[0])
                return
            request.settimeout(GREETING_S)
            if self._tls:
                request = self._tls.wrap_socket(request, server_side=True)
            self._thread.titles = titles
            self.finish_request(request, address)
            self._thread.call.wait()
        except OSError as error:
            cause = getattr(error, "reason", None) or error.strerror or error
            _log.warning("%s: the connection failed (%s)", address[0], cause)
        finally:
            self.calls.discard(getattr(self._thread, "call", None))
            self._places.release()
            self.shutdown_request(request)

    def _opened(self, event: evt.Event) -> None:
        self._thread.call = _Call(self, event.assoc, self._thread.titles)
        self.calls.add(self._thread.call)


class _Call(Connection):
    """One caller's connection.

    Attributes:
        arriving: the bytes of the message that is coming in.
    """

    def __init__(self, listener: Listener, association: Association, titles: set[str]) -> None:
        super().__init__(association)
        self._listener, self._association, self._titles = listener, association, titles
        self._name = association.requestor.address
        self._counts: Counter[str] = Counter()
        self._has_spoken = threading.Event()
        self.is_admitted, self.arriving = False, 0
        association.bind(evt.EVT_REQUESTED, self._requested)
        association.bind(evt.EVT_CONN_CLOSE, lambda _: self._has_spoken.set())
        association.bind(evt.EVT_DIMSE_RECV, lambda _: setattr(self, "arriving", 0))
        association.bind(evt.EVT_C_STORE, self._store)

    def wait(self) -> None:
        """Until the connection ends. A caller that is slow to ask for an association is dropped."""
        if not self._has_spoken.wait(GREETING_S):
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)
        elif self.is_admitted:
            self._association.join()
        else:
            self._association.dul.join(GREETING_S)
        if self._counts:
            told = "; ".join(f"{count} {what}" for what, count in self._counts.most_common())
            _log.info("%s: %s", self._name, told)

    def read(self, count: int) -> bytearray:
        self.arriving += count
        if count > MOST_PDU_BYTES:
            problem = "a PDU of over 1 MiB, or one that is not DICOM"
        elif self.arriving > self._listener.settings.max_object_mb * 1e6:
            problem = "an object over the limit (--max-object-mb)"
        elif sum(call.arriving for call in [*self._listener.calls]) > MOST_ARRIVING_BYTES:
            problem = "too many large objects at once"
        elif self._association.dimse.msg_queue.qsize() > 1:
            problem = "requests sent without waiting for their answers"
        else:
            return super().read(count)
        self.arriving = 0
        _log.warning("%s: disconnected for %s", self._name, problem)
        raise ConnectionError(problem)

    def _requested(self, event: evt.Event) -> None:
        request: Any = self._association.requestor.primitive
        title, listener = request.calling_ae_title, self._listener
        self._name = f"{title}@{self._name}"
        with listener.admitting:
            if not self._titles & {"*", title}:
                answer, cause = _UNKNOWN_CALLER, "it is not on the list of callers"
            elif request.called_ae_title not in (listener.settings.title, _ANY_TITLE):
                answer, cause = _UNKNOWN_TITLE, f"it called {request.called_ae_title}"
            elif sum(call.is_admitted for call in [*listener.calls]) >= MOST_ASSOCIATIONS:
                answer, cause = _TOO_MANY, f"{MOST_ASSOCIATIONS} associations are open"
            else:
                self.is_admitted = True
        self._has_spoken.set()
        if not self.is_admitted:
            _log.warning("%s: refused, as %s", self._name, cause)
            self._association.acse.send_reject(*answer)
            self._association.kill()
            return
        # pynetdicom takes the first of each context's transfer syntaxes.
        for context in request.presentation_context_definition_list:
            context.transfer_syntax = best_first(context.transfer_syntax)

    def _store(self, event: evt.Event) -> Any:
        status, outcome = self._answer(event)
        if status != _SUCCESS and not self._counts[outcome]:
            _log.warning("%s: an object was %s", self._name, outcome)
        self._counts[outcome] += 1
        return status

    def _answer(self, event: evt.Event) -> tuple[int, str]:
        request: Any = event.request
        try:
            # pynetdicom would go on with an association if `_requested` raised.
            assert self.is_admitted
            reason = reason_to_skip_class(request.AffectedSOPClassUID) or self._listener.keep(
                [bytes(128), b"DICM", encode_file_meta(event.file_meta), request.DataSet.getvalue()]
            )
        except MemoryError:
            return _OUT_OF_RESOURCES, "refused: out of memory"
        except OSError as error:
            cause = "the disk is full" if error.errno == errno.ENOSPC else error.strerror or error
            return _OUT_OF_RESOURCES, f"refused: {cause}"
        except Exception as error:
            fault = error if isinstance(error, InputError) else OurFault(error)
            return _CANNOT_UNDERSTAND, f"refused: {fault}"
        return _SUCCESS, f"dropped: {reason}" if reason else _ACCEPTED
