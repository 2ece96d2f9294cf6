import json
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from boats import wait_for
from by_hand import onlooker
from executables import Started, command, finished
from rclpy.qos import qos_profile_sensor_data
from rclpy.time import Time
from small_runs import camera_run, stamp_ns, stereo_run
from std_msgs.msg import Header, String
from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose

from reeds_ros.evaluation import evaluate
from reeds_ros.msg import EncodedFrame, Score
from reeds_ros.nodes.heard_frames import HeardFrames, heard_instance
from reeds_ros.replay.plan import Casting, Plan
from reeds_ros.tasks import TASKS

pytestmark = pytest.mark.usefixtures("own_network")


def scorer(tmp_path, run, topic="/boxes", **more):
    words = command(
        "scorer", run=run, task="detection_2d", topic=topic, out=tmp_path / "out", **more
    )
    return Started(tmp_path / "scorer.log", words)


def row_of(out):
    (row,) = json.loads(Path(out, "result.json").read_text())["results"]
    return row


def true_box(index):
    box = Detection2D(results=[ObjectHypothesisWithPose()])
    box.results[0].hypothesis.class_id, box.results[0].hypothesis.score = "boat", 0.9
    box.bbox.center.position.x, box.bbox.center.position.y = 75.0, 60.0
    box.bbox.size_x, box.bbox.size_y = 30.0, 20.0
    header = Header(stamp=Time(nanoseconds=stamp_ns(index)).to_msg())
    return Detection2DArray(header=header, detections=[box])


def test_a_baseline_under_a_replay_scores_as_it_does_in_an_evaluation(tmp_path, voyage):
    span = {"preset": "640x360@5", "end": 0.7}
    evaluate(voyage, "water_detector", out=tmp_path / "e", presets=span["preset"], end_s=0.7)
    with (
        scorer(tmp_path, voyage, "/water_detector/results", **span) as listening,
        Started(tmp_path / "node.log", command("water_detector", preset=span["preset"])),
        onlooker() as look,
    ):
        scores = look.listen(Score, "/reeds/scores")
        listening.wait_to_say("found a publisher")
        wait_for(lambda: scores)
        # Slowly, since a scorer that never sees the player waits a minute before it ends.
        played = command("replay", run=voyage, lock_step=True, rate=0.25, end=0.7)
        assert finished(played).returncode == 0
        assert listening.wait() == 0
        wait_for(lambda: scores[-1].status == "ok")

    heard, evaluated = row_of(tmp_path / "out"), row_of(tmp_path / "e")
    for key in ("algorithm", "preset", "inputs", "metrics", "frames_offered", "frames_answered"):
        assert heard[key] == evaluated[key]
    assert heard["metrics"]["ap50"] > 0
    assert heard["metrics"]["ap"] in scores[-1].metric_values
    assert heard["pacing"] == "paced"
    assert set(heard["cost"].values()) == {None}
    samples = pq.read_table(tmp_path / "out/per_sample_metrics.parquet")
    assert samples["latency_ms"].null_count == len(samples) == heard["frames_offered"]
    assert samples["given"].null_count == len(samples)
    assert (heard["frames_missed"], heard["log"]) == (None, None)
    assert "shared cores" not in (tmp_path / "out/summary.md").read_text()


@pytest.mark.parametrize(("ending", "offered"), [("the player goes", 30), ("ctrl-c", 10)])
def test_without_a_clock_silence_counts_until_the_end(tmp_path, ending, offered):
    """The answers are best-effort, and the first ten lie before the start."""
    run = camera_run(tmp_path / "run")
    with scorer(tmp_path, run, start=0.5) as listening, onlooker() as look:
        player = look.node.create_publisher(EncodedFrame, "/camera/image", 1)
        boxes = look.node.create_publisher(Detection2DArray, "/boxes", qos_profile_sensor_data)
        scores = look.listen(Score, "/reeds/scores")
        wait_for(boxes.get_subscription_count)
        for index in (2, 10, 13, 19):
            wait_for(
                lambda index=index: (
                    boxes.publish(true_box(index))
                    or index < 10
                    or (scores and scores[-1].frames_offered > index - 10)
                )
            )
        if ending == "ctrl-c":
            assert listening.stop() == 0
        else:
            look.node.destroy_publisher(player)
            assert listening.wait() == 0
    row = row_of(tmp_path / "out")
    assert (row["frames_offered"], row["frames_answered"]) == (offered, 3)
    assert row["metrics"]["ap"] == pytest.approx(3 / offered, abs=0.011)
    assert "stray_outputs" not in row["unscored"]


def test_with_no_player_in_sight_it_warns_and_ends_when_the_answers_pause(tmp_path):
    with onlooker() as look:
        boxes = look.node.create_publisher(Detection2DArray, "/boxes", 1)
        with scorer(tmp_path, camera_run(tmp_path / "run"), timeout=8) as listening:
            wait_for(lambda: boxes.publish(true_box(3)) or "neither /clock nor" in listening.output)
            assert listening.wait() == 0
    assert row_of(tmp_path / "out")["frames_answered"] == 1


def test_an_answer_stamped_after_the_stream_offers_no_frames(tmp_path):
    plan = Plan(str(camera_run(tmp_path / "run")), [], [], {}, 0, None, 1, False)
    with plan.open_run() as run:
        casting = Casting(plan, run)
        frames = HeardFrames(casting, heard_instance(casting, "node", TASKS["odometry"], None))
        assert list(frames.up_to(stamp_ns=run.end_ns + 3600 * 10**9)) == []
        assert len(list(frames.up_to(stamp_ns=run.end_ns))) == run.stream("camera").messages


@pytest.mark.parametrize(
    ("topic", "cause"),
    [("/box", "nothing publishes /box"), ("/chat", "/chat carries std_msgs/msg/String, but")],
)
def test_a_wrong_topic_names_those_that_exist_and_leaves_nothing(tmp_path, topic, cause):
    run = camera_run(tmp_path / "run")
    with onlooker() as look:
        look.node.create_publisher(Detection2DArray, "/boxes", 1)
        look.node.create_publisher(String, "/chat", 1)
        with scorer(tmp_path, run, topic, timeout=8) as listening:
            assert listening.wait() == 1
    last = listening.output.splitlines()[-1]
    assert cause in last
    assert last.endswith("/boxes (fits the task), /chat")
    assert {each.name for each in tmp_path.iterdir()} == {"run", "scorer.log"}


@pytest.mark.parametrize(("role", "rate_hz"), [(None, 20), ("lidar", 10), ("imu", 100)])
def test_any_role_can_be_the_one_that_is_answered(tmp_path, role, rate_hz):
    plan = Plan(str(stereo_run(tmp_path / "run")), [], [], {}, 0, None, 1, False)
    with plan.open_run() as run:
        casting = Casting(plan, run)
        instance = heard_instance(casting, "node", TASKS["odometry"], role)
        steps = list(HeardFrames(casting, instance).up_to(clock_ns=sys.maxsize))
    assert (instance.scored_role, bool(instance.preset)) == (role or "left", not role)
    assert [step.input_stamp_ns for step in steps] == pytest.approx(
        [stamp_ns(index, rate_hz) for index in range(rate_hz)], abs=1.1e6, rel=0
    )
