"""Bounds on what a peer can make the node wait for, or hold in memory."""

import socket
from typing import Any

from pynetdicom import Association

from ctqfm.node.settings import MOST_PDU_BYTES, SILENCE_S


class Connection:
    """Takes over an association's reads.

    pynetdicom reads as much as a PDU claims, 4 KiB at a time, and waits for ever on a peer that
    stops in the middle of one. It closes the connection if a read raises `OSError`.
    """

    def __init__(self, association: Association) -> None:
        transport: Any = association.dul.socket
        self._socket: socket.socket = transport.socket
        self._socket.settimeout(SILENCE_S)
        # Each image ends in a small packet, which would wait 40 ms for an acknowledgement.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        transport.recv, send = self.read, transport.send
        transport.send = lambda data: send(memoryview(data))  # it copies what is left at each step
        if association.is_requestor:
            # On a busy machine, pynetdicom's polling thread can take the answer that a C-STORE
            # is waiting for, and throw it away.
            messages: Any = association.dimse
            take = messages.get_msg
            messages.get_msg = lambda block: take(block) if block else (None, None)

    def read(self, count: int) -> bytearray:
        if count > MOST_PDU_BYTES:
            raise ConnectionError("a PDU over the limit")
        data, done = bytearray(count), 0
        with memoryview(data) as view:
            while done < count and (more := self._socket.recv_into(view[done:])):
                done += more
        # DCMTK and Orthanc hold their own small packets back. Only Linux can hurry them.
        if hasattr(socket, "TCP_QUICKACK"):
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        del data[done:]
        return data
