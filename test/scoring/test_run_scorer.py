import json
import math
import tracemalloc
from dataclasses import replace

import numpy as np
import psutil
import pyarrow.parquet as pq
import pytest
from rosbags.highlevel import AnyReader
from scoring_fixtures import (
    BOAT_FROM_CAMERA,
    PERIOD_NS,
    START_NS,
    box_steps,
    box_truth,
    boxes_output,
    evaluate,
    frame_step,
    instance,
    make_run,
    other_step,
    pose_output,
    pose_steps,
    pose_truth,
    stamps,
    voyage,
)

from reeds_ros.log import open_run
from reeds_ros.log.messages import nanoseconds
from reeds_ros.scoring import EarlierCost, RunScorer
from reeds_ros.scoring.results import write_results
from reeds_ros.scoring.scorers import SCORERS
from reeds_ros.tasks import TASKS, Instance, Outcome, Status, StepKind
from reeds_ros.tasks.instance import Model

BOX = (10, 10, 20, 20)
DETECTOR = instance("detector", "detection_2d")
ODOMETER = instance("odometer", "odometry")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    truth = replace(
        box_truth({n: [(1, BOX)] for n in range(400)}), poses=pose_truth(voyage(400)).poses
    )
    with make_run(tmp_path_factory.mktemp("scored") / "run", truth) as run:
        yield run


def test_every_task_has_a_scorer_that_leads_with_its_main_metric():
    assert SCORERS.keys() == TASKS.keys()
    for name, scorer in SCORERS.items():
        assert next(iter(scorer.HEADLINE)) == TASKS[name].main_metric
        assert set(scorer.HEADLINE) <= set(scorer.METRICS)


@pytest.mark.parametrize(
    ("own", "outputs", "words"),
    [
        (DETECTOR, [pose_output(0)], "takes vision_msgs/msg/Detection2DArray"),
        (DETECTOR, [("vision_msgs/msg/Detection2DArray", b"\0\1\0\0junk")], "bytes are not a"),
        (DETECTOR, [boxes_output(0, [(1, BOX), (1, BOX, math.nan)])], "score of detection 1"),
        (DETECTOR, [boxes_output(0, [(1, (math.nan, 0, 1, 1))])], "not finite"),
        (DETECTOR, [boxes_output(0, [(1, (0, 0, 1e300, 1e300))])], "beyond 1e+09 px"),
        (DETECTOR, [boxes_output(0, [(1, (0, 0, -1, 1))])], "negative size, -1 by 1"),
        (ODOMETER, [pose_output(0, position=(0, math.nan, 0))], "(0.0, nan, 0.0) is not finite"),
        (ODOMETER, [pose_output(0, position=(1e308, 1e308, 1e308))], "beyond 1e+15 m"),
        (ODOMETER, [pose_output(0, xyzw=(0, 0, 0, 0))], "quaternion"),
        (ODOMETER, [pose_output(0, xyzw=(0, 0, 0, math.nan))], "quaternion"),
        (ODOMETER, [pose_output(0), pose_output(0, child="")], "its type changed"),
        (ODOMETER, [pose_output(0, child="a"), pose_output(0, child="b")], "child frame changed"),
    ],
)
def test_an_invalid_output_ends_its_own_instance_with_the_reason(
    run, tmp_path, own, outputs, words
):
    scorer = RunScorer(run, 0, [own, replace(DETECTOR, algorithm="good")], tmp_path)
    reason = scorer.add(0, frame_step(START_NS, *outputs))
    assert words in reason
    assert f"step 0, at {START_NS} ns" in reason
    assert scorer.add(0, frame_step(START_NS + PERIOD_NS)) is None
    assert scorer.add(1, box_steps([[(1, BOX)]])[0]) is None
    assert scorer.score(0).status == "invalid_output"
    scorer.finish([Outcome(Status.CRASHED, "killed"), Outcome()], {})
    bad, good = scorer.score(0), scorer.score(1)
    assert (bad.status, bad.frames_offered, set(bad.metrics.values())) == (
        "invalid_output",
        1,
        {None},
    )
    assert (good.status, good.metrics["ap"]) == ("ok", 1)


@pytest.mark.filterwarnings("error")
def test_damaged_outputs_are_scored_or_refused_and_crash_nothing(run, tmp_path):
    random = np.random.default_rng(0)
    originals = [(DETECTOR, boxes_output(0, [(1, BOX)])), (ODOMETER, pose_output(0, voyage(1)[0]))]
    plays = [
        (replace(own, algorithm=f"a{n}"), output) for n, (own, output) in enumerate(originals * 30)
    ]
    scorer = RunScorer(run, 0, [own for own, _ in plays], tmp_path)
    for index, (_, (type_name, whole)) in enumerate(plays):
        for stamp_ns in stamps(8):
            damaged = bytearray(whole)
            damaged[random.integers(len(whole))] = random.choice(
                [0, 127, 255, random.integers(256)]
            )
            scorer.add(index, frame_step(stamp_ns, (type_name, bytes(damaged))))
    scorer.finish([Outcome()] * len(plays), {})
    statuses = {row["status"] for row in write_results(tmp_path, [run])["results"]}
    assert statuses == {"ok", "invalid_output"}


