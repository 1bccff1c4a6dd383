"""Callers, objects and options that the node must refuse, and TLS."""

import io
import socket
import ssl
from contextlib import ExitStack, suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from nodes import HOST, by_uid, calling, contexts_for, image, images, store
from pydicom import uid
from pynetdicom import _config, build_context
from pynetdicom.sop_class import Verification
from scans import changed, ct, encoded, small_scan, tool, wait_for

from ctqfm.errors import UsageError
from ctqfm.node.settings import MOST_ASSOCIATIONS, MOST_CONNECTIONS, Caller, Receiver

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pydicom")


def echoes(site, **options):
    with calling(site.port, [build_context(Verification)], **options) as association:
        return association.is_established and association.send_c_echo().get("Status") == 0


def read_until_closed(connection):
    """It raises `TimeoutError` if the node leaves the connection open."""
    with suppress(ConnectionError):
        while connection.recv(4096):
            pass


def test_only_the_listed_callers_are_answered(site):
    site.start("--allow", "CT1@localhost", "--allow", "CT2@127.0.0.0/30,CT3, FAR@127.0.0.9")
    answered = [title for title in ("CT1", "FAR", "CT2", "CT4", "CT3") if echoes(site, title=title)]
    assert answered == ["CT1", "CT2", "CT3"]
    assert not echoes(site, title="CT1", called="ARCHIVE")
    assert echoes(site, title="CT1", called="ANY-SCP")
    assert site.send([image(0)], title="CT4") == [None]
    site.logs("CT4@127.0.0.1: refused, as it is not on the list")
    assert not echoes(site.start("--allow", "127.0.0.9"))
    assert site.is_empty()


def test_a_bad_image_is_refused_and_the_association_goes_on(site, monkeypatch):
    monkeypatch.setattr(_config, "STORE_SEND_CHUNKED_DATASET", True)  # the bytes go as they are
    file, bad = io.BytesIO(), site.folder / "bad.dcm"
    image(0, "Quux").save_as(file, enforce_file_format=True)
    whole = file.getvalue()
    body = 144 + int.from_bytes(whole[140:144], "little")
    damaged = [whole[:end] for end in (body + 3, body + 70, body + 400, len(whole) - 1000, -2)]
    damaged += [whole[:body] + b"\xff" * 500, whole[:body] + b"Quux's notes, not DICOM" * 9]
    unusable = [
        image(0, "Quux", **change)
        for change in (
            {"Rows": 60_000},
            {"NumberOfFrames": 10**8},
            {"PixelSpacing": None},
            {"RescaleIntercept": None},
            {"SeriesInstanceUID": None},
        )
    ]
    unusable.append(encoded(uid.JPEG2000Lossless, lambda _: b"no codestream!", small_scan()))
    unusable.append(encoded(uid.MPEG2MPML, lambda _: b"a film", small_scan()))
    with calling(site.start().port, contexts_for(unusable)) as association:
        for data in damaged:
            bad.write_bytes(data)
            assert store(association, bad) == 0xC000
        assert [store(association, each) for each in unusable] == [0xC000] * len(unusable)
        assert site.is_empty()
        assert store(association, image(0)) == 0
    site.settle()
    assert len(site.archive.received) == 1
    assert "Quux" not in site.log
    assert "bug" not in site.log


def test_an_oversized_object_ends_its_connection_and_no_other(site):
    site.start("--max-object-mb", 0.01, wait=3600)
    with calling(site.port, contexts_for([image(0)])) as other:
        assert site.send([ct(small_scan(shape=(256, 256)))]) == [None]
        site.logs("over the limit")
        assert site.is_empty()
        assert [store(other, each) for each in images(range(4))] == [0] * 4


def test_what_is_not_dicom_ends_its_connection_and_the_node_goes_on(site):
    site.start()
    for data in (b"GET / HTTP/1.1\r\n\r\n", b"\x01\0\xff\xff\xff\xff", b"\x01\0\0\0\0\x02hi"):
        with socket.create_connection((HOST, site.port), timeout=60) as connection:
            connection.sendall(data)
            read_until_closed(connection)
    # A transfer that breaks off inside a PDU, and a command that is none.
    for data in (b"\x04\0\0\0\x10\0half", b"\x04\0\0\0\0\x0a\0\0\0\x06\x01\x03junk"):
        with calling(site.port, contexts_for([image(0)])) as association:
            association.dul.socket.socket.sendall(data)
            association.dul.socket.socket.shutdown(socket.SHUT_WR)
            wait_for(lambda its=association: not its.is_established)
    assert echoes(site)
    assert site.is_empty()


def test_associations_and_connections_are_limited(site):
    site.start()
    with ExitStack() as stack:
        for _ in range(MOST_ASSOCIATIONS):
            assert stack.enter_context(calling(site.port, contexts_for([image(0)]))).is_established
        assert not echoes(site)
        site.logs("16 associations are open")
    with ExitStack() as stack:
        for _ in range(MOST_CONNECTIONS + 1):
            stack.enter_context(socket.create_connection((HOST, site.port)))
        site.logs("64 connections are open")
    wait_for(lambda: echoes(site))


