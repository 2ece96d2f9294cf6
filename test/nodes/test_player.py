"""`reeds replay`, with real nodes in processes of their own."""

import os
import re
import select
import signal
import subprocess
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from bag_player import playing
from boats import PATIENCE_S, Running, reeds, wait_for
from by_hand import HandNode, onlooker, picked
from probes import digest
from probes import stamp_ns as header_ns
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from rclpy.time import Time
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from small_runs import PROBES, Evaluation, camera_run, samples, stamp_ns, stereo_run
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection2DArray

from reeds_ros.cli import main
from reeds_ros.lending import rendezvous
from reeds_ros.lending.channel import Channel
from reeds_ros.lending.protocol import IDLE, Kind
from reeds_ros.log import open_run
from reeds_ros.recording.captures import Request, import_capture
from reeds_ros.srv import Seek

pytestmark = pytest.mark.usefixtures("own_network")

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


@pytest.fixture
def start(tmp_path):
    """Starts `replay(...)` or `node(...)`, and ends them with the test."""

    class Starter(ExitStack):
        count = 0

        def log(self):
            self.count += 1
            return tmp_path / f"{self.count}.log"

        def replay(self, *arguments):
            return self.enter_context(Running(self.log(), "replay", *arguments))

        def node(self, probe, **parameters):
            return self.enter_context(HandNode(self.log(), probe, **parameters))

    with Starter() as starter:
        yield starter


def ended(process):
    return process.process.wait(PATIENCE_S)


def borrowing(connection):
    """A borrower of the camera with no node, once it is connected."""
    channel, kind = Channel(connection, PATIENCE_S), None
    channel.send(Kind.HELLO, b'{"version": 1}')
    while kind != Kind.CONNECT:
        kind = channel.receive().kind
        created = (Kind.CREATED, b'{"subscriptions": [{"roles": ["camera"]}]}')
        channel.send(*(created if kind == Kind.CREATE else (Kind.DONE, IDLE)))
    return channel


def top_bits(index):
    return digest((samples(index) >> 2).astype(np.uint8))


def test_in_lock_step_nodes_started_by_hand_get_what_evaluated_ones_do(tmp_path, start):
    run = stereo_run(tmp_path / "run")
    stereo, blind = start.node("probes.Stereo", preset="80x60@8"), start.node("probes.Blind")
    replay = start.replay(run, "--lock-step", "--wait-for", 3)
    by_topic = start.node("probes.Watcher", **{"inputs.camera": "/right", "encoding": "rgb16"})
    assert ended(replay) == 0
    evaluated = Evaluation(
        run,
        tmp_path / "out",
        {name: name for name in ("Stereo", "Blind", "RightOnly")},
        presets=["80x60@8", "source@native"],
        parameters={"RightOnly": {"encoding": "rgb16"}},
    )
    for node, name, preset, keys, count in (
        (stereo, "Stereo", "80x60@8", ("stamps_ns", "digests", "tx"), 8),
        (blind, "Blind", None, ("role", "stamp_ns", "x", "writeable"), 110),
        (by_topic, "RightOnly", "source@native", ("stamp_ns", "digest", "shape", "facts"), 19),
    ):
        assert node.notes(*keys) == picked(evaluated.notes(name, preset), *keys)
        assert len(node.notes(*keys)) == count
        assert node.output.count("the run has ended") == 1
        assert node.stop() == 0
    assert set(re.findall(r"missed (\d+)", replay.output)) == {"0"}