def test_all_work_but_the_runs_end_is_billed_to_the_frames(tmp_path):
    first, second = stamps(2)
    steps = [
        frame_step(first - 1, ms=1, role="imu"),
        frame_step(first, ms=9),
        frame_step(second, ms=10),
        other_step(StepKind.TIMER, second + 1, ms=100),
        other_step(StepKind.RUN_END, second + 1, ms=700),
    ]
    (row,) = evaluate(tmp_path, None, (ODOMETER, steps, Outcome(peak_memory_mb=91)))
    assert row["frames_offered"] == 2
    assert row["cost"] == {
        "mean_ms": 60,
        "median_ms": 60,
        "std_ms": 50,
        "p99_ms": 109,
        "max_ms": 110,
        "over_budget": 0.5,
        "cpu_ms": 5,
        "peak_memory_mb": 91,
        "run_end_ms": 700,
        "budget_ms": 100,
        "real_time": False,
        **dict.fromkeys(("parameters_m", "flops_g", "precision", "device", "model_source")),
        **dict.fromkeys(("gpu_name", "peak_gpu_memory_mb")),
    }


def test_real_time_forgives_a_warm_up_but_not_falling_behind(tmp_path):
    def play(name, times_ms, **changes):
        steps = [frame_step(at_ns, ms=ms) for at_ns, ms in zip(stamps(20), times_ms, strict=True)]
        outcome = Outcome(peak_memory_mb=50, model=Model("counted", 41.3, 86.0, "fp32", "cpu"))
        return replace(ODOMETER, algorithm=name, **changes), steps, outcome

    rows = evaluate(
        tmp_path,
        None,
        play("warms_up", [900] + [10] * 19),
        play("stalls", [9000] + [10] * 19),
        play("stutters", [110, 110] + [10] * 18),
        play("remote", [10] * 20, transport="http", period_ns=None),
    )
    first, _, _, remote = costs = [row["cost"] for row in rows]
    assert [cost["real_time"] for cost in costs] == [True, False, False, None]
    assert (first["median_ms"], first["flops_g"], first["model_source"]) == (10, 86, "counted")
    assert (remote["mean_ms"], remote["cpu_ms"], remote["peak_memory_mb"]) == (10, None, None)
    assert "| 41.3 | 86.0 | counted, fp32, cpu |" in (tmp_path / "out/summary.md").read_text()


def test_an_earlier_cost_stands_in_for_the_steps_times(run, tmp_path):
    def score(out, times_ms, earlier=()):
        for number, own_ms in enumerate(times_ms):
            scorer = RunScorer(run, number, [ODOMETER], out)
            for at_ns, ms in zip(stamps(2), own_ms, strict=True):
                scorer.add(0, frame_step(at_ns, ms=ms))
            outcome = Outcome() if earlier else Outcome(peak_memory_mb=9, model=Model(flops_g=2))
            scorer.finish([outcome], {}, earlier[number : number + 1])
        result = write_results(out, [run, run])
        return result, pq.read_table(out / "per_sample_metrics.parquet")

    times_ms = np.array([[10.0, 200], [30, 40]])
    before, frames = score(tmp_path / "before", times_ms)
    earlier = [
        EarlierCost(row["cost"], stamps(2)[::-1], own_ms[::-1], own_ms[::-1] / 2)
        for row, own_ms in zip(before["results"], times_ms, strict=True)
    ]
    after, frames_after = score(tmp_path / "after", 0 * times_ms, earlier)
    for key in ("results", "summary"):
        assert [row["cost"] for row in after[key]] == [row["cost"] for row in before[key]]
    assert (after["summary"][0]["cost"]["over_budget"], frames_after) == (0.25, frames)


def test_a_failed_instance_has_no_metrics_and_ranks_last(tmp_path):
    perfect = box_steps([[(1, BOX)]])
    hung, silent, unstarted = evaluate(
        tmp_path,
        box_truth({0: [(1, BOX)]}),
        (DETECTOR, perfect, Outcome(Status.TIMEOUT, "it hung", log="logs/detector.log")),
        (replace(DETECTOR, algorithm="silent"), box_steps([None])),
        (Instance("unstarted", None, None), [], Outcome(Status.CRASHED, "ImportError")),
    )
    assert (hung["status"], hung["reason"], hung["log"]) == (
        "timeout",
        "it hung",
        "logs/detector.log",
    )
    assert set(hung["metrics"].values()) == {None}
    assert hung["unscored"]["ap"] == "the instance failed: timeout"
    assert (silent["rank"], hung["rank"], unstarted["rank"]) == (1, 2, None)
    assert (unstarted["outputs"], set(unstarted["cost"].values())) == (None, {None})


