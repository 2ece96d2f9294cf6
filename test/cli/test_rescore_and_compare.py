import json
import shutil
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest
from scoring_fixtures import (
    TOPIC,
    box_steps,
    box_truth,
    boxes_output,
    frame_step,
    instance,
    make_run,
    pose_steps,
    pose_truth,
    score_run,
    stamps,
    voyage,
)

from reeds_ros.cli.dispatch import main
from reeds_ros.log.messages import header_message, message_class, serialize
from reeds_ros.log.run_writer import add_calibration, add_truth
from reeds_ros.scoring.results import write_results
from reeds_ros.tasks import Instance, Outcome, Status
from reeds_ros.truth import MapKind, MapTruth, Question, Truth

BOAT, ELSEWHERE = (10, 10, 40, 30), (90, 60, 40, 30)
FINDER = instance("finder", "detection_2d")


def evaluated(folder, truth, *plays, frames=3):
    with make_run(folder / "run", truth, frames) as run:
        facts = {"frames_unpaired": 0, "presets_left_out": {}, "replay_s": 1.5}
        facts["playback"] = {"ended": "player_left", "streams": {}}
        score_run(folder / "out", run, plays, **facts)
        return write_results(folder / "out", [run])


def reeds(capsys, *words, code=0):
    assert main([*map(str, words)]) == code
    printed = capsys.readouterr()
    return json.loads(printed.out) if "--json" in words else printed.out + printed.err


def boats(*places):
    return box_truth({frame: [(1, box)] for frame, box in enumerate(places)})


def found(*places):
    return box_steps([[("boat", box)] for box in places])


def test_the_same_truth_gives_the_same_results(tmp_path, capsys):
    poses = voyage(12)
    truth = replace(boats(BOAT, BOAT, ELSEWHERE), poses=pose_truth(poses).poses)
    poses[:, 0, 3] += np.sin(np.arange(12))
    before = evaluated(
        tmp_path,
        truth,
        (FINDER, found(BOAT, BOAT, BOAT)),
        (instance("odometer", "odometry"), pose_steps(poses), Outcome(peak_memory_mb=50.0)),
        (Instance("unstarted", None, None), [], Outcome(Status.CRASHED, "no weights")),
    )
    after = reeds(capsys, "rescore", tmp_path / "out", "--json", code=1)
    assert after == before
    assert 0 < after["results"][0]["metrics"]["ap"] < 1
    old, new = (
        pq.read_table(folder / "per_sample_metrics.parquet")
        for folder in (tmp_path / "out", tmp_path / "out/rescored-1")
    )
    assert new.equals(old)


def test_newer_truth_changes_the_score_and_nothing_that_was_stored(tmp_path, capsys):
    before = evaluated(tmp_path, boats(ELSEWHERE, ELSEWHERE), (FINDER, found(BOAT, BOAT)))
    add_truth(tmp_path / "run", boats(BOAT, BOAT))
    shutil.move(tmp_path / "run", tmp_path / "moved")
    assert "name it with --run" in reeds(capsys, "rescore", tmp_path / "out", code=1)
    words = ("rescore", tmp_path / "out", "--run", tmp_path / "moved", "--out", tmp_path / "new")
    after = reeds(capsys, *words, "--json")
    assert [each["results"][0]["metrics"]["f1"] for each in (before, after)] == [0, 1]
    assert after["runs"][0]["truth"] != before["runs"][0]["truth"]
    assert after["results"][0]["cost"] == before["results"][0]["cost"]
    assert json.loads((tmp_path / "out/result.json").read_text()) == before
    assert main(list(map(str, words))) != 0
    assert "exists" in capsys.readouterr().err


def test_a_new_calibration_means_running_again(tmp_path, capsys):
    evaluated(tmp_path, boats(BOAT), (FINDER, found(BOAT)))
    with make_run(tmp_path / "other") as other:
        add_calibration(tmp_path / "run", replace(other.calibration, transforms=()))
    assert "its calibration has changed" in reeds(capsys, "rescore", tmp_path / "out", code=1)
    assert not list((tmp_path / "out").glob("*rescored*"))


def depth_truth(depth_m):
    load = lambda _: np.full((120, 160), depth_m, np.float32)  # noqa: E731
    return Truth(maps=[MapTruth(MapKind.DEPTH, TOPIC, stamps(25), load, "made up")])