def test_the_services_pause_step_and_seek_through_dependent_frames(tmp_path, start):
    replay = start.replay(camera_run(tmp_path / "run", codec="hevc"), "--paused", "--end", 1.5)
    with onlooker() as ros:
        assert "nobody borrows" in ros.call(Trigger, "step").message
        clocks = ros.listen(Clock, "/clock")
        node = start.node("probes.Watcher", preset="source@10")
        replay.wait_to_say("borrows /camera/image")
        assert [ros.call(Trigger, "step").message for _ in range(2)] == [
            "paused at 0.000 s",
            "paused at 0.100 s",
        ]
        assert ros.call(Seek, "seek", time_s=1.26).success
        wait_for(lambda: clocks and Time.from_msg(clocks[-1].clock).nanoseconds == stamp_ns(25.2))
        assert ros.call(Trigger, "step").success
        refused = ros.call(Seek, "seek", time_s=1.7)
        assert (refused.success, "outside" in refused.message) == (False, True)
        assert ros.call(Seek, "seek", time_s=0.2).success
        assert ros.call(Trigger, "step").success
        assert node.notes("digest") == [top_bits(index) for index in (0, 2, 26, 4)]

        def set_rate(rate):
            parameters = [Parameter("rate", value=rate).to_parameter_msg()]
            return ros.call(SetParameters, "set_parameters", parameters=parameters).results[0]

        assert "above zero" in set_rate(-1.0).reason
        assert set_rate(1e-6).successful
        assert ros.call(Trigger, "resume").success
        assert ros.call(Trigger, "pause").message == "paused at 0.200 s"
        assert set_rate(2).successful
        ros.call(Trigger, "resume")
        assert ended(replay) == 0
    assert node.notes("stamp_ns")[-1] == stamp_ns(28)


def test_a_caller_that_cannot_be_found_is_waited_for_but_not_for_ever(tmp_path, start):
    replay = start.replay(camera_run(tmp_path / "run", 8), "--paused")
    with onlooker() as ros:
        # With this QoS its requests are heard, but its listener never matches.
        deaf = ros.node.create_client(Trigger, "/reeds/replay/pause", qos_profile=LATCHED)
        assert ros.call(Trigger, "pause").success
        deaf.call_async(Trigger.Request())
        replay.wait_to_say("~/pause was carried out, but its caller was not found")
        assert ros.call(Trigger, "pause").success


def test_plain_topics_carry_frames_camera_info_transforms_and_results(tmp_path, start):
    replay = start.replay(camera_run(tmp_path / "run", 8), "--paused")
    start.node("probes.Honest")  # whose steps need the size of `source`
    with onlooker() as ros:
        images = ros.listen(Image, "/camera/image_raw", qos_profile_sensor_data)
        infos = ros.listen(CameraInfo, "/camera/camera_info")
        results = ros.listen(Detection2DArray, "/probe/results")
        transforms = ros.listen(TFMessage, "/tf_static", LATCHED)
        replay.wait_to_say("borrows")

        def has_a_whole_step():
            ros.call(Seek, "seek", time_s=0.15)
            assert ros.call(Trigger, "step").success
            return images and infos and results and transforms

        wait_for(has_a_whole_step)
    image = images[-1]
    assert {header_ns(each[-1]) for each in (images, infos, results)} == {stamp_ns(3)}
    assert (image.encoding, image.step, image.header.frame_id) == ("mono16", 320, "camera_optical")
    assert np.array_equal(np.frombuffer(image.data, "<u2").reshape(120, 160), samples(3) << 6)
    assert (infos[-1].width, infos[-1].k[0]) == (160, 1.26 * 160)
    assert [each.child_frame_id for each in transforms[0].transforms] == ["camera_optical"]


def test_a_stream_that_nobody_wants_is_not_even_read(tmp_path, start):
    run = camera_run(tmp_path / "run")
    (segment,) = run.glob("bags/*/*.mcap")
    with open_run(run) as opened:
        offset = list(opened.messages(["/camera/image"]))[30]._offset
    with segment.open("r+b") as file:
        file.seek(offset + 2000)
        file.write(bytes(100))
    assert reeds("replay", run, "--rate", 50).returncode == 0
    start.node("probes.Watcher")
    assert ended(replay := start.replay(run, "--lock-step")) == 1
    assert segment.name in replay.output.splitlines()[-1]
    assert "Traceback" not in replay.output


def test_a_paced_replay_never_waits_for_a_node_and_counts_what_it_missed(tmp_path, start):
    replay = start.replay(camera_run(tmp_path / "run"), "--paused")
    stalled = start.node("probes.Watcher")
    replay.wait_to_say("borrows")
    stalled.process.send_signal(signal.SIGSTOP)
    with onlooker() as ros:
        clocks = ros.listen(Clock, "/clock")
        ros.call(Trigger, "resume")
        wait_for(lambda: clocks and Time.from_msg(clocks[-1].clock).nanoseconds == stamp_ns(39))
    stalled.process.send_signal(signal.SIGCONT)
    assert ended(replay) == 0
    assert "got 2 of /camera/image, and missed 38" in replay.output
    assert stalled.notes("digest")[-1] == top_bits(39)


