"""What the node makes of series that come whole, late, twice, corrected, or back again."""

import copy
import re
import stat
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import pytest
from nodes import by_uid, image, images, source_of
from pydicom import uid
from pynetdicom import build_context
from scans import changed, enhanced, item, small_scan

from ctqfm.node.schedule import Schedule


def uids(datasets):
    return {each.SOPInstanceUID for each in datasets}


def test_by_default_it_gives_the_files_of_denoise_and_leaves_nothing_behind(site):
    site.pipeline, frames = None, enhanced([small_scan(i, (48, 48)) for i in range(3)], [1] * 3)
    scan = [*images([3, 0, 2, 1], "Quux^Patient"), frames]
    site.hold(scan)
    held = [site.spool, *site.spool.rglob("*")]
    assert sum(path.suffix == ".dcm" for path in held) == 5
    assert not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in held)
    site.start(wait=0).settle()
    expected = {each.SOPInstanceUID: each for each in site.command(scan)}
    assert {each.SOPInstanceUID: each for each in site.archive.received} == expected
    left = [path.read_text() + path.name for path in site.spool.rglob("*") if path.is_file()]
    for text in (*left, site.log):
        assert "Quux" not in text
        assert not re.search(r"(\d+\.){5}", text)  # a UID


def test_each_image_puts_its_series_off_and_holds_its_results_back():
    schedule = Schedule()
    for series, seconds in (("busy", 0), ("quiet", 0), ("busy", 3600), ("late", 0)):
        schedule.process_in(series, seconds)
    for series, send_at in (("quiet", 1), ("late", 0)):
        with schedule.turn_to_process() as job:
            assert job.series == series
            job.send_at = send_at
    schedule.process_in("late", 3600)
    with schedule.turn_to_send() as job:
        assert job.series == "quiet"


def test_four_senders_at_once_lose_nothing(site):
    scans = [images(range(6), name) for name in "ABC"]
    shares = [scans[0], scans[1], scans[2][::2], scans[2][1::2]]
    site.start(wait=3600)
    with ThreadPoolExecutor(4) as pool:
        assert {status for each in pool.map(site.send, shares) for status in each} == {0}
    site.start(wait=0).settle()
    assert by_uid(site.archive.received) == by_uid(site.command([*chain(*scans)]))


def test_late_slices_join_the_series_and_change_nothing_that_was_delivered(site):
    scan = images(range(12))
    early, late = scan[:4] + scan[5:9], [scan[4], *scan[9:]]
    first = site.put_through(early)
    assert by_uid(site.put_through(late)) == by_uid(site.command(late))
    (series,) = site.archive.series()
    assert series.keys() == uids(scan)
    # Made from the whole series, the delivered slices would have been other images.
    whole = {source_of(each): each.PixelData for each in site.command(scan)}
    assert sum(whole[source_of(each)] != each.PixelData for each in first) >= 6

    # The archive may have deleted them, so each comes again, in the version that it first had.
    delivered = by_uid(site.archive.received)
    assert by_uid(site.put_through(scan)) == delivered
    assert site.put_through(scan[1:3]) == []
    site.logs("2 results were delivered before")


def test_a_broken_transfer_that_is_repeated_in_full_completes_the_series(site):
    scan = images(range(10))
    first = by_uid(site.put_through(scan[:6]))
    rest = [each for each in site.command(scan) if source_of(each) in uids(scan[6:])]
    assert by_uid(site.put_through(scan)) == first | by_uid(rest)
    assert [len(each) for each in site.archive.series()] == [10]


def test_slices_that_come_before_anything_is_sent_give_the_commands_series(site):
    scan = images(range(8))
    site.archive.stop()
    assert site.start().send(scan[:5]) == [0] * 5
    site.logs("not yet delivered")
    assert site.send(scan[3:]) == [0] * 5
    site.logs("8 images processed")
    site.archive.start()
    site.settle()
    assert by_uid(site.archive.received) == by_uid(site.command(scan))


def test_late_slices_in_the_middle_of_a_delivery_lose_nothing(site):
    scan = images(range(9))
    site.archive.answer = lambda result: 0xA700 if result.InstanceNumber in (2, 6) else 0
    site.hold(scan[:6])
    site.start(wait=0).logs("refused 2 with status A700")
    site.kill()
    site.archive.answer = lambda _: 0
    site.put_through(scan[6:])
    (series,) = site.archive.series()
    assert series.keys() == uids(scan)


def test_a_series_sent_twice_gives_the_same_images(site):
    scan = images(range(5))
    expected = by_uid(site.command(scan))
    assert by_uid(site.put_through(scan + scan)) == expected
    assert by_uid(site.put_through(scan)) == expected


