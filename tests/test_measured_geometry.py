"""Geometries that scanners really have, the axis, and the check of fit."""

import json

import numpy as np
import pytest
import yaml
from discs import HALF_TURN, KEYS, discs_hu, scan
from hypothesis import given, settings
from hypothesis import strategies as st
from scans import rms

from ctqfm import Geometry, InputError, Method, Projector, reconstruct_ct
from ctqfm.posterior.survey import survey

FAN = {"beam": "fan", "column_mm": 8}
CLOCKWISE = np.arange(90) * -4.0
SHUFFLED = np.random.default_rng(0).permutation(np.r_[0:60:1.5, 60:180:3])


@pytest.fixture
def reconstructed(ctqfm, tmp_path):
    def run(sinogram, *options, **keys):
        np.save(tmp_path / "s.npy", sinogram)
        (tmp_path / "s.yaml").write_text(yaml.safe_dump(KEYS | keys))
        output = tmp_path / "s_reconstructed.npy"
        output.unlink(missing_ok=True)
        result = ctqfm("reconstruct", "ct", tmp_path / "s.npy", *options)
        return result if result.status else np.load(output)

    return run


@pytest.mark.parametrize("method", ["fbp", "beta-flow"])
@pytest.mark.parametrize(
    ("sinogram", "keys"),
    [
        (scan(shift=3), {}),
        (scan(shift=-6.4), {"axis_column": 33.1}),
        (scan(SHUFFLED), {"angles_degrees": SHUFFLED.tolist()}),
        (scan(CLOCKWISE, fan="flat"), FAN | {"arc_degrees": -360}),
        (scan(CLOCKWISE, fan="flat", shift=2), FAN | {"angles_degrees": CLOCKWISE.tolist()}),
        (scan(-CLOCKWISE, fan="curved")[:, ::-1], FAN | {"curved": True, "reversed_columns": True}),
        (scan(np.arange(120) * 3, columns=44, shift=-14), {"arc_degrees": 360}),
        (np.exp(-scan()), {}),
        (scan() + 0.1, {}),
        (scan().T, {"view_axis": 1}),
    ],
    ids=[
        "found",
        "stated",
        "uneven",
        "negative",
        "clockwise",
        "curved",
        "half-field",
        "I/I0",
        "drift",
        "transposed",
    ],
)
def test_it_is_as_good_as_the_plainest_scan(reconstructed, method, sinogram, keys):
    plain = rms(reconstructed(scan(), "--method", method) - discs_hu())
    assert plain < 50
    assert rms(reconstructed(sinogram, "--method", method, **keys) - discs_hu()) < 1.5 * plain


def test_neither_pitch_nor_density_changes_the_result(reconstructed):
    plain = reconstructed(scan()) + 1000
    small = reconstructed(scan(), column_mm=5e-4, pixel_mm=5e-4) + 1000
    assert rms(small / 1e4 - plain) < 2
    assert rms((reconstructed(scan() / 64) + 1000) * 64 - plain) < 2


@pytest.mark.parametrize("method", ["fbp", "tv", "beta-flow"])
@pytest.mark.parametrize("columns", [40, 80], ids=["the detector", "only the image"])
def test_water_is_water_in_an_object_that_is_wider_than(reconstructed, method, columns):
    image = reconstructed(scan(columns=columns), "--method", method, image_size=40)
    assert abs(image[discs_hu(40) == 0].mean()) < 30


def test_a_close_up_lies_where_it_should(reconstructed):
    close = reconstructed(scan(), image_size=[40, 60], pixel_mm=2.5)
    assert rms(close.reshape(20, 2, 30, 2).mean((1, 3)) - discs_hu()[22:42, 17:47]) < 50


@pytest.mark.parametrize(
    ("sinogram", "keys", "cause"),
    [
        (scan(), {"angles_degrees": np.radians(HALF_TURN).tolist()}, "radians"),
        (scan(CLOCKWISE, fan="flat"), FAN, "the other way"),
        (scan(2 * HALF_TURN), {}, "about 360°"),
        (scan(shift=3), {"axis_column": 39.5}, "on column 42."),
        (scan(-CLOCKWISE, fan="flat"), {"arc_degrees": 360}, "fan"),
        (np.exp(-scan()), {"values": "line integrals"}, "I / I0"),
        (scan().T, {}, "transposed"),
    ],
)
def test_data_that_contradicts_its_geometry_is_refused(reconstructed, sinogram, keys, cause):
    assert reconstructed(sinogram, **keys).refused(1, cause, "--ignore-fit")


def test_the_fit_is_printed_and_recorded_and_can_be_overridden(ctqfm, tmp_path):
    (tmp_path / "in").mkdir()
    np.save(tmp_path / "in/s.npy", scan(CLOCKWISE, fan="flat"))
    (tmp_path / "in/s.yaml").write_text(yaml.safe_dump(KEYS | FAN))
    for _ in range(2):
        result = ctqfm("reconstruct", "ct", tmp_path / "in", "--method", "fbp", "--ignore-fit")
        assert result.status == 0
        assert "of 90 views, held back" in result.err
        assert "does not fit: the scan looks to turn the other way" in result.err
    lines = (tmp_path / "in_reconstructed/.ctqfm-record.jsonl").read_text().splitlines()
    (fit,) = (entry["fit"] for entry in map(json.loads, lines) if "fit" in entry)
    assert fit["misfit"] > 10 * fit["noise"] > 0


def test_the_function_checks_too():
    projector = Projector(Geometry(views=90, columns=80, column_mm=8), (64, 64), 5)
    wrong, fbp = scan(CLOCKWISE, fan="flat"), Method("fbp")
    with pytest.raises(InputError, match="the other way"):
        reconstruct_ct(wrong, projector, fbp)
    right = reconstruct_ct(scan(-CLOCKWISE, fan="flat"), projector, fbp).fit
    assert reconstruct_ct(wrong, projector, fbp, ignore_fit=True).fit.misfit > 4 * right.misfit


@settings(max_examples=15)
@given(st.floats(-9, 9), st.integers(12, 70), st.sampled_from([None, "flat"]), st.floats(0, 360))
def test_the_axis_is_found_and_a_true_geometry_is_never_refused(shift, views, fan, start):
    degrees = start + np.arange(views) * (360 if fan else 180) / views
    keys = FAN if fan else {"beam": "parallel", "column_mm": 5}
    found = survey(
        scan(degrees, 90, shift, fan), Geometry(columns=90, angles_degrees=degrees, **keys)
    )
    assert found.geometry.axis == pytest.approx(44.5 + shift, abs=0.2)
    assert found.fit.problem is None


@pytest.mark.parametrize("degrees", [[0], [0, 90], [0, 45, 90, 135], range(30), range(0, 100, 4)])
def test_few_views_and_short_arcs_keep_their_axis(degrees):
    geometry = Geometry(beam="parallel", columns=80, column_mm=5, angles_degrees=degrees)
    found = survey(scan(degrees), geometry)
    assert (found.geometry, found.fit.problem) == (geometry, None)