def test_dense_outputs_are_scored_again_on_whole_seconds(tmp_path, capsys):
    def step(stamp_ns):
        data = np.full((120, 160), 10, np.float32).view(np.uint8).ravel()
        fields = (header_message(int(stamp_ns), "camera"), 120, 160, "32FC1", 0, 640, data)
        image = message_class("sensor_msgs/msg/Image")(*fields)
        return frame_step(stamp_ns, (image.__msgtype__, serialize(image)))

    play = (instance("deep", "monocular_depth"), list(map(step, stamps(25))))
    (before,) = evaluated(tmp_path, depth_truth(10), play, frames=25)["results"]
    add_truth(tmp_path / "run", depth_truth(8))
    (after,) = reeds(capsys, "rescore", tmp_path / "out", "--json")["results"]
    assert [row["frames_scored"] for row in (before, after)] == [25, 3]
    assert [row["metrics"]["absrel"] for row in (before, after)] == pytest.approx([0, 0.25])
    assert (after["frames_answered"], after["partial"]) == (25, False)
    assert "whole_seconds" in after["unscored"]
    both = reeds(capsys, "compare", tmp_path / "out", tmp_path / "out/rescored-1", "--json")
    assert "scored deep on whole seconds alone" in both["differences"][1][-1]
    words = ("rescore", tmp_path / "out/rescored-1", "--option", "max_depth_m=5", "--json")
    assert reeds(capsys, *words)["results"][0]["metrics"]["absrel"] is None


def test_answers_are_not_held_against_other_questions(tmp_path, capsys):
    at_ns = int(stamps(1)[0])
    asked = Question("q", "vqa", at_ns, TOPIC, (at_ns,), "Which boat?", boxes_px=(ELSEWHERE,))
    step = frame_step(at_ns, boxes_output(at_ns, [("", BOAT)]), role="prompt")
    evaluated(tmp_path, Truth(questions=[asked]), (instance("a", "vqa", roles=("prompt",)), [step]))
    add_truth(tmp_path / "run", Truth(questions=[replace(asked, boxes_px=(BOAT,))]))
    (row,) = reeds(capsys, "rescore", tmp_path / "out", "--json")["results"]
    assert row["metrics"]["accuracy"] == 1
    add_truth(tmp_path / "run", Truth(questions=[replace(asked, text="Which buoy?")]))
    assert "asks other questions" in reeds(capsys, "rescore", tmp_path / "out", code=1)


@pytest.fixture(scope="module")
def versions(tmp_path_factory):
    folder, truth = tmp_path_factory.mktemp("versions"), boats(BOAT, BOAT, BOAT)
    slow = [replace(step, duration_ns=2_000_000) for step in found(BOAT, BOAT, BOAT)]
    plays = {
        "good": (FINDER, found(BOAT, BOAT, BOAT)),
        "worse": (FINDER, found(BOAT, BOAT, ELSEWHERE)),
        "slow": (FINDER, slow),
        "nearer": (replace(FINDER, options={"near_range_m": 20}), found(BOAT, BOAT, BOAT)),
        "crashed": (FINDER, [], Outcome(Status.CRASHED, "no weights")),
        "renamed": (replace(FINDER, algorithm="other"), found(BOAT, BOAT, BOAT)),
    }
    for name, play in plays.items():
        evaluated(folder / name, truth, play)
    evaluated(folder / "relabelled", boats(BOAT, BOAT), plays["good"])
    older = json.loads((folder / "good/out/result.json").read_text())
    del older["summary"][0]["options"]["near_range_m"]
    (folder / "older/out").mkdir(parents=True)
    (folder / "older/out/result.json").write_text(json.dumps(older))
    return lambda name: folder / name / "out"


@pytest.mark.parametrize(
    ("old", "new", "flags", "words"),
    [
        ("good", "good", (), None),
        ("worse", "good", (), None),
        ("good", "worse", (), "finder at source@native: ap fell from 1 to 0.66"),
        ("good", "worse", ("--tolerance", "40"), None),
        ("good", "slow", (), None),
        ("good", "slow", ("--time-tolerance", "50"), "its time per frame rose from 1 to 2 ms"),
        ("good", "nearer", (), "other options: near_range_m is 20.0 and was 50.0"),
        ("older", "good", (), None),
        ("older", "nearer", (), "near_range_m is 20.0 and was 50.0"),
        ("good", "crashed", (), "crashed: no weights"),
        ("good", "renamed", (), "it is missing"),
        ("good", "relabelled", (), "is not comparable with"),
    ],
)
def test_a_regression_fails_a_job(versions, capsys, old, new, flags, words):
    command = ("compare", versions(old), versions(new), *flags)
    printed = reeds(capsys, *command, "--fail-on-regression", code=int(bool(words)))
    assert (words or "No regression.") in printed
    assert reeds(capsys, *command) == printed


def test_results_are_side_by_side_and_a_reference_must_have_a_score(versions, capsys):
    paths = [versions(name) for name in ("good", "worse", "crashed")]
    (row,) = reeds(capsys, "compare", *paths, "--json")["rows"]
    assert [each["value"] for each in row["results"]] == [1, pytest.approx(2 / 3, 0.01), None]
    printed = reeds(capsys, "compare", *paths[::-1], "--fail-on-regression", code=2)
    assert "has no score" in printed
    absent = reeds(capsys, "compare", paths[0], paths[0].parent, code=1)
    assert "result.json: No such file" in absent
