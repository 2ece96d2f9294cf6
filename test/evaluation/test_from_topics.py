"""Evaluations whose data comes through real ROS topics, from test/bag_player.py."""

import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil
import pytest
from bag_player import playing
from listening import Listener
from probes import digest
from ranging import spokes
from rosbags.rosbag2 import Writer
from small_runs import (
    PROBES,
    SIZE,
    TOPIC,
    Evaluation,
    camera_run,
    cloud,
    imu,
    pinhole,
    samples,
    stamp_ns,
    stereo_run,
)

from reeds_ros.codec import FrameFormat
from reeds_ros.drivers.driver import Context
from reeds_ros.drivers.halo import Halo
from reeds_ros.errors import ReedsError
from reeds_ros.log import Calibration, open_run
from reeds_ros.log.frames import parse_frame
from reeds_ros.log.messages import (
    IMAGE,
    POINT_CLOUD,
    RADAR_SPOKES,
    header_message,
    message_class,
    nanoseconds,
    serialize,
    typestore,
)
from reeds_ros.log.run_writer import create_run
from reeds_ros.replay.paced.backlog import LENT_DEPTH

pytestmark = pytest.mark.usefixtures("own_network")

TESTS = Path(__file__).parents[1]
IMU = "sensor_msgs/msg/Imu"
MISSED = 3


def paced(run, probes, topics, *played, file=PROBES, **options):
    with playing(run, "--wait-for", *topics, *played):
        return Evaluation(run, run.with_name("paced"), probes, file, from_topics=True, **options)


def in_lock_step(run, probes, file=PROBES, **options):
    return Evaluation(run, run.with_name("lock_step"), probes, file, **options)


def notes(seen, row):
    return [{**note, "pid": 0} for note in seen.notes(row["algorithm"], row["preset"])]


def steps(seen, row):
    with open_run(seen.out / row["outputs"]) as bag:
        stored = [bag.deserialize(message) for message in bag.messages(["/step"])]
    return [(step.kind, step.role, nanoseconds(step.input_stamp)) for step in stored]


def missed_ns(seen, row, role):
    return [at_ns for kind, each, at_ns in steps(seen, row) if (kind, each) == (MISSED, role)]


def assert_alike(seen, expected):
    pairs = zip(seen.result["results"], expected.result["results"], strict=True)
    for row, lock_step_row in pairs:
        assert (row["pacing"], lock_step_row["pacing"]) == ("paced", "lock_step")
        assert (row["status"], row["frames_missed"], lock_step_row["frames_missed"]) == ("ok", 0, 0)
        assert row["frames_offered"] == lock_step_row["frames_offered"] > 0
        assert row["metrics"] == lock_step_row["metrics"]
        assert notes(seen, row) == notes(expected, row)
        assert steps(seen, row) == steps(expected, row)


def test_with_a_slow_player_the_scores_are_those_of_lock_step(tmp_path, caplog):
    frames = LENT_DEPTH  # so many can wait, however long a busy machine holds up a step
    run, probes = camera_run(tmp_path / "run", frames), {"honest": "Honest", "watcher": "Watcher"}
    presets = ["source@native", "80x60@8"]
    seen = paced(run, probes, [TOPIC], "--rate", 0.4, presets=presets)
    assert_alike(seen, in_lock_step(run, probes, presets=presets))
    assert 0 < seen.row("honest")["metrics"]["ap"] < 1
    counts = {"expected": frames, "received": frames, "dropped": 0, "repeated": 0, "foreign": 0}
    assert seen.result["runs"][0]["playback"] == {"ended": "complete", "streams": {TOPIC: counts}}
    assert seen.result["runs"][0]["frames_decoded"] == frames
    (notice,) = caplog.messages
    assert f"ros2 bag play {run}/bags/camera_image " in notice


