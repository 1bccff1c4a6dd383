"""A node in a process of its own, with a sender and a receiver, all on loopback."""

import errno
import io
import multiprocessing
import os
import re
import socket
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pydicom
import torch
from pydicom import uid
from pynetdicom import AE, build_context, evt
from pynetdicom.transport import AssociationSocket
from scans import ct, free_port, save, small_scan, wait_for

from ctqfm.cli import run
from ctqfm.flow.model import Design, save_model
from ctqfm.node.connections import Connection

HOST = "127.0.0.1"


def image(index, name="P1", seed=0, **attributes):
    return ct(small_scan(index + seed, (48, 48)), index, name, **attributes)


def images(indices, name="P1", **attributes):
    return [image(index, name, **attributes) for index in indices]


def pipeline_with_neighbours(folder):
    """A small model of random weights, whose every result depends on three slices a side."""
    design = Design((4,), (1,), neighbours=3)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        network = design.build()
        torch.nn.init.normal_(network.tail.weight, std=0.05)
    save_model(folder / "model.safetensors", "qfm-ct", design, network, {})
    (folder / "pipeline.yaml").write_text("steps:\n  - denoise:\n      model: model.safetensors\n")
    return folder / "pipeline.yaml"


def by_uid(datasets):
    return {each.SOPInstanceUID: (each.SeriesInstanceUID, each.PixelData) for each in datasets}


def source_of(result):
    return result.SourceImageSequence[0].ReferencedSOPInstanceUID


@contextmanager
def calling(port, contexts, title="SCANNER", called="CTQFM", **options):
    entity = AE(title)
    handlers = [(evt.EVT_CONN_OPEN, lambda event: Connection(event.assoc))]
    association = entity.associate(HOST, port, contexts, called, evt_handlers=handlers, **options)
    try:
        yield association
    finally:
        association.release()


def contexts_for(datasets):
    kinds = {(each.SOPClassUID, each.file_meta.TransferSyntaxUID) for each in datasets}
    return [build_context(*kind) for kind in kinds]


def store(association, dataset):
    """The status, or None if there is no answer."""
    try:
        return association.send_c_store(dataset).get("Status")
    except RuntimeError:
        return None


def _close(transport):
    """pynetdicom leaves a broken socket to the collector, whose warning fails a test."""
    if own := transport.socket:
        with suppress(OSError):
            own.shutdown(socket.SHUT_RDWR)
        own.close()


class Archive:
    """A receiver that keeps what it is sent. `answer` gives the status for a dataset."""

    def __init__(self):
        self.port, self.received, self.answer, self._server = free_port(), [], lambda _: 0, None

    def start(self, contexts=(), **options):
        classes = (uid.CTImageStorage, uid.EnhancedCTImageStorage)
        self._server = AE("PACS").start_server(
            (HOST, self.port),
            block=False,
            contexts=contexts or [build_context(each) for each in classes],
            evt_handlers=[(evt.EVT_C_STORE, self._store)],
            **options,
        )
        return self

    def stop(self):
        if self._server:
            self._server.shutdown()
        self._server = None

    def _store(self, event):
        dataset = pydicom.dcmread(io.BytesIO(event.encoded_dataset()))
        status = self.answer(dataset)
        if status in (0, 0xB000):
            self.received.append(dataset)
        return status

    def series(self):
        """Each series' results by their source, which fails if one has two versions."""
        found = {}
        for result in self.received:
            slices = found.setdefault(result.SeriesInstanceUID, {})
            first = slices.setdefault(source_of(result), result)
            assert by_uid([first]) == by_uid([result])
        return list(found.values())


def _serve(words, log, full):
    """While the file `full` exists, the disk is full."""
    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), 2)
    fsync = os.fsync

    def filling(descriptor):
        if full.exists():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        fsync(descriptor)

    os.fsync = filling
    sys.exit(run(words))


class Site:
    """A node, its spool and its archive. Nodes are forked, which spares each start the imports."""

    def __init__(self, folder, pipeline):
        AssociationSocket._shutdown_socket = _close
        self.folder, self.pipeline, self.archive = folder, pipeline, Archive()
        self.spool, self.full, self.log_file = folder / "spool", folder / "full", folder / "log"
        self.port, self.process, self._commands = None, None, 0
        self.log_file.touch()

    def start(self, *options, wait=0.3):
        """With `wait=3600` it only receives, so a test decides which images make up a series."""
        self.kill()
        words = ["--port", 0, "--spool", self.spool, "--wait", wait]
        words += ["--send-to", f"PACS@{HOST}:{self.archive.port}", *options]
        return self.launch("serve", *filter(None, [self.pipeline]), *words)

    def launch(self, *words):
        forks = multiprocessing.get_context("forkserver")
        forks.set_forkserver_preload(
            ["ctqfm.node.service", "ctqfm.engine.pipeline_file", "ctqfm.cli", "pytest"]
        )
        before = len(self.log)
        self.process = forks.Process(
            target=_serve, args=([*map(str, words)], self.log_file, self.full)
        )
        self.process.start()

        def listening():
            assert self.process.is_alive(), self.log
            return re.search(r"listening on [\d.]+:(\d+)", self.log[before:])

        wait_for(listening)
        self.port = int(listening()[1])
        return self

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.join()
            self.process.close()
        self.process = None

    @property
    def log(self):
        return self.log_file.read_text()

    def logs(self, text, times=1):
        wait_for(lambda: self.log.count(text) >= times)

    def send(self, datasets, **options):
        with calling(self.port, contexts_for(datasets), **options) as association:
            return [store(association, dataset) for dataset in datasets]

    def is_empty(self):
        folders = (self.spool / name for name in ("incoming", "work", "scratch"))
        return not any([*folder.iterdir()] for folder in folders)

    def settle(self):
        """Twice, since a series could move between two of the folders while they are listed."""
        wait_for(lambda: self.is_empty() and self.is_empty())

    def hold(self, datasets, *options):
        """Put these in the spool together, however slow the machine."""
        self.start(*options, wait=3600)
        assert not any(status != 0 for status in self.send(datasets))

    def put_through(self, datasets, *options):
        """What arrives for these, sent together."""
        before = len(self.archive.received)
        self.hold(datasets, *options)
        self.start(*options, wait=0).settle()
        return self.archive.received[before:]

    def command(self, datasets):
        """The command's results for the same images."""
        self._commands += 1
        source, output = (self.folder / f"{name}{self._commands}" for name in ("in", "out"))
        for number, dataset in enumerate(datasets):
            save(dataset, source / f"{number}.dcm")
        words = ["run", self.pipeline] if self.pipeline else ["denoise"]
        assert run([*map(str, (*words, source, "-o", output))]) == 0
        return [pydicom.dcmread(path) for path in Path(output).rglob("*.dcm")]