def test_loans_that_are_kept_never_change_and_too_many_end_only_that_node(tmp_path, start):
    keeper, greedy = start.node("probes.Keeper"), start.node("probes.Hoards")
    replay = start.replay(camera_run(tmp_path / "run"), "--lock-step", "--wait-for", 2)
    assert (ended(replay), ended(greedy)) == (0, 1)
    assert keeper.notes("unchanged") == [[True] * 8]
    assert "frame.pixels.copy()" in greedy.output
    assert "Traceback" not in greedy.output


def test_a_node_past_its_timeout_is_dropped_but_keeps_its_pixels(tmp_path, start):
    late = start.node("probes.Lingers", until=str(tmp_path / "go"))
    other = start.node("probes.Watcher")
    options = ("--lock-step", "--wait-for", 2, "--timeout", 3, "--loop", "--rate", 2)
    replay = start.replay(camera_run(tmp_path / "run"), *options)
    wait_for(lambda: len(other.notes("digest")) > 10)
    (tmp_path / "go").touch()
    assert (ended(late), late.notes("unchanged")) == (1, [True])
    assert "no answer within 3 s" in late.output
    assert "is lent no more of /camera/image" in replay.output


def test_lock_step_waits_whenever_its_last_node_has_left(tmp_path, start):
    replay = start.replay(camera_run(tmp_path / "run"), "--lock-step")
    for _ in range(30):
        with wait_for(lambda: rendezvous.connect("camera")) as connection:
            assert borrowing(connection).receive().kind == Kind.STEP
    node = start.node("probes.Watcher")
    assert ended(replay) == 0
    assert node.notes("stamp_ns")[-1] == stamp_ns(39)


def test_a_stream_serves_128_borrowers_and_tells_one_more_why_not(tmp_path, start):
    replay = start.replay(camera_run(tmp_path / "run", 2), "--lock-step", "--wait-for", 128)
    connect = partial(rendezvous.connect, "camera")
    channels = [borrowing(start.enter_context(wait_for(connect))) for _ in range(128)]
    assert {each.receive().kind for each in channels} == {Kind.STEP}
    # Its HELLO is there unread when the lender hangs up, and it looks only after that.
    replay.process.send_signal(signal.SIGSTOP)
    os.waitpid(replay.process.pid, os.WUNTRACED)
    with connect() as connection:
        (channel := Channel(connection, PATIENCE_S)).send(Kind.HELLO, b'{"version": 1}')
        replay.process.send_signal(signal.SIGCONT)
        (hang_up := select.poll()).register(connection, select.POLLHUP)
        assert hang_up.poll(1000 * PATIENCE_S)
        assert b"/camera/image has 128 borrowers, which is the limit" in channel.receive().body
    assert ended(late := start.node("probes.Watcher")) == 1
    assert "has 128 borrowers" in late.output


def test_a_node_that_cannot_borrow_is_told_why_and_what_there_is(tmp_path, start):
    run = camera_run(tmp_path / "run", 4)
    lent = "/camera/image, /reeds/prompts, camera, prompt"
    early = start.node("probes.Watcher", **{"inputs.camera": "/camera/img"})
    early.wait_to_say("waiting for /camera/img: nobody lends it; no replay or recording runs")
    replay = start.replay(run, "--lock-step")
    replay.wait_to_say(f"for 1 more to borrow {lent}")
    lost, large = start.node("probes.RightOnly"), start.node("probes.Watcher", preset="640x480@10")
    lost.wait_to_say("waiting for right: nobody lends it; lent on this machine in ROS domain")
    assert lost.output.rstrip().endswith(f": {lent}")
    assert ended(large) == 1
    assert "cannot fill the preset 640x480@10: the camera gives only 160x120" in large.output
    second = reeds("replay", run)
    assert (second.returncode, "ROS_DOMAIN_ID" in second.stderr) == (1, True)
    assert replay.stop() == 130