def test_nothing_that_a_sender_states_decides_a_path(site):
    stated = "../../../outside"
    scan = [changed(image(0), SOPInstanceUID=stated, SeriesInstanceUID=stated, PatientID=stated)]
    site.start(wait=3600)
    assert site.send(scan, title="../../outside") == [0]
    assert not [*site.folder.parent.rglob("*outside*")]
    assert by_uid(site.put_through(scan)) == by_uid(site.command(scan))


@pytest.fixture
def certificates(tmp_path):
    """Files that each hold a key and a certificate for loopback that signs itself."""
    for name in ("ours", "strangers"):
        path, options = tmp_path / name, "-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
        names = ["-subj", f"/CN={name}", "-addext", f"subjectAltName=IP:{HOST}"]
        tool("openssl", "req", *options.split(), *names, "-keyout", f"{path}.key", "-out", path)
        path.write_text(path.read_text() + path.with_suffix(".key").read_text())
    return tmp_path / "ours", tmp_path / "strangers"


def tls(purpose, authority, own=None):
    context = ssl.create_default_context(purpose, cafile=authority)
    context.verify_mode = ssl.CERT_REQUIRED
    if own:
        context.load_cert_chain(own)
    return context


def test_with_tls_both_peers_must_show_a_certificate_of_the_authority(site, certificates):
    (ours, strangers), scan = certificates, images([0])

    def as_caller(own):
        return {"tls_args": (tls(ssl.Purpose.SERVER_AUTH, ours, own), HOST)}

    site.archive.stop()
    site.archive.start(ssl_context=tls(ssl.Purpose.CLIENT_AUTH, ours, strangers))
    site.start("--tls-cert", ours, "--tls-key", ours.with_suffix(".key"), "--tls-ca", ours)
    with socket.create_connection((HOST, site.port)):  # a silent caller holds up no other
        assert site.send(scan, **as_caller(ours)) == [0]
    assert not any(echoes(site, **way) for way in ({}, as_caller(None), as_caller(strangers)))
    site.logs("no connection with TLS")
    assert site.archive.received == []
    site.archive.stop()
    site.archive.start(ssl_context=tls(ssl.Purpose.CLIENT_AUTH, ours, ours))
    site.settle()
    assert by_uid(site.archive.received) == by_uid(site.command(scan))
    options = ("--tls-cert", ours, "--tls-ca", ours, "--tls-only", "sending")
    assert len(site.put_through(images([0], "P2"), *options)) == 1


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--listen 0.0.0.0", "--allow"),
        ("--listen 127.0.0.1:104", "--listen takes an address"),
        ("--send-to 127.0.0.1:104", "AE@HOST:PORT"),
        ("--send-to PACS@127.0.0.1:99999", "AE@HOST:PORT"),
        ("--send-to CTQFM@localhost:11112", "this node itself"),
        ("--allow CT1@127.0.0.1:104", "no port"),
        ("--ae-title MUCH_TOO_LONG_A_TITLE", "1 to 16"),
        ("--wait nan", "--wait must be"),
        ("--max-spool-gb 0", "--max-spool-gb must be"),
    ],
)
def test_wrong_options_are_refused_before_anything_is_made(ctqfm, tmp_path, options, words):
    usual = ["--port", 11112, "--spool", tmp_path / "spool", "--send-to", "PACS@127.0.0.1:104"]
    assert ctqfm("serve", *usual, *options.split()).refused(2, words)
    assert not (tmp_path / "spool").exists()


def test_a_node_does_not_start_on_what_it_cannot_use(site):
    def refusal(*options):
        with pytest.raises(AssertionError):
            site.launch("serve", "--port", 0, "--spool", site.spool, *receiver, *options)
        return site.log.splitlines()[-1]

    receiver, running = ("--send-to", f"PACS@{HOST}:{site.archive.port}"), site.start().process
    try:
        assert "another node is using" in refusal()
        assert "cannot listen" in refusal("--port", site.port)
    finally:
        running.kill()
        running.join()
    assert "holds other files" in refusal("--spool", site.folder)
    assert "must be PEM" in refusal("--tls-cert", site.pipeline)
    assert "needs --tls-cert" in refusal("--tls-key", site.pipeline)
    (site.spool / "ctqfm-spool.json").write_text('{"format": 2}')
    assert "in format 2; this release reads 1" in refusal()


@given(st.text("Ab1@:./[]* \\é", max_size=24))
def test_any_text_is_a_peer_or_a_usage_error(text):
    for kind in (Caller, Receiver):
        with suppress(UsageError):
            peer = kind.parse(text)
            assert 0 < len(peer.title) <= 16
            assert peer.title.isascii()
            assert " " not in peer.host
