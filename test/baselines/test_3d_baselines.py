"""The 3D baselines through the real nodes, each beside a trivial answer."""

import json
from pathlib import Path

import numpy as np
import pytest

from reeds_ros.datasets.av2 import import_av2
from reeds_ros.evaluation import evaluate

TRIVIAL = {
    "lidar_clusters": "FixedBoxes",
    "kalman_tracker_3d": "FixedTracks",
    "constant_velocity": "StandingStill",
    "ego_flow": "ZeroFlow",
    "cloud_accumulator": "UnmovedSweeps",
}


def metrics_of(run, out, baselines, trivial=(), end_s=None):
    file = Path(__file__).parents[1] / "trivial_3d.py"
    specs = {name: name for name in baselines} | {name: f"{file}:{name}" for name in trivial}
    rows = evaluate(run, specs, out=out, end_s=end_s)["results"]
    assert [(row["reason"], row["partial"]) for row in rows] == [(None, False)] * len(specs)
    return {row["algorithm"]: row["metrics"] for row in rows}


@pytest.fixture(scope="module")
def simulated(small_voyage, tmp_path_factory):
    out = tmp_path_factory.mktemp("baselines") / "out"
    return metrics_of(small_voyage, out, TRIVIAL, TRIVIAL.values(), end_s=1.05)  # past one forecast


@pytest.mark.parametrize(
    ("name", "key"),
    [("lidar_clusters", "ap"), ("kalman_tracker_3d", "hota"), ("cloud_accumulator", "fscore")],
)
def test_a_baseline_scores_more_than_a_trivial_answer_on_simulated_water(simulated, name, key):
    assert simulated[name][key] > simulated[TRIVIAL[name]][key] + 0.1


@pytest.mark.parametrize(("name", "key"), [("constant_velocity", "ade_m"), ("ego_flow", "epe_m")])
def test_a_baseline_errs_less_than_a_trivial_answer_on_simulated_water(simulated, name, key):
    assert simulated[name][key] < simulated[TRIVIAL[name]][key] / 2


def test_ego_flow_beats_no_motion_on_real_sweeps(data, tmp_path):
    import_av2(data / "lidar_av2", tmp_path / "run")
    found = metrics_of(tmp_path / "run", tmp_path / "out", ["ego_flow"])["ego_flow"]
    still = json.loads((data / "lidar_av2/expected.json").read_text())["cases"][0]["figures"]
    assert found["epe_m"] < still["all"]["epe_m"] / 2


def test_constant_velocity_beats_standing_still_on_real_tracks(data, tmp_path):
    import_av2(data / "prediction_av2", tmp_path / "run")
    found = metrics_of(tmp_path / "run", tmp_path / "out", ["constant_velocity"])
    tracks = json.loads((data / "prediction_av2/expected.json").read_text())["cases"][0]["figures"]
    still_m = np.mean([each["ade_per_mode"][1] for each in tracks.values()])
    assert found["constant_velocity"]["ade_m"] < still_m
