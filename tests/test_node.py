"""The node with real peers, and through kills, outages and full disks."""

import json
import os
import random
import re
import shlex
import shutil
import signal
import subprocess
import sys
import threading
import time
import urllib.request
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain
from pathlib import Path

import imagecodecs
import pydicom
import pytest
import yaml
from nodes import HOST, by_uid, calling, contexts_for, image, images, source_of, store
from pydicom import uid
from pynetdicom import build_context
from scans import encoded, free_port, save, small_scan, tool, wait_for

ROOT = Path(__file__).parents[1]


def dcmtk(name, *arguments):
    """pynetdicom installs programs of the same names, which may come first on the path."""
    if not (other := shutil.which("dcmconv")):
        pytest.skip("needs DCMTK")
    return tool(Path(other).with_name(name), *arguments)


def from_the_docs():
    """Orthanc's settings and script, the node's command, and the sender's."""
    blocks = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/node.md").read_text("utf-8"), re.S)
    lines = "".join(text for kind, text in blocks if kind == "console")
    commands = (re.search(rf"^\$ {name} (.*)", lines, re.M)[1] for name in ("ctqfm", "storescu"))
    return dict(blocks)["json"], dict(blocks)["lua"], *commands


def from_compose():
    compose = yaml.safe_load((ROOT / "docker/compose.yaml").read_text())
    settings, script = (compose["configs"][n]["content"] for n in ("orthanc.json", "route.lua"))
    command = compose["services"]["ctqfm"]["command"].replace("/home/ctqfm/", "")
    return (
        settings.replace('"ctqfm", 11112', f'"{HOST}", 11112').replace("/var/lib/orthanc/", ""),
        script,
        command.replace("@orthanc", "@localhost").replace("0.0.0.0", HOST),
        from_the_docs()[-1],
    )


@contextmanager
def orthanc(folder, settings):
    """Gives a function that reads its REST API."""
    program = shutil.which("Orthanc") or shutil.which("Orthanc", path="/usr/sbin")
    if not program:
        pytest.skip("needs Orthanc")
    # It cannot be bound to loopback, so it is told to answer no one else.
    closed = {"RemoteAccessAllowed": False, "AuthenticationEnabled": False}
    closed |= {"DicomAlwaysAllowStore": False, "DicomCheckModalityHost": True}
    settings["DicomAssociationCloseDelay"] = 0  # the node logs its counts when a caller leaves
    settings["DicomModalities"]["scanner"] = ["STORESCU", HOST, 104]
    (folder / "orthanc.json").write_text(json.dumps(settings | closed))
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def get(path):
        with suppress(OSError), opener.open(f"http://{HOST}:{settings['HttpPort']}/{path}") as page:
            return page.read()

    line = [program, "orthanc.json"]
    with subprocess.Popen(line, cwd=folder, stderr=subprocess.DEVNULL) as server:
        try:
            wait_for(lambda: get("system"))
            yield get
        finally:
            server.kill()


@pytest.mark.parametrize("example", [from_the_docs, from_compose])
def test_a_series_goes_out_of_orthanc_and_comes_back_into_its_study(site, example):
    ports = {"4242": free_port(), "8042": free_port(), "11112": free_port()}
    settings, script, serve, send = (
        re.sub("|".join(ports), lambda port: str(ports[port[0]]), text) for text in example()
    )
    (site.folder / "route.lua").write_text(script)
    site.pipeline, scan = None, images(range(5))
    for dataset in scan:
        save(dataset, site.folder / "series" / f"{dataset.InstanceNumber}.dcm")
    serve = [site.spool if word == "spool" else word for word in shlex.split(serve)]
    site.launch(*serve, "--wait", 3600)
    with orthanc(site.folder, json.loads(settings)) as get:
        dcmtk("storescu", *shlex.split(send)[:-1], *site.folder.glob(shlex.split(send)[-1]))
        wait_for(lambda: sum(map(int, re.findall(r"(\d+) accepted", site.log))) == 5)
        site.kill()
        site.launch(*serve, "--wait", 0)
        wait_for(lambda: sum(map(int, re.findall(r"(\d+) dropped: our own", site.log))) == 5)
        site.settle()
        (study,) = json.loads(get("studies?expand"))
        series = [json.loads(get(f"series/{one}"))["Instances"] for one in study["Series"]]
        assert [len(each) for each in series] == [5, 5]
        files = [pydicom.filebase.DicomBytesIO(get(f"instances/{i}/file")) for i in chain(*series)]
    assert by_uid(map(pydicom.dcmread, files)) == by_uid(scan) | by_uid(site.command(scan))


