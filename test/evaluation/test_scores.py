"""Scores of real data, through the replay node and the scorer node."""

import json

import pytest
from boats import wait_for
from by_hand import onlooker
from small_runs import Evaluation, camera_run

from reeds_ros.cli import main
from reeds_ros.msg import Score


@pytest.fixture(scope="module")
def swimmers(data, tmp_path_factory):
    source, folder = data / "maritime_seadronessee/swimmers_1080p", tmp_path_factory.mktemp("swim")
    assert main(["import", "coco", str(source), str(folder / "run"), "--rate-hz", "2"]) == 0
    truth = {"truth": str(source / "gt_coco.json")}
    parameters = {
        "truth": truth,
        "supplied": {**truth, "answers": str(source / "detections_coco.json")},
    }
    return folder, parameters


def test_the_supplied_detections_get_their_published_ap_and_the_truth_gets_one(swimmers):
    folder, parameters = swimmers
    probes = dict.fromkeys(parameters, "Reciter")
    scored = Evaluation(folder / "run", folder / "default", probes, parameters=parameters)
    assert scored.row("supplied")["metrics"]["ap"] == pytest.approx(0.63199, abs=5e-6)
    assert {row["preset"]: row["metrics"]["ap"] for row in scored.rows("truth")} == pytest.approx(
        {"source@native": 1.0, "1382x512@native": 1.0, "1280x720@native": 1.0}
    )
    (run,) = scored.result["runs"]
    assert (run["frames_decoded"], len(run["presets_left_out"])) == (60, 10)


def test_the_truth_gets_one_where_crops_cut_through_boxes(swimmers):
    folder, parameters = swimmers
    scored = Evaluation(
        folder / "run",
        folder / "cut",
        {"truth": "Reciter"},
        parameters={"truth": parameters["truth"]},
        presets=["640x200@native", "400x400@native", "1920x610@native"],
    )
    assert [row["metrics"]["ap"] for row in scored.rows("truth")] == pytest.approx([1.0] * 3)


def test_running_scores_are_published_on_a_topic(tmp_path, own_network):
    with onlooker() as ros:
        scores = ros.listen(Score, "/reeds/scores", 1000)
        run = camera_run(tmp_path / "run", 60)
        row = Evaluation(run, tmp_path / "out", {"steady": "Steady"}).row("steady")
        wait_for(lambda: scores and scores[-1].status != "running")
    *running, final = scores
    assert any(each.status == "running" and 0 < each.frames_offered < 60 for each in running)
    assert all("ap" in each.metric_names for each in running)
    assert (final.algorithm, final.status, final.frames_answered) == ("steady", "ok", 60)
    assert final.metric_values[final.metric_names.index("ap")] == row["metrics"]["ap"]


def test_two_runs_are_pooled_in_the_summary(tmp_path):
    runs = [camera_run(tmp_path / name, frames) for name, frames in (("a", 5), ("b", 7))]
    result = Evaluation(runs, tmp_path / "out", {"honest": "Honest"}).result
    assert [row["frames_offered"] for row in result["results"]] == [5, 7]
    assert [row["frames_offered"] for row in result["summary"]] == [12]
    assert result == json.loads((tmp_path / "out/result.json").read_text())
    names = {"report.html", "summary.md", "per_sample_metrics.parquet", "cells.parquet"}
    assert names < {each.name for each in (tmp_path / "out").iterdir()}