def test_a_node_outlives_a_killed_replay_and_follows_a_loop(tmp_path, start):
    run, node = camera_run(tmp_path / "run", 4), start.node("probes.Watcher")
    first = start.replay(run, "--lock-step", "--paused")
    first.wait_to_say("borrows")
    first.process.terminate()
    ended(first)
    start.replay(run, "--lock-step", "--loop", "--start", 0.05, "--rate", 1)
    wait_for(lambda: len(node.notes("stamp_ns")) >= 7)
    assert node.notes("stamp_ns")[:7] == [stamp_ns(index) for index in (1, 2, 3, 1, 2, 3, 1)]


def test_a_replay_and_its_node_end_while_others_come_and_go(program, tmp_path, start, monkeypatch):
    source, library = Path(__file__).with_name("slow_discovery.c"), tmp_path / "slow.so"
    subprocess.run([program("cc"), "-shared", "-fPIC", source, "-o", library, "-ldl"], check=True)
    monkeypatch.setenv("LD_PRELOAD", str(library))
    replay = start.replay(camera_run(tmp_path / "run", 2), "--lock-step")
    node = start.node("probes.Watcher")

    def has_ended(running):
        while passers:
            ros.node.destroy_publisher(passers.pop())
        passers.append(ros.node.create_publisher(Clock, "/passing", 1))
        return running.process.poll() is not None

    with onlooker() as ros:
        passers = []
        wait_for(partial(has_ended, replay), "the replay's end")
        node.process.send_signal(signal.SIGINT)
        wait_for(partial(has_ended, node), "the node's end")
    for each in (replay, node):
        assert (ended(each), "it leaves during a callback" in each.output) == (0, True)


def test_another_player_s_frames_are_decoded_and_lent_from_a_key_frame_on(tmp_path, start):
    run = camera_run(tmp_path / "run", codec="hevc")
    replay, node = start.replay(run, "--from-topics"), start.node("probes.Watcher")
    replay.wait_to_say("nothing publishes /camera/image")
    with playing(run, "--wait-for", "/camera/image", "--skip", "/camera/image:5", "--rate", 0.5):
        wait_for(lambda: stamp_ns(39) in node.notes("stamp_ns"))
    seen = dict(node.notes("stamp_ns", "digest"))
    assert seen.items() <= {stamp_ns(i): top_bits(i) for i in (*range(5), *range(10, 40))}.items()
    replay.stop()
    assert ": 4 frames of /camera/image lacked the frames before them" in replay.output


def test_real_packets_and_spokes_are_lent_as_evaluated_and_published(captures, tmp_path, start):
    for kind, capture, probe, keys in (
        ("velodyne", "velodyne/vls128_strongest.pcap", "Sweeps", ("stamp_ns", "digest")),
        ("halo", "navico-halo/halo24_dual_range.pcap.gz", "Turns", ("stamp_ns", "strength")),
    ):
        import_capture(captures / capture, run := tmp_path / kind, Request(kind))
        node = start.node(f"ranging_probes.{probe}")
        assert ended(start.replay(run, "--lock-step", "--end", 3)) == 0  # within a turn
        probes = PROBES.with_name("ranging_probes.py")
        evaluated = Evaluation(run, tmp_path / f"{kind}-out", {probe: probe}, probes, end_s=3)
        assert node.notes(*keys) == picked(evaluated.notes(probe, None), *keys) != []
        node.stop()
    start.replay(tmp_path / "velodyne", "--loop", "--rate", 0.1)
    with onlooker() as ros, open_run(tmp_path / "velodyne") as opened:
        clouds = ros.listen(PointCloud2, "/lidar/points", 2)
        cloud = wait_for(lambda: clouds)[0]
        stored = {
            each.stamp_ns: points.tobytes() for each, points in opened.clouds("/lidar/packets")
        }
    assert cloud.data.tobytes() == stored[header_ns(cloud)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--rate", 0), "above zero"),
        (("--start", 99), "nothing lies between"),
        (("--input", "camera=/image"), "/camera/image"),
        (("--from-topics", "--lock-step"), "drop --lock-step"),
    ],
)
def test_wrong_use_is_refused(tmp_path, capsys, arguments, message):
    with pytest.raises(SystemExit) as ending:
        sys.exit(main(["replay", *map(str, (camera_run(tmp_path / "run", 2), *arguments))]))
    assert (ending.value.code, message in capsys.readouterr().err) == (2, True)