def test_dcmtk_echoes_and_stores_in_every_transfer_syntax(site):
    conversions = {
        "dcmconv +ti": "-xi",
        "dcmconv +tb": "-xb",
        "dcmconv +td": "-xd",
        "dcmcrle": "-xr",
        "dcmcjpeg +e1": "-xs",
        "dcmcjpeg +ee": "-xx",
        "dcmcjpls": "-xt",
    }
    plain, sent = site.folder / "plain.dcm", site.folder / "sent"
    j2k = partial(imagecodecs.jpeg2k_encode, codecformat="j2k")
    save(encoded(uid.JPEG2000Lossless, j2k, small_scan(), name="J2K"), sent / "-xv")
    for command, option in conversions.items():
        save(image(0, command, intercept=-2048, dtype="<u2", BitsStored=12, HighBit=11), plain)
        tool(*command.split(), plain, sent / option)
    where = ["--call", "CTQFM", HOST, str(site.start(wait=3600).port)]
    dcmtk("echoscu", *where)
    for path in sent.iterdir():
        dcmtk("storescu", path.name, *where, path)
    held, scan = (
        [pydicom.dcmread(path) for path in paths]
        for paths in (site.spool.rglob("*.dcm"), sent.iterdir())
    )
    assert len({each.file_meta.TransferSyntaxUID for each in held}) == 8
    site.start(wait=0).settle()
    assert by_uid(site.archive.received) == by_uid(site.command(scan))


def test_a_lossless_syntax_is_chosen_from_several(site):
    offers = [
        [uid.JPEGBaseline8Bit, uid.MPEG2MPML, uid.ImplicitVRLittleEndian],
        [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian],
        [uid.MPEG2MPML, uid.JPEG2000],
    ]
    contexts = [build_context(uid.CTImageStorage, offer) for offer in offers]
    with calling(site.start().port, contexts) as association:
        chosen = [context.transfer_syntax[0] for context in association.accepted_contexts]
    assert chosen == [offer[-1] for offer in offers]


def test_only_the_request_that_waits_for_an_answer_can_take_it(site):
    with calling(site.archive.port, contexts_for([image(0)])) as association:
        association.dimse.msg_queue.put((1, "the answer"))
        assert association.dimse.get_msg(block=False) == (None, None)  # as pynetdicom polls
        assert association.dimse.get_msg(block=True) == (1, "the answer")


def test_twenty_kills_at_random_moments_lose_nothing_and_change_nothing(site):
    """Kills come at a random time after a random event in receiving, processing or sending."""
    rng, accepted, received = random.Random(0), [], site.archive.received

    def keep_sending(unsent):
        with calling(site.port, contexts_for([image(0)])) as association:
            while unsent and store(association, unsent[0]) == 0:
                accepted.append(unsent.pop(0))

    def results():
        return sum(len(files) for folder, _, files in os.walk(site.spool) if "results" in folder)

    def kill_once(condition):
        wait_for(condition)
        time.sleep(rng.uniform(0, 0.02))
        site.kill()

    for name in "ABCD":
        unsent = images(range(16), name)
        for _ in range(2):
            site.start(wait=3600)
            target = len(accepted) + min(rng.randint(1, 6), len(unsent))
            sender = threading.Thread(target=keep_sending, args=(unsent,))
            sender.start()
            kill_once(lambda least=target: len(accepted) >= least)
            sender.join()
        site.start(wait=3600)
        keep_sending(unsent)
        for count, more in ((results, 14), (received.__len__, 8), (received.__len__, 16)):
            target = count() + rng.randint(more - 8, more)
            site.start(wait=0)
            kill_once(lambda count=count, least=target: count() >= least or site.is_empty())
    site.start(wait=0).settle()
    scan = {each.SOPInstanceUID: each for each in accepted}
    assert len(scan) == 64
    assert by_uid(received) == by_uid(site.command(scan.values()))


