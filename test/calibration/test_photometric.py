"""`reeds calibrate photometric`, on simulated sweeps."""

import json

import numpy as np
import pytest
from log_fixtures import reeds

from reeds_ros.calibration.frame_samples import FrameSamples
from reeds_ros.calibration.response import read_response
from reeds_ros.codec import FrameFormat
from reeds_ros.errors import DataError
from reeds_ros.log import open_run
from reeds_ros.log.run_files import calibration_text
from reeds_ros.simulation.lens_session import Conduct, write_lens_session

SIZE, TOPIC = (480, 330), "/camera/image"


def sweep(path, layout="mono", frames=28, **conduct):
    conduct = Conduct(board_frames=0, sweep_frames=frames, **conduct)
    return write_lens_session(path, 1, FrameFormat(*SIZE, 10, layout), conduct)


def vignette_error(run, hidden):
    true = hidden.optics[TOPIC].vignette
    places_px = np.dstack(np.meshgrid(*map(np.arange, SIZE)))
    found = open_run(run).calibration.vignettes[TOPIC].shares(places_px, SIZE)
    return np.abs(found / true * true[SIZE[1] // 2, SIZE[0] // 2] - 1).max()


def test_a_sweep_in_uneven_light_gives_vignette_and_gains_which_a_copy_keeps(tmp_path, capsys):
    hidden = sweep(run := tmp_path / "run")
    assert "vignettes" not in calibration_text(open_run(run).calibration)
    code, out, error = reeds(capsys, "calibrate", "photometric", run, "--json")
    assert code == 0, error
    assert vignette_error(run, hidden) < 0.01
    estimates = json.loads(out)["sensors"][TOPIC]["estimates"]
    gains = [estimates[f"gain_at_500us_{db}db_ratio"]["value"] for db in (0, 9)]
    assert gains == pytest.approx(hidden.gains[1:], abs=0.005)
    assert np.abs(hidden.gains[1:] - 1).min() > 0.01

    assert reeds(capsys, "transcode", run, tmp_path / "copy", "--codec", "bitplane")[0] == 0
    assert open_run(tmp_path / "copy").calibration.vignettes == open_run(run).calibration.vignettes


def test_a_wrong_response_is_noticed_and_the_right_one_is_read_from_a_file(tmp_path, capsys):
    hidden = sweep(run := tmp_path / "run", "bggr", gamma=2.2)
    code, _, error = reeds(capsys, "calibrate", "photometric", run)
    assert (code, "response curve is wrong" in error) == (1, True)
    np.savetxt(curve := tmp_path / "curve.txt", 255 * np.linspace(0, 1, 256) ** 2.2)
    code, _, error = reeds(capsys, "calibrate", "photometric", run, "--response", curve)
    assert code == 0, error
    assert vignette_error(run, hidden) < 0.01


@pytest.mark.parametrize(("frames", "cause"), [(12, "is good to only"), (4, "only 4 frames")])
def test_a_camera_that_does_not_turn_leaves_the_calibration_as_it_was(
    tmp_path, capsys, frames, cause
):
    sweep(run := tmp_path / "run", frames=frames, turn=0)
    code, _, error = reeds(capsys, "calibrate", "photometric", run)
    assert (code, cause in error, "turn the camera" in error) == (1, True, True)
    assert not open_run(run).calibration.vignettes


def test_a_span_may_end_past_the_run_but_not_begin_there(tmp_path, capsys):
    sweep(run := tmp_path / "run", frames=4)
    code, _, error = reeds(capsys, "calibrate", "photometric", run, "--start", 1e300)
    assert (code, "the run lasts 3.0 s" in error) == (2, True)
    assert len(FrameSamples(open_run(run), TOPIC, (1, 1e300))) == 3


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("0 1\n3 2", "line 2: 2 is less than 3"),
        ("0, nan", "'nan' is not a"),
        ("", "should list"),
        ("0\n#DIV/0!\n1", "line 2: '#DIV/0!' is not"),
        ("0\n0,5\n1", "line 2: it has a decimal comma"),
    ],
)
def test_a_faulty_response_file_is_refused_with_the_place(tmp_path, text, fault):
    (path := tmp_path / "curve.txt").write_text(text)
    with pytest.raises(DataError, match=fault):
        read_response(str(path))