def test_a_loss_costs_the_pair_and_the_ticks_that_lock_step_would_offer(tmp_path):
    run, presets = stereo_run(tmp_path / "run"), ["source@native", "80x60@10"]
    lost = ("/left:4", "/left:5", "/left:16", "/right:9", "/points:2", "/imu:50", "/imu:51")
    probes, topics = {"stereo": "Stereo", "blind": "Blind"}, ["/left", "/right", "/points", "/imu"]
    seen = paced(run, probes, topics, "--rate", 0.2, "--skip", *lost, presets=presets)
    expected = in_lock_step(run, probes, presets=presets)

    # Frame 16 has no partner in the run, and 10 Hz takes the even frames.
    for preset, frames in zip(presets, ([4, 5, 9], [4]), strict=True):
        row, stamps_ns = seen.row("stereo", preset), [stamp_ns(n) - 10**6 for n in frames]
        assert row["frames_offered"] == expected.row("stereo", preset)["frames_offered"]
        assert (row["frames_missed"], missed_ns(seen, row, "left")) == (len(frames), stamps_ns)
        kept = [note for note in notes(expected, row) if note["stamps_ns"][0] not in stamps_ns]
        assert notes(seen, row) == kept

    row = seen.row("blind", None)
    assert (row["frames_offered"], row["frames_missed"], row["frames_answered"]) == (10, 1, 9)
    assert row["unscored"]["missed_inputs"] == "beside its frames, it missed 2 of imu"
    gone = [(0, "lidar", stamp_ns(2, 10)), *((0, "imu", stamp_ns(n, 100)) for n in (50, 51))]
    given = [step for step in steps(seen, row) if step[0] != MISSED]
    assert given == [step for step in steps(expected, row) if step not in gone]


def test_hevc_waits_for_a_key_frame_after_a_late_start_and_after_a_loss(tmp_path):
    run = camera_run(tmp_path / "run", 50, codec="hevc", rate_hz=10)
    with open_run(run) as opened:
        keys = [n for n, each in enumerate(opened.messages([TOPIC])) if parse_frame(each).key_frame]
    lost = keys[2] + 2
    played = ("--start-offset", 0.15, "--skip", f"{TOPIC}:{lost}", "--playback-duration", 4.3)
    seen = paced(run, {"watcher": "Watcher"}, [TOPIC], "--rate", 0.5, *played)
    given = [*range(keys[1], lost), *range(keys[3], 45)]
    digests = [digest((samples(n) >> 2).astype(np.uint8)) for n in given]
    assert [note["digest"] for note in seen.notes("watcher")] == digests
    row = seen.row("watcher")
    assert (row["frames_offered"], row["frames_missed"]) == (50, 50 - len(given))
    assert seen.result["runs"][0]["playback"]["ended"] == "player_left"


def test_a_turn_that_lost_spokes_is_missed_and_the_others_are_whole(tmp_path):
    heard = Listener()
    driver = Halo("radar", Halo.Settings(interface="127.0.0.1"), heard, Context())
    for index in range(56, 200):
        driver.feed(*spokes(index, first_angle=20))
    driver.disconnect()
    with create_run(tmp_path / "run") as run:
        for message in heard.messages["/radar/spokes"]:
            at_ns = nanoseconds(message.header.stamp)
            run.bag("radar").write("/radar", RADAR_SPOKES, at_ns, serialize(message))
            run.bag("imu").write("/imu", IMU, at_ns, imu(at_ns))
    run, probes, file = tmp_path / "run", {"turns": "TurnsAndImu"}, TESTS / "ranging_probes.py"
    seen = paced(run, probes, ["/radar", "/imu"], "--rate", 0.6, "--skip", "/radar:30", file=file)
    row, expected = seen.row("turns", None), in_lock_step(run, probes, file).notes("turns", None)
    del expected[[n for n, note in enumerate(expected) if "shape" in note][1]]
    assert seen.notes("turns", None) == expected
    assert (row["frames_offered"], row["frames_missed"]) == (4, 1)


def test_more_stuck_algorithms_than_cores_cost_a_quick_one_nothing(tmp_path):
    frames, stuck = LENT_DEPTH + 6, [f"stuck{n}" for n in range(3)]
    until = {"until": str(tmp_path / "released")}
    parameters = dict.fromkeys(stuck, until) | {"quick": {**until, "last_ns": stamp_ns(frames - 1)}}
    probes = dict.fromkeys(stuck, "Stuck") | {"quick": "Releases"}
    run, file = camera_run(tmp_path / "run", frames), TESTS / "paced_probes.py"
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[:2])
    try:
        seen = paced(run, probes, [TOPIC], "--rate", 0.3, file=file, parameters=parameters)
    finally:
        os.sched_setaffinity(0, cores)
    assert (seen.row("quick")["frames_missed"], seen.row("quick")["frames_answered"]) == (0, frames)
    for name in stuck:
        row, given_ns = seen.row(name), [note["stamp_ns"] for note in seen.notes(name)]
        assert (given_ns[0], given_ns[-1]) == (stamp_ns(0), stamp_ns(frames - 1))
        assert (row["status"], row["frames_answered"]) == ("ok", len(given_ns))
        assert row["frames_missed"] == frames - len(given_ns) > 0
        every_ns = [stamp_ns(n) for n in range(frames)]
        assert sorted(given_ns + missed_ns(seen, row, "camera")) == every_ns