def test_the_running_score_follows_the_run_and_ends_exact(run, tmp_path):
    scorer = RunScorer(run, 0, [DETECTOR, ODOMETER], tmp_path)
    assert (scorer.score(0).status, scorer.score(0).metrics) == ("running", {})
    boxes = box_steps([[(1, BOX)]] * 100 + [None] * 300)
    for number, steps in enumerate(
        zip(boxes, pose_steps(voyage(400) @ BOAT_FROM_CAMERA), strict=True)
    ):
        for index, step in enumerate(steps):
            scorer.add(index, step)
        score = scorer.score(0)
        assert (score.clock_ns, score.frames_offered) == (steps[0].clock_ns, number + 1)
        assert score.frames_answered == min(number + 1, 100)
        assert score.metrics["ap"] == 1 or number >= 100
    assert 0.2 < score.metrics["ap"] < 0.4
    assert scorer.score(1).metrics["ate_rmse_m"] < 1e-9
    scorer.finish([Outcome()] * 2, {})
    assert (scorer.score(0).status, scorer.score(0).metrics["recall"]) == ("ok", 0.25)


def open_files():
    return {each.path for each in psutil.Process().open_files()}


def test_replay_holds_no_file_open_and_no_memory_for_its_steps(run, tmp_path):
    scorer = RunScorer(run, 0, [replace(ODOMETER, algorithm=f"a{n}") for n in range(3)], tmp_path)
    step, files = frame_step(START_NS, pose_output(0)), open_files()
    scorer.add(0, step)
    tracemalloc.start()
    try:
        for number in range(6000):
            scorer.add(number % 3, step)
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert held < 100_000  # the steps and outputs come to over 1,200,000 bytes
    assert open_files() <= files  # What an earlier test left may be closed meanwhile.


def test_the_bag_holds_every_step_before_its_outputs_for_any_reader(tmp_path):
    first, second = stamps(2).tolist()
    poses = [pose_output(first, position=(n, 0, 0)) for n in range(3)]
    steps = [
        frame_step(first, poses[0]),
        frame_step(first + 1, role="imu"),
        frame_step(second),
        other_step(StepKind.RUN_END, second + 1, *poses[1:]),
    ]
    (row,) = evaluate(tmp_path, None, (ODOMETER, steps))
    assert row["outputs"] == "outputs/0/odometer/source@native"
    with AnyReader([tmp_path / "out" / row["outputs"]]) as reader:
        read = [(c.topic, reader.deserialize(raw, c.msgtype)) for c, _, raw in reader.messages()]
    stored = [message for topic, message in read if topic == "/step"]
    assert [
        (s.number, s.kind, nanoseconds(s.clock), s.role, nanoseconds(s.input_stamp), s.outputs)
        for s in stored
    ] == [
        (n, s.kind, s.clock_ns, s.role, s.input_stamp_ns, len(s.outputs))
        for n, s in enumerate(steps)
    ]
    assert [m.pose.position.x for topic, m in read if topic == "/step/output"] == [0, 1, 2]
    facts = {pair.key: json.loads(pair.value) for pair in stored[0].extras}
    assert facts.pop("format") == 1
    assert Instance("odometer", **facts) == replace(
        ODOMETER, source_size=list(ODOMETER.source_size)
    )
    with open_run(tmp_path / "out" / row["outputs"]) as bag:
        assert [m.topic == "/step" for m in bag.messages()] == [1, 0, 1, 1, 1, 0, 0]


def test_equal_outputs_give_equal_bags_whatever_their_timing_or_padding(tmp_path):
    type_name, clean = pose_output(START_NS)
    padding = clean.index(b"odom\0") + 5
    dirty = clean[:padding] + b"\xaa" + clean[padding + 1 :]
    rows = evaluate(
        tmp_path,
        None,
        (instance("a", "odometry"), [frame_step(START_NS, (type_name, clean), ms=1)]),
        (instance("b", "odometry"), [frame_step(START_NS, (type_name, dirty), ms=2)]),
        (instance("c", "odometry"), [frame_step(START_NS, pose_output(0))]),
    )
    a, b, c = (
        {path.name: path.read_bytes() for path in (tmp_path / "out" / row["outputs"]).iterdir()}
        for row in rows
    )
    assert a == b != c
