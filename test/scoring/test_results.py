import json
import math
from dataclasses import replace

import psutil
import pyarrow.parquet as pq
import pytest
from markdown_it import MarkdownIt
from scoring_fixtures import (
    BOAT_FROM_CAMERA,
    box_steps,
    box_truth,
    evaluate,
    frame_step,
    instance,
    make_run,
    pose_steps,
    pose_truth,
    score_run,
    stamps,
    voyage,
)

from reeds_ros.errors import DataError
from reeds_ros.scoring import parquet_files
from reeds_ros.scoring.results import write_results
from reeds_ros.scoring.system import system
from reeds_ros.scoring.tables import ranking_tables
from reeds_ros.tasks import Instance, Outcome, Status
from reeds_ros.truth import Truth

BOX = (10, 10, 20, 20)
ODD_ID = "../a|b <i>*c*</i> [d](e) _f_ `g`"


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """Two runs of 10 and 30 frames, which number their classes differently."""
    folder, runs = tmp_path_factory.mktemp("results"), []
    for number, (frames, run_id) in enumerate([(10, "short"), (30, ODD_ID)]):
        boxes = box_truth({n: [(number, BOX)] for n in range(frames)}, {number: "boat"}).boxes_2d
        truth = Truth(pose_truth(voyage(frames)).poses, boxes)
        runs.append(make_run(folder / str(number), truth, run_id=run_id, simulated=bool(number)))
        path = voyage(frames) @ BOAT_FROM_CAMERA
        path[::2, 2, 3] += 1 + number
        first_only = box_steps([None if number else [("boat", BOX)]] * frames)
        unstarted = (Instance("flaky", None, None), [], Outcome(Status.CRASHED, "no\nweights"))
        timed = [frame_step(stamp_ns, ms=[200, 40][number]) for stamp_ns in stamps(frames)]
        plays = [
            (instance("first_only", "detection_2d"), first_only),
            (instance("timed", "detection_2d"), timed, Outcome(peak_memory_mb=90 - number)),
            unstarted if number else (instance("flaky", "detection_2d"), first_only),
            (instance("bumpy", "odometry"), pose_steps(path)),
            (instance("choosy", "odometry"), pose_steps(path if number else [*path[1:], None])),
        ]
        facts = {"frames_decoded": frames, "presets_left_out": {"1280x720@10": "too small"}}
        score_run(folder / "out", runs[-1], plays, 9 + number, **facts)
    result = write_results(folder / "out", runs)
    assert result == json.loads((folder / "out/result.json").read_text())
    for run in runs:
        run.close()
    return folder / "out"


@pytest.fixture(scope="module")
def result(out):
    return json.loads((out / "result.json").read_text())


@pytest.fixture(scope="module")
def summary(result):
    assert len(result["summary"]) == 5
    return {row["algorithm"]: row for row in result["summary"]}


def test_the_folder_holds_the_files_and_no_work(out, result):
    assert {path.name for path in out.iterdir()} == {
        "result.json",
        "summary.md",
        "report.html",
        "per_sample_metrics.parquet",
        "cells.parquet",
        "outputs",
    }
    assert [(run["id"], run["frames_decoded"]) for run in result["runs"]] == [
        ("short", 10),
        (ODD_ID, 30),
    ]
    assert all(run[key] for run in result["runs"] for key in ("revision", "calibration", "truth"))


def test_boxes_pool_over_frames_and_by_class_name(summary):
    row = summary["first_only"]
    assert (row["frames_scored"], row["frames_answered"], row["runs"]) == (
        40,
        10,
        ["short", ODD_ID],
    )
    assert row["metrics"]["recall"] == 0.25
    assert row["metrics"]["ap"] == pytest.approx(26 / 101)


def test_paths_are_aligned_alone_and_pool_over_poses(result, summary):
    short, long = (
        r["metrics"]["ate_rmse_m"] for r in result["results"] if r["algorithm"] == "bumpy"
    )
    pooled = math.sqrt((10 * short**2 + 30 * long**2) / 40)
    assert summary["bumpy"]["metrics"]["ate_rmse_m"] == pytest.approx(pooled)


def test_cost_pools_over_frames(summary):
    cost = summary["timed"]["cost"]
    assert [cost[key] for key in ("mean_ms", "over_budget", "peak_memory_mb")] == [80, 0.25, 90]


