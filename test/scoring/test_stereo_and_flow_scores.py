import json
import math

import numpy as np
import pytest
from log_fixtures import reeds
from map_scenes import expected, flat, image, maps, output, play
from scoring_fixtures import SIZE, START_NS, evaluate, frame_step, instance, make, stamps

from reeds_ros.errors import DataError
from reeds_ros.log.messages import header_message
from reeds_ros.scoring.files import score_files
from reeds_ros.truth import Truth

STEREO, FLOW = "stereo_disparity", "optical_flow"


def metrics_of(folder, truth, *plays):
    return [row["metrics"] for row in evaluate(folder, Truth(maps=truth), *plays)]


def test_the_reference_figures_of_stereo(data, capsys):
    folder, cases = data / "stereo_motorcycle", expected(data, "stereo_motorcycle")
    files = "--truth", folder / "disp.npz", "--estimate", folder / "computed_sgbm_disp.png"
    code, out, _ = reeds(capsys, "score", STEREO, *files, "--json")
    metrics = json.loads(out)["metrics"]
    assert code == 0
    counted = cases["missing predictions count as disparity 0"]
    left_out = cases["missing predictions excluded"]
    assert counted.pop("pixels") * metrics["density"] == pytest.approx(left_out.pop("pixels"))
    assert {key: metrics[key] for key in counted} == pytest.approx(counted, rel=1e-6)
    found = {key: metrics[key.replace("_", "_answered_")] for key in left_out}
    assert found == pytest.approx(left_out, rel=1e-6)


def test_the_reference_figures_of_flow(data, tmp_path):
    folder, zero = data / "flow_rubberwhale", tmp_path / "zero.npy"
    np.save(zero, np.zeros((388, 584, 2)))
    for name, figures in expected(data, "flow_rubberwhale").items():
        estimate = zero if name == "zero flow" else folder / name
        metrics = score_files(FLOW, folder / "flow10.flo", estimate)["metrics"]
        del figures["pixels"]
        assert {key: metrics[key] for key in figures} == pytest.approx(figures, rel=1e-6)


def test_a_hole_is_an_outlier_even_where_zero_would_pass(tmp_path):
    zero, holes, silent = metrics_of(
        tmp_path,
        [maps("disparity", [flat(0.5)])],
        play("zero", STEREO, [flat(0)]),
        play("holes", STEREO, [flat(-1)]),
        play("silent", STEREO, [None]),
    )
    assert (zero["d1_percent"], zero["density"]) == (0, 1)
    assert holes == silent
    assert (silent["d1_percent"], silent["bad1_percent"], silent["density"]) == (100, 100, 0)
    assert silent["d1_answered_percent"] is silent["epe_answered_px"] is None


def test_outliers_are_pooled_over_pixels_and_epe_over_frames(tmp_path):
    sparse = flat(np.nan)
    sparse[:30] = 100
    truth = [maps("disparity", [flat(100), sparse])]
    (metrics,) = metrics_of(tmp_path, truth, play("a", STEREO, [flat(104), flat(110)]))
    assert (metrics["d1_percent"], metrics["bad2_percent"], metrics["epe_px"]) == (20, 100, 7)


def test_a_disparity_image_marks_its_own_holes(tmp_path):
    values = flat(20)
    values[:30] = 7

    def answering(name, least_px):
        window = make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
        fields = header_message(0, ""), image(START_NS, values), 1.0, 1.0, window, least_px, 64, 0
        message = output(make("stereo_msgs/DisparityImage", *fields))
        return instance(name, STEREO), [frame_step(START_NS, message)]

    truth = Truth(maps=[maps("disparity", [flat(20)])])
    good, bad = evaluate(tmp_path, truth, answering("good", 8), answering("bad", math.nan))
    assert (good["metrics"]["density"], good["metrics"]["epe_answered_px"]) == (0.75, 0)
    assert "min_disparity is NaN" in bad["reason"]


def test_no_flow_is_worse_than_a_hole(tmp_path):
    wrong, wild, holes, silent = metrics_of(
        tmp_path,
        [maps("flow", [flat(0.1, 2)], first=1)],
        play("wrong", FLOW, [None, flat(0.1, 2) + np.float32([30, 40])]),
        play("wild", FLOW, [None, flat(1e6, 2)]),
        play("holes", FLOW, [None, flat(np.inf, 2)]),
        play("silent", FLOW, [None, None]),
    )
    assert wrong["epe_px"] == pytest.approx(50)
    assert wild["epe_px"] == silent["epe_px"] == math.hypot(*SIZE)
    assert holes == silent
    assert (silent["fl_percent"], silent["density"], silent["epe_answered_px"]) == (100, 0, None)


def test_objects_are_told_apart_by_the_mask_of_the_earlier_frame(tmp_path):
    mask, true_px = np.zeros(SIZE[::-1], np.uint16), flat(0, 2)
    mask[:30], true_px[:30] = 3, (8, 0)
    truth = [maps("flow", [true_px], first=1), maps("instances", [mask, mask[::-1]])]
    (metrics,) = metrics_of(tmp_path, truth, play("a", FLOW, [None, flat(0, 2)]))
    assert [metrics[f"epe_{part}px"] for part in ("", "objects_", "background_")] == [2, 8, 0]


def test_a_rate_that_skips_the_true_flow_s_start_is_not_scored(tmp_path):
    truth = Truth(maps=[maps("flow", [flat(1, 2)] * 4, first=1)])
    slow = play("a", FLOW, [flat(1, 2)] * 3, stamps_ns=stamps(5)[::2], preset="source@5")
    (row,) = evaluate(tmp_path, truth, slow)
    assert row["metrics"]["epe_px"] is None
    assert "choose the rate that the truth was made for" in row["unscored"]["epe_px"]


@pytest.mark.parametrize(
    ("task", "kind", "channels"), [(STEREO, "disparity", ()), (FLOW, "flow", (2,))]
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_any_bits_give_finite_figures(tmp_path, task, kind, channels):
    noise = np.random.default_rng(0).integers(0, 1 << 32, (2, *SIZE[::-1], *channels), np.uint32)
    truth = [maps(kind, [flat(9, *channels)], first=1)]
    (metrics,) = metrics_of(tmp_path, truth, play("a", task, noise.view("f4")))
    assert metrics["epe_px"] > 5
    assert all(math.isfinite(each) for each in metrics.values() if each is not None)


def test_files_that_do_not_go_together(tmp_path):
    for name, shape in (("a/1.npy", (4, 6)), ("b/1.npy", (4, 5)), ("c/2.npy", (4, 6))):
        (tmp_path / name).parent.mkdir()
        np.save(tmp_path / name, np.ones(shape))
    for estimate, message in (
        ("b", r"b/1.npy: it is 5x4, but .*a/1.npy is 6x4"),
        ("c", "no map in it is named as a true one is, such as 1.npy"),
        ("c/2.npy", "both be files, or both folders"),
        ("d", "no such file or folder"),
    ):
        with pytest.raises(DataError, match=message):
            score_files(STEREO, tmp_path / "a", tmp_path / estimate)