def test_a_receiver_that_is_down_or_refuses_gets_everything_in_the_end(site):
    refused, scan = images(range(3), "Refused"), images(range(3))
    site.archive.stop()
    site.hold(refused + scan)
    site.start(wait=0).logs("no connection", 2)
    site.archive.answer = lambda result: 0xC000 if result.PatientID == "Refused" else 0xB000
    site.archive.start()
    site.logs("3 results delivered")
    site.logs("refused 3 with status C000")
    assert by_uid(site.archive.received) == by_uid(site.command(scan))
    site.archive.answer = lambda _: 0
    site.settle()
    assert by_uid(site.archive.received) == by_uid(site.command(refused + scan))


def test_a_full_disk_refuses_images_and_holds_up_work_until_there_is_room(site):
    scan = images(range(4))
    site.hold(scan[:3])
    site.full.touch()
    assert site.send(scan[3:]) == [0xA700]
    site.full.unlink()
    assert site.send(scan[3:]) == [0]
    site.archive.stop()
    site.start(wait=0).logs("no connection")
    site.full.touch()
    site.archive.start()
    site.logs("No space left")
    assert site.archive.received == []  # nothing is sent that a receipt does not show
    site.full.unlink()
    site.settle()
    assert by_uid(site.archive.received) == by_uid(site.command(scan))


@pytest.mark.skipif(sys.platform != "linux", reason="mounts a small file system")
def test_a_real_small_disk_drains_by_itself_and_outlasts_another_programs_files(site):
    disk, port = site.folder / "disk", free_port()
    disk.mkdir()
    mounted = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=2m none "$0" && exec "$@"']
    if not shutil.which("unshare") or subprocess.run([*mounted, disk, "true"]).returncode:
        pytest.skip("needs leave to mount a file system of its own")
    words = [site.pipeline, "--port", port, "--spool", disk / "spool", "--wait", 0.5]
    words += ["--send-to", f"PACS@{HOST}:{site.archive.port}"]
    line = [*mounted, disk, sys.executable, "-m", "ctqfm", "serve", *map(str, words)]
    with site.log_file.open("a") as log, subprocess.Popen(line, stderr=log) as node:
        try:
            site.logs("listening")
            inside = Path(f"/proc/{node.pid}/root{disk}")
            site.port, site.spool, scan = port, inside / "spool", images(range(24))
            site.archive.stop()
            unsent = [each for each in scan[:20] if site.send([each]) != [0]] + scan[20:]
            with suppress(OSError), (inside / "other").open("wb", buffering=0) as other:
                while other.write(bytes(4096)):
                    pass
            assert site.send(scan[20:]) == [0xA700] * 4
            site.archive.start()
            wait_for(lambda: "No space left" in site.log or site.archive.received)
            (inside / "other").unlink()
            while unsent:
                site.settle()
                statuses = site.send(unsent)
                assert statuses[0] == 0
                unsent = [each for each, status in zip(unsent, statuses, strict=True) if status]
            site.settle()
        finally:
            node.terminate()
    assert node.returncode == 0
    (series,) = site.archive.series()
    assert series.keys() == {each.SOPInstanceUID for each in scan}


def test_a_full_spool_refuses_images_until_it_has_drained(site):
    limit, scan = ("--max-spool-gb", 0.0003), images(range(5))
    assert site.start(*limit, wait=3600).send(scan) == [0, 0, 0, 0xA700, 0xA700]
    assert site.start(*limit, wait=3600).send(scan[3:]) == [0xA700] * 2
    site.start(*limit, wait=0).logs("3 results delivered")
    assert site.send(scan[3:]) == [0, 0]
    site.settle()
    assert [len(each) for each in site.archive.series()] == [5]


def test_an_image_that_fails_is_kept_and_tried_at_the_next_start(site):
    scan = images(range(3))
    site.hold(scan)
    path = next(site.spool.rglob("*.dcm"))
    whole = path.read_bytes()
    path.write_bytes(whole[:-100])
    site.start(wait=0).logs("2 results delivered")
    assert "1 failed and kept" in site.log
    os.kill(site.process.pid, signal.SIGINT)
    site.process.join()
    assert site.process.exitcode == 0
    assert path.read_bytes() == whole[:-100]
    path.write_bytes(whole)
    site.start(wait=0).settle()
    assert sorted(map(source_of, site.archive.received)) == sorted(by_uid(scan))