def test_failing_or_skipping_in_one_run_counts_against_the_whole(summary):
    flaky, choosy = summary["flaky"], summary["choosy"]
    assert (flaky["status"], flaky["rank"], flaky["metrics"]["ap"]) == ("crashed", 3, None)
    assert flaky["reason"] == f"in run {ODD_ID}: no\nweights"
    assert (choosy["frames_answered"], choosy["partial"], choosy["rank"]) == (39, True, 2)


def test_the_parquet_files_agree_with_the_json(out, result):
    cells = pq.read_table(out / "cells.parquet").to_pylist()
    samples = pq.read_table(out / "per_sample_metrics.parquet").to_pylist()
    for row, cell in zip(result["results"], cells, strict=True):
        assert (cell["status"], cell["mean_ms"]) == (row["status"], row["cost"]["mean_ms"])
        assert {key: cell[f"metric:{key}"] for key in row["metrics"]} == row["metrics"]
        own = [s for s in samples if (s["algorithm"], s["run"]) == (row["algorithm"], row["run"])]
        assert [s["stamp_ns"] for s in own] == stamps(row["frames_offered"]).tolist()
        assert sum(s["answered"] for s in own) == row["frames_answered"]
        if row["algorithm"] == "bumpy":
            squares = [s["ate_m"] ** 2 for s in own]
            assert sum(squares) / len(own) == pytest.approx(row["metrics"]["ate_rmse_m"] ** 2)
            assert (own[0]["rpe_m"], own[0]["missed"]) == (None, None)
        if row["algorithm"] == "timed":
            assert {(s["missed"], s["latency_ms"]) for s in own} == {(1, row["cost"]["mean_ms"])}


def test_a_long_runs_frames_are_written_in_slices_to_the_same_table(tmp_path, monkeypatch):
    def table(name):
        plays = [(instance(each, "odometry"), pose_steps(voyage(10))) for each in "ab"]
        evaluate(tmp_path / name, pose_truth(voyage(10)), *plays)
        return pq.ParquetFile(tmp_path / name / "out/per_sample_metrics.parquet")

    whole = table("whole")
    monkeypatch.setattr(parquet_files, "_ROWS_AT_ONCE", 4)
    sliced = table("sliced")
    assert (whole.num_row_groups, sliced.num_row_groups) == (1, 5)
    assert sliced.read().drop_columns("run") == whole.read().drop_columns("run")


def test_the_tables_are_in_order_of_rank(result):
    (title, header, rows), _ = ranking_tables(result)
    assert (title, header[:4]) == ("detection_2d", ["Preset", "Rank", "Algorithm", "AP"])
    assert [row[1:4] for row in rows] == [
        ["1", "first_only", "0.257"],
        ["2", "timed", "0.000"],
        ["3", "flaky", "-"],
    ]


def test_users_text_stays_text_in_the_markdown(out):
    html = MarkdownIt().enable("table").render((out / "summary.md").read_text())
    as_text = ODD_ID.replace("<", "&lt;").replace(">", "&gt;")
    assert f"<td>in run {as_text}: no weights</td>" in html
    assert "<strong>Simulated data</strong>" in html
    assert "<td>too small</td>" in html


def test_results_are_not_written_over_others_or_for_an_unfinished_run(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/summary.md").write_text("mine")
    with pytest.raises(DataError, match=r"summary.md: it exists"):
        evaluate(tmp_path, None, (instance("a", "odometry"), []))
    assert (tmp_path / "out/summary.md").read_text() == "mine"
    assert not (tmp_path / "out/result.json").exists()
    with make_run(tmp_path / "other") as run, pytest.raises(DataError, match="0 of the 1 runs"):
        write_results(tmp_path, [run])


def test_a_parameter_that_json_cannot_hold_is_written_as_text(tmp_path):
    own = replace(instance("a", "odometry"), parameters={"reach_m": math.inf, "levels": [1, 2]})
    (row,) = evaluate(tmp_path, None, (own, []))
    assert row["parameters"] == {"reach_m": "Infinity", "levels": [1, 2]}


def test_the_system_names_a_gpu_if_the_drivers_tool_does(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert (system()["gpu"], system()["gpus"]) == (None, 0)
    tool = tmp_path / "nvidia-smi"
    tool.write_text("#!/bin/sh\necho 'Made-up GPU, 1024'\necho 'Made-up GPU, 1024'\n")
    tool.chmod(0o755)
    found = system()
    assert (found["gpu"], found["gpus"], found["gpu_memory_mb"]) == ("Made-up GPU", 2, 1074)
    assert found["memory_mb"] == round(psutil.virtual_memory().total / 1e6)
