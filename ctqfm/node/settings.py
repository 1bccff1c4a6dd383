"""A node's settings and limits. `--help` shows them, so this imports nothing heavy."""

import ipaddress
import re
import socket
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from ctqfm.errors import UsageError, require_between

if TYPE_CHECKING:
    from ssl import SSLContext

MOST_ASSOCIATIONS = 16
MOST_CONNECTIONS = 64
MOST_PDU_BYTES = 2**20
MOST_ARRIVING_BYTES = 4 * 10**9
"""Of all objects together, which are held in memory until they are whole."""

GREETING_S = 10.0
"""To connect, to shake hands for TLS, and to ask for an association."""

SILENCE_S = 60.0

_TITLE = re.compile(r"[ -\[\]-~]{1,16}")
_HOST = re.compile(r"(?![\d.]+$)[\w-]{1,63}(\.[\w-]{1,63})*\.?", re.ASCII)


def checked_title(text: str) -> str:
    if not _TITLE.fullmatch(text.strip()):
        raise UsageError(f"an AE title has 1 to 16 ASCII characters and no backslash, not {text!r}")
    return text.strip()


@dataclass(frozen=True)
class Receiver:
    title: str
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Receiver":
        parts = re.fullmatch(r"(.+)@\[?([^@\[\]]+)\]?:([0-9]{1,5})", text.strip())
        if not (parts and 0 < int(parts[3]) < 2**16 and _is_host(parts[2]) and "/" not in parts[2]):
            raise UsageError(f"--send-to takes AE@HOST:PORT, as in PACS@10.0.0.5:104, not {text!r}")
        return cls(checked_title(parts[1]), parts[2], int(parts[3]))

    def __str__(self) -> str:
        return f"{self.title}@{self.host}:{self.port}"


@dataclass(frozen=True)
class Caller:
    """One entry of the list of allowed callers. `*` is any title, or any host."""

    title: str
    host: str

    @classmethod
    def parse(cls, text: str) -> "Caller":
        title, at, host = text.strip().rpartition("@")
        if not at:
            title, host = ("*", host) if _network(host) else (host, "*")
        if host != "*" and not _is_host(host := host.strip("[]")):
            raise UsageError(
                f"--allow takes AE, AE@HOST or AE@NETWORK with no port, as in CT1@10.0.0.0/24, "
                f"not {text!r}"
            )
        return cls(checked_title(title), host)

    def may_call_from(self, address: str) -> bool:
        """A name is looked up at each call, since a container's address changes."""
        if self.host == "*":
            return True
        if network := _network(self.host):
            return _address(address) in network
        return _address(address) in _addresses(self.host)


@dataclass(frozen=True)
class Tls:
    """`authority` signs the peers' certificates. With it, callers must show one."""

    certificate: Path | None = None
    key: Path | None = None
    authority: Path | None = None
    only: Literal["receiving", "sending"] | None = None

    def context(self, side: Literal["receiving", "sending"]) -> "SSLContext | None":
        import ssl

        if self == Tls() or self.only not in (None, side):
            return None
        if not self.certificate and (self.key or side == "receiving"):
            raise UsageError("TLS needs --tls-cert, unless it is for --tls-only sending")
        purpose = ssl.Purpose.CLIENT_AUTH if side == "receiving" else ssl.Purpose.SERVER_AUTH
        try:
            context = ssl.create_default_context(purpose, cafile=self.authority)
            if self.certificate:
                context.load_cert_chain(self.certificate, self.key, password="")
        except ssl.SSLError as error:
            raise UsageError(
                "cannot use the TLS files: they must be PEM, and the key must be the "
                "certificate's and have no passphrase"
            ) from error
        context.minimum_version = ssl.TLSVersion.TLSv1_2
        if self.authority:
            context.verify_mode = ssl.CERT_REQUIRED
        return context


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of `ctqfm serve`.

    Attributes:
        wait: in seconds. Less answers sooner, and more lets a stalled sender finish its series.
        max_object_mb: the default holds the largest image that is read, and its header.
    """

    port: int
    spool: Path
    send_to: Receiver
    title: str = "CTQFM"
    wait: float = 30.0
    listen: str = "127.0.0.1"
    allow: tuple[Caller, ...] = ()
    tls: Tls = Tls()
    max_object_mb: float = 1200.0
    max_spool_gb: float = 50.0

    def __post_init__(self) -> None:
        require_between("--port", self.port, 0, 2**16 - 1)
        require_between("--wait", self.wait, 0, 86_400)
        require_between("--max-object-mb", self.max_object_mb, 0, 2000, open_low=True)
        require_between("--max-spool-gb", self.max_spool_gb, 0, open_low=True)
        if not (own := _addresses(self.listen) if _is_host(self.listen) else set()):
            raise UsageError(f"--listen takes an address of this machine, not {self.listen!r}")
        if not (self.allow or all(address.is_loopback for address in own)):
            raise UsageError(f"to listen on {self.listen}, name the callers with --allow AE@HOST")
        if self.send_to.port == self.port:
            if any(address.is_unspecified for address in own):
                own |= _addresses("localhost") | _addresses(socket.gethostname())
            if own & _addresses(self.send_to.host):
                raise UsageError(f"--send-to {self.send_to} is this node itself")


def _is_host(text: str) -> bool:
    return bool(_network(text) or _HOST.fullmatch(text))


def _network(text: str) -> ipaddress.IPv4Network | ipaddress.IPv6Network | None:
    with suppress(ValueError):
        return ipaddress.ip_network(text, strict=False)
    return None


def _address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    address = ipaddress.ip_address(text)
    return getattr(address, "ipv4_mapped", None) or address


def _addresses(host: str) -> set[ipaddress.IPv4Address | ipaddress.IPv6Address]:
    with suppress(OSError):
        return {_address(str(found[4][0])) for found in socket.getaddrinfo(host, None)}
    return set()
