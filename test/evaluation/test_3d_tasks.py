"""The 3D tasks through the real nodes, at presets that are scaled and cropped."""

import math
from pathlib import Path

import pytest
from harbour_3d import harbour_run
from small_runs import Evaluation

from reeds_ros.tasks import TASKS

RIGHT, WORSE, SILENT = "40x60@10", "32x48@10", "24x36@10"
PROBES = ("Detector", "Tracker", "RadarTracker", "Flow", "Mapper", "Forecaster")


@pytest.fixture(scope="module")
def evaluation(tmp_path_factory):
    folder = tmp_path_factory.mktemp("harbour")
    return Evaluation(
        harbour_run(folder / "run"),
        folder / "out",
        {name: name for name in PROBES},
        Path(__file__).parents[1] / "harbour_3d_probes.py",
        presets=[RIGHT, WORSE, SILENT],
    )


@pytest.mark.parametrize(
    ("name", "perfect"),
    [
        ("Detector", {"ap": 1, "f1": 1, "ap_far": 1, "scale_error": 0, "heading_error_rad": 0}),
        ("Tracker", {"hota": 1, "mota": 1, "idf1": 1, "gospa_m": 0}),
        ("Flow", {"epe_m": 0, "three_way_epe_m": 0, "moving_accuracy_strict": 1}),
        ("Mapper", {"fscore": 1, "chamfer_m": 0}),
        ("Forecaster", {"ade_m": 0, "fde_m": 0, "miss_rate": 0}),
    ],
)
def test_truth_is_perfect_a_worse_answer_worse_and_silence_worst(evaluation, name, perfect):
    right, worse, silent = rows = [evaluation.row(name, each) for each in (RIGHT, WORSE, SILENT)]
    assert [row["status"] for row in rows] == ["ok"] * 3, evaluation.log(name)
    assert {key: right["metrics"][key] for key in perfect} == pytest.approx(perfect, abs=1e-4)
    assert not right["partial"]
    task = TASKS[right["task"]]
    if task.higher_is_better:
        assert 0.1 < worse["metrics"][task.main_metric] < 0.9
        assert silent["metrics"][task.main_metric] == 0
    else:
        off_m = {"Flow": 0.2 * math.sqrt(3), "Forecaster": 5}[name]
        assert worse["metrics"][task.main_metric] == pytest.approx(off_m, abs=1e-4)
        assert silent["metrics"][task.main_metric] is None
        assert silent["unscored"][task.main_metric]


@pytest.mark.parametrize("name", ["Detector", "Tracker", "Flow", "Mapper"])
def test_a_score_has_an_interval_and_is_told_apart_by_difficulty(evaluation, name):
    right, worse = (evaluation.row(name, each) for each in (RIGHT, WORSE))
    key = TASKS[right["task"]].main_metric
    low, high = worse["accuracy"]["interval"]
    assert low - 1e-9 <= worse["metrics"][key] <= high + 1e-9
    levels = [right["accuracy"][level] for level in ("easy", "medium", "hard")]
    assert levels == pytest.approx([right["metrics"][key]] * 3, abs=1e-4)


def test_a_camera_is_held_to_its_crop_and_a_radar_to_all_round(evaluation):
    assert evaluation.row("Tracker", RIGHT)["metrics"]["true_positives"] == 2 * 31
    radar = evaluation.row("RadarTracker", None)["metrics"]
    assert (radar["true_positives"], radar["hota"]) == (4 * 5, pytest.approx(1))


def test_the_report_draws_each_task(evaluation):
    page = (evaluation.out / "report.html").read_text()
    for caption in ("middle frame", "longest tracks", "first flow", "The surface", "A few pasts"):
        assert caption in page