@pytest.mark.parametrize(
    "correction", [{"PatientName": "Corrected"}, {"seed": 50}, {"InstanceNumber": 77}], ids=str
)
def test_a_corrected_series_replaces_what_is_held_or_else_is_a_new_series(site, correction):
    scan, corrected = images(range(4)), images(range(4), **correction)
    site.hold(corrected)
    first = site.put_through(scan)
    assert by_uid(first) == by_uid(site.command(scan))
    second = site.put_through(corrected)
    assert [len(each) for each in site.archive.series()] == [4, 4]
    assert not uids(first) & uids(second)
    assert all(each.SeriesDescription.startswith("V2 DENOISED") for each in second)
    assert {e.PixelData for e in second} == {e.PixelData for e in site.command(corrected)}
    assert by_uid(site.put_through(scan)) == by_uid(first)


def test_different_images_that_share_a_uid_are_all_kept(site):
    scan = images(range(4), SOPInstanceUID="1.2.3")
    assert by_uid(site.put_through(scan)) == by_uid(site.command(scan))


def test_every_stage_of_a_pipeline_is_sent_and_a_new_edition_refers_to_itself(site):
    site.pipeline.write_text(
        "select: {description: P1}\nsteps:\n  - simulate: {dose: 0.5}\n"
        "  - denoise: {model: model.safetensors}\n  - evaluate\n"
    )
    scan = [*images(range(3)), image(0, "P2")]
    first = site.put_through(scan)
    assert by_uid(first) == by_uid(site.command(scan))
    assert len(first) == 6
    second = site.put_through(images(range(3), PatientName="Corrected"))
    simulated = [each for each in second if each.SeriesDescription.startswith("V2 SIMULATED")]
    assert {*map(source_of, second)} == uids(scan[:3]) | uids(simulated)
    assert site.put_through(first + second) == []


def test_our_own_results_and_other_objects_are_answered_and_dropped(site):
    results = site.put_through(images(range(2)))
    stripped = changed(copy.deepcopy(results[0]), ContributingEquipmentSequence=None)
    others = [
        *results,
        changed(copy.deepcopy(stripped), SeriesDescription="renamed"),
        changed(copy.deepcopy(stripped), SeriesInstanceUID="1.2.3"),
        changed(copy.deepcopy(results[1]), SeriesInstanceUID="1.2.4", SeriesDescription=None),
        image(0, "MR", SOPClassUID=uid.MRImageStorage, Modality="MR"),
        image(0, "SR", SOPClassUID=uid.XRayRadiationDoseSRStorage, PixelData=None),
        image(0, "Private", SOPClassUID="1.3.12.2.1107.5.9.1"),
        image(0, "Scout", ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"]),
    ]
    assert site.start(wait=3600).send(others) == [0] * len(others)
    assert site.is_empty()
    for told in ("5 dropped: our own result", "not CT (MR Image)", "1 dropped: localizer"):
        site.logs(told)


@pytest.mark.parametrize("stamps", [False, True])
def test_a_pacs_that_answers_each_delivery_with_the_series_cannot_make_a_loop(site, stamps):
    site.start(wait=0)
    for turn in range(5):
        site.settle()
        assert site.send([image(0, ImageComments=f"exported {turn * stamps}")]) == [0]
    site.logs("keeps coming back")
    assert len(site.archive.received) == 4
    site.start(wait=0).settle()
    assert len(site.archive.received) == 5


def test_a_simulated_series_is_denoised(site, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(site, "pipeline", site.folder / "simulate.yaml")
        site.pipeline.write_text("steps:\n  - simulate: {dose: 0.5}\n")
        simulated = site.command(images(range(2)))
    assert by_uid(site.put_through(simulated)) == by_uid(site.command(simulated))


def test_a_receiver_of_implicit_vr_alone_gets_the_same_bytes_of_text(site):
    site.archive.stop()
    site.archive.start([build_context(uid.CTImageStorage, uid.ImplicitVRLittleEndian)])
    name = "Müller".encode("latin-1")
    scan = [image(0, SpecificCharacterSet="ISO_IR 192", PatientName=name)]
    scan[0].OtherPatientIDsSequence = item(PatientID=name)
    (result,) = site.put_through(scan)
    assert result.file_meta.TransferSyntaxUID == uid.ImplicitVRLittleEndian
    assert result.get_item("PatientName").value == name
    assert result.OtherPatientIDsSequence[0].get_item("PatientID").value == name
    assert by_uid([result]) == by_uid(site.command(scan))