def test_a_plain_bag_played_best_effort_in_a_loop_is_evaluated_once(tmp_path):
    points, pixels = np.zeros((3, 4), np.float32), np.arange(64, dtype=np.uint8)
    with Writer(tmp_path / "bag", version=9) as bag:
        image, sweeps, turns = (
            bag.add_connection(topic, kind, typestore=typestore(kind))
            for topic, kind in (("/image", IMAGE), ("/points", POINT_CLOUD), ("/imu", IMU))
        )
        for index in range(10):
            at_ns = stamp_ns(index, 10)
            fields = (header_message(at_ns, "camera"), 8, 8, "mono8", 0, 8, pixels + index)
            bag.write(image, at_ns + 20_000_000 + index, serialize(message_class(IMAGE)(*fields)))
            bag.write(sweeps, at_ns + 70_000_000, cloud(at_ns, points))
            bag.write(turns, at_ns + 90_000_000, imu(0))  # a driver that sets no stamp
    run, probes = tmp_path / "bag", {"watcher": "Watcher", "blind": "Blind"}
    options = {"presets": ["source@native", "source@5"]}
    played = ("--best-effort", "--loop", "--rate", 0.5)
    seen = paced(run, probes, ["/image", "/points", "/imu"], *played, **options)
    assert_alike(seen, in_lock_step(run, probes, **options))


def test_another_run_with_the_same_stamps_is_refused(tmp_path):
    calibration = Calibration(cameras={TOPIC: pinhole("camera_optical")})
    with create_run(tmp_path / "other", calibration=calibration) as other:
        other.camera(TOPIC, FrameFormat(*SIZE, 10)).write(stamp_ns(0), samples(99))
    run = camera_run(tmp_path / "run", 3)
    with (
        playing(tmp_path / "other", "--wait-for", TOPIC),
        pytest.raises(ReedsError, match=f"is not {run}: {TOPIC} gave .* other content"),
    ):
        Evaluation(run, tmp_path / "out", {"watcher": "Watcher"}, from_topics=True)


def test_the_terminal_names_a_wrong_topic_and_type_and_ctrl_c_ends_the_wait(tmp_path):
    run = stereo_run(tmp_path / "run")
    command = [sys.executable, "-m", "reeds_ros.cli", "evaluate", run, "--out", tmp_path / "out"]
    command += ["--algorithm", f"{PROBES}:Stereo", "--from-topics", "--timeout", "120"]
    renamed = ("--remap", "/left:=/port", "/imu:=/right", "--topics", "/left", "/imu", "--linger")
    with ExitStack() as stack:
        process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        stack.callback(process.terminate)
        assert any("The algorithms are ready" in line for line in process.stderr)
        assert process.stderr.readline().endswith(" --topics /left /right\n")
        stack.enter_context(playing(run, *renamed))
        problem = next(line for line in process.stderr if "carries" in line and "/port" in line)
        assert "nothing publishes /left; " in problem
        assert f"/right carries {IMU}, but the run holds reeds_ros/msg/EncodedFrame; " in problem
        assert problem.endswith(f"domain {os.environ['ROS_DOMAIN_ID']} are /port, /right\n")
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    assert not (tmp_path / "out/result.json").exists()


def test_the_profile_for_large_frames_enlarges_the_players_shared_memory(tmp_path, monkeypatch):
    monkeypatch.setenv(
        "FASTRTPS_DEFAULT_PROFILES_FILE", str(TESTS.parent / "config/large_frames.xml")
    )
    with playing(camera_run(tmp_path / "run", 1), "--linger") as player:
        maps, deadline_s = psutil.Process(player.pid).memory_maps, time.monotonic() + 120
        while not any("/dev/shm/fast" in each.path and each.size >= 1 << 27 for each in maps()):
            assert time.monotonic() < deadline_s
            time.sleep(0.1)
