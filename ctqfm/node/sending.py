"""Send a parcel of results to the receiver."""

from collections import Counter

from pynetdicom import AE, Association, build_context, evt
from pynetdicom.status import code_to_category

from ctqfm.formats.dicom.exchange import EXPLICIT, IMPLICIT, to_send
from ctqfm.node.connections import Connection
from ctqfm.node.receipts import Parcel, Result
from ctqfm.node.settings import SILENCE_S, Settings

_HAS_IT_ALREADY = 0x0111
_SLOWEST_BYTES_PER_S = 10**6  # the wait for an answer includes sending the image


class Sender:
    def __init__(self, entity: AE, settings: Settings) -> None:
        self._entity, self._receiver = entity, settings.send_to
        self._tls = settings.tls.context("sending")

    def deliver(self, parcel: Parcel) -> None:
        """Raises `OSError` unless the receiver has taken every result. The next call goes on."""
        if results := [each for each in parcel.results if each.version not in parcel.answered]:
            association = self._associate({result.sop_class for result in results})
            try:
                parcel.record(is_delivered=False)
                refusals = Counter(self._send(association, parcel, each) for each in results)
            finally:
                association.release()
            if told := [f"{count} with {why}" for why, count in refusals.items() if why]:
                raise ConnectionError(f"it refused {', '.join(told)}")
        parcel.record(is_delivered=True)

    def _associate(self, classes: set[str]) -> Association:
        receiver, connections = self._receiver, []
        association = self._entity.associate(
            receiver.host,
            receiver.port,
            [build_context(each, syntax) for each in classes for syntax in (EXPLICIT, IMPLICIT)],
            receiver.title,
            tls_args=(self._tls, receiver.host) if self._tls else None,
            evt_handlers=[(evt.EVT_CONN_OPEN, lambda e: connections.append(Connection(e.assoc)))],
        )
        if association.is_established:
            return association
        if not connections:
            raise ConnectionError("no connection" + " with TLS" * bool(self._tls))
        if association.is_rejected and (answer := association.acceptor.primitive):
            raise ConnectionError(f"it rejected the association ({answer.reason_str})")
        if association.rejected_contexts:
            raise ConnectionError("it does not accept this class of image")
        raise ConnectionError("it did not answer the request for an association")

    def _send(self, association: Association, parcel: Parcel, result: Result) -> str | None:
        """Why the receiver refused it, if it did."""
        contexts = association.accepted_contexts
        syntaxes = {c.transfer_syntax[0] for c in contexts if c.abstract_syntax == result.sop_class}
        if not syntaxes:
            return "a class that it does not accept"
        image = to_send(result.path, parcel.edition, EXPLICIT if EXPLICIT in syntaxes else IMPLICIT)
        association.dimse_timeout = SILENCE_S + result.path.stat().st_size / _SLOWEST_BYTES_PER_S
        try:
            status = association.send_c_store(image).get("Status")
        except RuntimeError:  # the association has ended
            status = None
        except ValueError:
            return "a header that cannot be put in the only encoding that it accepts"
        if status is None:
            raise ConnectionError("the connection broke")
        if status != _HAS_IT_ALREADY and code_to_category(status) not in ("Success", "Warning"):
            return f"status {status:04X}"
        parcel.answered.add(result.version)
        return None
