import json
from dataclasses import replace

import pyarrow.parquet as pq
import pytest
from scoring_fixtures import (
    box_steps,
    box_truth,
    boxes_output,
    evaluate,
    frame_step,
    instance,
    make_run,
    pose_output,
    pose_steps,
    pose_truth,
    score_run,
    stamps,
    voyage,
)

from reeds_ros.cli.result_tables import print_result
from reeds_ros.log import open_run
from reeds_ros.scoring.results import write_results
from reeds_ros.tasks import Step, StepKind

BOXES = [(1, (10, 10, 40, 30))]
TRUTH = box_truth(dict.fromkeys(range(4), BOXES))
STAMPS_NS = stamps(4).tolist()


def paced(name, task="detection_2d"):
    return replace(instance(name, task), pacing="paced")


def missed(stamp_ns):
    return Step(StepKind.MISSED, int(stamp_ns), "camera", int(stamp_ns), 0, 0)


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    """Frames 2 and 1 are reported missed out of turn, and the last step answers them too."""
    first, one, two, last = STAMPS_NS
    answers = [boxes_output(each, BOXES) for each in (last, one, two)]
    steps = [
        missed(two),
        frame_step(first, boxes_output(0, BOXES), ms=2),
        frame_step(last, *answers, ms=4),
        missed(one),
    ]
    silent = replace(paced("silent"), transport="copy"), box_steps([BOXES, None, None, BOXES])
    folder = tmp_path_factory.mktemp("missed")
    counts = {"expected": 4, "received": 2, "dropped": 1, "repeated": 0, "foreign": 0}
    playback = {"ended": "silence", "streams": {"/camera": counts}}
    plays = [(paced("misses"), steps), silent]
    with make_run(folder / "run", TRUTH) as run:
        score_run(out := folder / "out", run, plays, frames_unpaired=0, playback=playback)
        return out, write_results(out, [run])["results"]


def test_a_missed_frame_is_offered_unanswered_and_free(scored):
    out, (row, silent) = scored
    assert (row["frames_offered"], row["frames_missed"], row["frames_answered"]) == (4, 2, 2)
    assert row["metrics"] == silent["metrics"]
    assert row["metrics"]["ap"] == pytest.approx(51 / 101)
    assert row["cost"]["mean_ms"] == 3
    frames = pq.read_table(out / "per_sample_metrics.parquet").slice(0, 4).to_pydict()
    assert (frames["stamp_ns"], frames["latency_ms"]) == (STAMPS_NS, [2, None, None, 4])
    assert frames["given"] == frames["answered"] == [True, False, False, True]
    assert pq.read_table(out / "cells.parquet")["frames_missed"].to_pylist() == [2, 0]


def test_missed_frames_are_stored_as_steps_in_order_of_time(scored):
    out, (row, _) = scored
    with open_run(out / row["outputs"]) as bag:
        steps = [bag.deserialize(message) for message in bag.messages(["/step"])]
    stored = [(step.number, step.kind, step.outputs) for step in steps]
    assert stored == [(0, 0, 1), (1, 3, 0), (2, 3, 0), (3, 0, 3)]


def test_every_view_says_paced_and_copied(scored, capsys):
    out, _ = scored
    print_result(json.loads((out / "result.json").read_text()), out)
    summary, report = ((out / name).read_text() for name in ("summary.md", "report.html"))
    for text in (capsys.readouterr().out, summary, report):
        for words in ("Paced, not lock-step:", "Copied transport:", "Missed", "(copy)"):
            assert words in text
        assert "fell silent before the end; on /camera, 1 of 4 messages never came, 1 came" in text
    assert "| 2/4 | 2 | 3.000 | ok |" in summary
    assert "| 2/4 | 0 | 1.000 (copy) | ok |" in summary


def test_odometry_that_misses_its_hard_frames_ranks_last(tmp_path):
    poses = voyage(20)
    wrong = poses.copy()
    wrong[10:, 0, 3] += 1
    some = [
        frame_step(at_ns, pose_output(at_ns, pose, child="base_link")) if n < 10 else missed(at_ns)
        for n, (at_ns, pose) in enumerate(zip(stamps(20), wrong, strict=True))
    ]
    every = pose_steps(wrong, child="base_link")
    plays = (paced("some", "odometry"), some), (paced("every", "odometry"), every)
    misses, whole = evaluate(tmp_path, pose_truth(poses), *plays)
    assert misses["metrics"]["ate_rmse_m"] < whole["metrics"]["ate_rmse_m"]
    assert (misses["partial"], misses["rank"], whole["rank"]) == (True, 2, 1)
