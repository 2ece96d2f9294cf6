"""Nodes that know nothing of this project, evaluated through a bridge."""

import ast
import json
import re
import signal
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import psutil
import pytest
import yaml
from boats import REEDS, wait_for
from listening import Listener
from ranging import spokes
from small_runs import START_NS, TOPIC, cloud, imu, pinhole, samples, stamp_ns

from reeds_ros.codec import FrameFormat
from reeds_ros.drivers.driver import Context
from reeds_ros.drivers.halo import Halo
from reeds_ros.evaluation import evaluate
from reeds_ros.geometry import Trajectory
from reeds_ros.log import Calibration, Transform, open_run
from reeds_ros.log.messages import POINT_CLOUD, RADAR_SPOKES, nanoseconds, serialize
from reeds_ros.log.run_writer import create_run
from reeds_ros.truth import PoseTruth, Truth

EXAMPLES = Path(__file__).parents[2] / "examples"
NODES = Path(__file__).parents[1] / "plain_nodes.py"
FRAMES = 30


def node(name):
    return f"{sys.executable} {NODES} {name}"


def write_spec(folder, name, **keys):
    spec = {"task": "odometry", "command": node(name), "inputs": {"camera": "/image"}}
    path = folder / f"{name}.yaml"
    path.write_text(yaml.safe_dump({**spec, "output": "/pose", **keys}, sort_keys=False))
    return str(path)


class Bridged:
    """Evaluates nodes, given as names with the keys in which their files differ."""

    def __init__(self, run, folder, nodes, **options):
        self.out = folder / "out"
        specs = [write_spec(folder, name, **keys) for name, keys in nodes.items()]
        self.result = evaluate(run, specs, out=self.out, **options)
        self.rows = {row["algorithm"]: row for row in self.result["results"]}

    def log(self, name):
        return (self.out / self.rows[name]["log"]).read_text()

    def notes(self, name, topic=None):
        notes = map(json.loads, re.findall(r"NOTE (.*)", self.log(name)))
        return [note for note in notes if note.get("topic") == topic]


def parabola_run(path, frames=FRAMES, size=(160, 120)):
    stamps_ns = np.array([stamp_ns(index) for index in range(frames)])
    poses = np.tile(np.eye(4), (frames, 1, 1))
    poses[:, 0, 3] = (stamps_ns - START_NS) / 1e9
    poses[:, 1, 3] = poses[:, 0, 3] ** 2
    calibration = Calibration({TOPIC: pinhole("camera", size)})
    with create_run(path, calibration=calibration, simulated=True) as run:
        camera = run.camera(TOPIC, FrameFormat(*size, 10, "mono"), "bitplane")
        for index, each in enumerate(stamps_ns):
            camera.write(int(each), samples(index, size))
        run.add_truth(Truth(poses=PoseTruth("camera", Trajectory(stamps_ns, poses))))
    return path


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return parabola_run(tmp_path_factory.mktemp("parabola") / "run")


def test_the_same_detector_scores_the_same_loaned_and_unmodified(voyage, tmp_path):
    specs = [f"{EXAMPLES}/harbour.py:Harbour", f"{EXAMPLES}/unmodified/detector.yaml"]
    presets = ["3208x2200@10", "640x400@30"]
    rows = evaluate(voyage, specs, out=tmp_path / "out", presets=presets, end_s=0.28)["results"]
    for preset, frames in zip(presets, (3, 9), strict=True):
        by_transport = {row["transport"]: row for row in rows if row["preset"] == preset}
        loaned, copied = by_transport["loan"], by_transport["copy"]
        assert (copied["status"], copied["frames_answered"]) == ("ok", frames)
        assert copied["metrics"] == loaned["metrics"]
        assert copied["metrics"]["ap50"] > 0.2
        assert copied["unscored"] == loaned["unscored"]


def test_the_example_imports_nothing_of_this_project():
    source = ast.parse((EXAMPLES / "unmodified/detector.py").read_text())
    imports = [each for each in ast.walk(source) if isinstance(each, ast.Import | ast.ImportFrom)]
    assert imports
    assert not [each for each in imports if "reeds" in ast.unparse(each)]


@pytest.fixture(scope="module")
def trackers(run, tmp_path_factory):
    """All on the same topics, at once."""
    names = ("Late", "KeyFrames", "OnATimer", "Spinner", "SlowToLoad", "Delegates")
    names += ("WarmsUp", "ClosesALoop", "OnTheRunsClock", "Mute")
    chain = f"{node('Relay')} & {node('Prompt')} &"
    nodes = {name: {} for name in names}
    nodes["Chain"] = {"command": ["sh", "-c", chain], "inputs": {"camera": "raw"}}
    nodes["Hurried"] = {"command": node("ClosesALoop"), "deadline_s": 2}
    return Bridged(run, tmp_path_factory.mktemp("trackers"), nodes)


@pytest.mark.parametrize(
    ("name", "answered"),
    [
        *((name, FRAMES) for name in ("Late", "OnATimer", "SlowToLoad", "Chain")),
        *((name, FRAMES) for name in ("WarmsUp", "ClosesALoop", "OnTheRunsClock")),
        ("KeyFrames", FRAMES // 10),
        ("Spinner", FRAMES // 2),
    ],
)
def test_a_tracker_sees_every_frame_and_its_answers_go_to_their_own(trackers, name, answered):
    row = trackers.rows[name]
    assert (row["status"], row["frames_answered"]) == ("ok", answered), row["reason"]
    assert trackers.notes(name) == [{"frames": FRAMES}]
    assert row["metrics"]["ate_rmse_m"] < 1e-6
    assert "stray_outputs" not in json.dumps(row)


@pytest.mark.parametrize("name", ["Late", "KeyFrames", "Spinner"])
def test_no_step_of_a_late_or_sparse_tracker_waits_for_the_deadline(trackers, name):
    assert ", 0 steps ended by the deadline" in trackers.log(name)


def test_a_result_says_when_frames_may_have_overrun_the_node(trackers):
    unsure = {name for name, row in trackers.rows.items() if "unsure_steps" in row["unscored"]}
    assert unsure == {"Spinner", "Hurried"}
    assert trackers.rows["WarmsUp"]["cost"]["max_ms"] > 4000
    assert "the deadline ended" in trackers.rows["Hurried"]["unscored"]["unsure_steps"]


def test_a_result_says_when_a_node_gave_no_answers(trackers):
    silent = {name: row["unscored"].get("silence") for name, row in trackers.rows.items()}
    assert silent.pop("Mute") == "no answer came on /pose during the last 30 of its 30 frames"
    del silent["Hurried"]  # whether it is back before the last frame depends on the machine
    assert not any(silent.values())


def test_waiting_for_a_gpu_is_billed_as_time_and_not_as_cpu(trackers):
    cost = trackers.rows["KeyFrames"]["cost"]
    assert cost["max_ms"] > 250
    assert cost["cpu_ms"] < 25
    assert trackers.rows["Late"]["cost"]["cpu_ms"] > 10


def test_cost_and_pinning_cover_all_the_commands_processes(trackers):
    cost, notes = trackers.rows["Delegates"]["cost"], trackers.notes("Delegates")[:-1]
    assert cost["cpu_ms"] > 45
    assert cost["peak_memory_mb"] > 230
    assert [note["cores"] for note in notes] == [1] * FRAMES
    assert not any(map(psutil.pid_exists, notes[0]["pids"]))


def test_the_largest_frames_arrive_whole_in_a_best_effort_queue_of_one(tmp_path):
    size = (3208, 2200)
    inputs = {"camera": {"topic": "/image", "encoding": "rgb16"}}
    run = parabola_run(tmp_path / "run", 3, size)
    done = Bridged(run, tmp_path, {"Whole": {"inputs": inputs}}, presets="source@native")
    frames = (np.repeat(samples(index, size) << 6, 3) for index in range(3))
    expected = [{"crc": zlib.crc32(each), "encoding": "rgb16", "step": 3208 * 6} for each in frames]
    assert done.notes("Whole") == expected


POINTS = np.arange(40, dtype=np.float32).reshape(10, 4) * [1, 1, 1, 0]
ODD_TEXT = "a b; $(touch gone) {width} 'q"


@pytest.fixture(scope="module")
def witnessed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("witness")
    cameras = {"/l": pinhole("l"), "/r": pinhole("r", baseline_m=0.5)}
    calibration = Calibration(cameras, [Transform("base_link", "l", np.eye(4))])
    radar = Halo("radar", Halo.Settings(interface="127.0.0.1"), sink := Listener(), Context())
    for index in range(70):
        radar.feed(*spokes(index))
    radar.disconnect()
    roles = {"left": "/l", "right": "/r"}
    with create_run(folder / "run", roles=roles, calibration=calibration, simulated=True) as run:
        for offset, topic in enumerate(cameras):
            camera = run.camera(topic, FrameFormat(160, 120, 10, "mono"), "bitplane")
            for index in range(5):
                camera.write(stamp_ns(index), samples(100 * offset + index))
        for at_ns in (stamp_ns(index, 200) for index in range(40)):
            run.bag("imu").write("/imu", "sensor_msgs/msg/Imu", at_ns, imu(at_ns))
        for at_ns in map(stamp_ns, range(2)):
            run.bag("lidar").write("/c", POINT_CLOUD, at_ns, cloud(at_ns, POINTS.astype("f4")))
        for message in sink.messages["/radar/spokes"]:
            at_ns = nanoseconds(message.header.stamp)
            run.bag("radar").write("/spokes", RADAR_SPOKES, at_ns, serialize(message))
    (folder / "setup.bash").write_text('export SETTING="sourced with $# words" ROS_DOMAIN_ID=3\n')
    (folder / "orb.yaml").write_text("fx: {fx}\nb: {baseline}\nfps: {fps}\nk: {a: 1}\nt: '{{t}}'\n")
    inputs = {"imu": "imu", "right": "right/image", "left": "image"}
    keys = {
        "command": node("Witness {orb} {right.camera_info} {width}x{height}@{rate} {text} {n}"),
        "setup": "setup.bash",
        "templates": {"orb": "orb.yaml"},
        "parameters": {"n": 1e-5, "text": "unused"},
        "inputs": {**inputs, "lidar": "points", "radar": "radar"},
    }
    options = {"parameters": {"Witness": {"text": ODD_TEXT}}, "presets": "source@native"}
    return Bridged(folder / "run", folder, {"Witness": keys}, **options)


def test_every_kind_of_input_arrives_as_an_ordinary_message(witnessed):
    def seen(topic, key):
        return [note[key] for note in witnessed.notes("Witness", topic)]

    row = witnessed.rows["Witness"]
    assert (row["status"], row["frames_answered"]) == ("ok", 5), row["reason"]
    for first, topic in ((0, "image"), (100, "right/image")):
        frames = ((samples(first + index) >> 2).astype(np.uint8) for index in range(5))
        assert seen(topic, "crc") == list(map(zlib.crc32, frames))
    for topic in ("image", "right/image", "camera_info", "right/camera_info"):
        assert seen(topic, "stamp_ns") == list(map(stamp_ns, range(5)))
    assert seen("right/camera_info", "p")[0] == pytest.approx(pinhole("r", baseline_m=0.5).p)
    assert seen("imu", "stamp_ns") == [stamp_ns(index, 200) for index in range(40)]
    assert seen("points", "crc") == [zlib.crc32(np.pad(POINTS, ((0, 0), (0, 1))).astype("f4"))] * 2
    with open_run(witnessed.out.with_name("run")) as run:
        turns = [zlib.crc32(echoes) for _, echoes in run.turns("/spokes")]
    assert seen("radar", "crc") == turns
    assert len(turns) == 2
    assert set(seen("imu", "stamp_ns")) <= set(seen("clock", "stamp_ns"))
    assert seen("tf_static", "frames") == [["l"]]


def test_placeholders_are_filled_and_a_value_is_never_code(witnessed):
    (start,) = witnessed.notes("Witness", "start")
    settings, info = map(yaml.safe_load, start["files"].values())
    assert start["arguments"][2:] == ["160x120@20.0", ODD_TEXT, "1.0e-05"]
    assert settings == {"fx": 1.26 * 160, "b": 0.5, "fps": 20, "k": {"a": 1}, "t": "{t}"}
    projection = {"rows": 3, "cols": 4, "data": pytest.approx(pinhole("r", baseline_m=0.5).p)}
    assert (info["image_width"], info["projection_matrix"]) == (160, projection)
    assert start["setting"] == "sourced with 0 words"


def test_a_node_sees_no_other_node_than_its_bridge(witnessed):
    assert witnessed.notes("Witness", "end")[0]["nodes"] == ["reeds_bridge", "witness"]


EXISTING = "it subscribes to /image [Image], and publishes /pose [PoseStamped]"
FAULTS = {
    "WrongInput": (
        {"command": node("Prompt"), "inputs": {"camera": "/camera/image_raw"}},
        "timeout",
        f"it does not subscribe to /camera/image_raw (did you mean '/image'?); {EXISTING}",
    ),
    "WrongOutput": (
        {"command": node("Prompt"), "output": "/odom"},
        "timeout",
        f"it does not publish /odom (did you mean '/pose'?); {EXISTING}",
    ),
    "WantsJpeg": ({}, "crashed", "/image as sensor_msgs/msg/CompressedImage, but is given"),
    "GivesImages": ({}, "crashed", "/pose as sensor_msgs/msg/Image, but the task takes geometry"),
    "WantsADeadline": (
        {},
        "crashed",
        "QoS on /image cannot be met (Subscription deadline is less than publisher deadline); "
        + EXISTING,
    ),
    "NoNode": ({"command": "sleep 900"}, "timeout", "no ROS 2 node of it has appeared"),
    "NeverSpins": ({}, "timeout", "nothing came on /pose: it did not spin when its inputs began"),
    "Quits": ({"command": "true"}, "crashed", "its command exited with code 0"),
    "Missing": ({"command": "no_such_node", "setup": "empty"}, "crashed", "no_such_node"),
    "Dies": ({}, "crashed", "code 1, after printing: ValueError: lost [bold]track (in the step"),
    "DiesInACrowd": (
        {"command": ["sh", "-c", f"{node('Dies')} & sleep 900"]},
        "crashed",
        "the process of one of its nodes has ended",
    ),
    "Scripted": (
        {"command": ["sh", "-c", "echo {word}"], "parameters": {"word": "a; echo b"}},
        "crashed",
        "the shell would read the value of {word} as code",
    ),
}


@pytest.fixture(scope="module")
def faulty(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("faulty")
    (folder / "empty").touch()
    nodes = {name: keys for name, (keys, *_) in FAULTS.items()}
    return Bridged(run, folder, {**nodes, "Prompt": {}}, timeout_s=30)


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_named_and_is_the_nodes_own(faulty, name):
    _, status, reason = FAULTS[name]
    assert reason in faulty.rows[name]["reason"]
    assert faulty.rows[name]["status"] == status
    assert faulty.rows["Prompt"]["frames_answered"] == FRAMES


ONE_WAY = "Fast DDS left a connection between two ROS processes working only one way"


@pytest.fixture(scope="module")
def raced(run, tmp_path_factory, program):
    """Bridges listen on ports of the kernel's choice, which lie between these low and high ones."""
    folder = tmp_path_factory.mktemp("raced")
    source, library = Path(__file__).with_name("late_logical_port.c"), folder / "late.so"
    subprocess.run([program("cc"), "-shared", "-fPIC", source, "-o", library, "-ldl"], check=True)

    def racing(name, times, first_port, script):
        (delays := folder / name).mkdir()
        for number in range(times):
            (delays / str(number)).touch()
        settings = [f"LD_PRELOAD={library}", f"DELAYS={delays}", f"FIRST_PORT={first_port}"]
        return {"command": [*settings, "sh", "-c", script]}

    chain = racing("Chain", 1, 61001, f"{node('Relay')} & {node('Prompt')} &")
    nodes = {
        "Once": racing("Once", 1, 2000, node("Prompt")),
        "Always": racing("Always", 10, 2100, node("Prompt")),
        "Chain": {**chain, "inputs": {"camera": "raw"}},
        "Midway": racing("Midway", 1, 61101, node("StartsAnother")),
    }
    return Bridged(run, folder, nodes)


@pytest.mark.parametrize("name", ["Once", "Chain"])
def test_a_command_with_a_one_way_connection_is_started_again(raced, name):
    row = raced.rows[name]
    assert (row["status"], row["frames_answered"]) == ("ok", FRAMES), row["reason"]
    assert f"{ONE_WAY}, so it is started again" in raced.log(name)
    assert "unsure_steps" not in row["unscored"]


def test_a_node_that_is_never_reached_fails(raced):
    assert raced.rows["Always"]["status"] == "crashed"
    assert f"{ONE_WAY}, in each of 4 starts" in raced.rows["Always"]["reason"]


def test_a_result_says_when_a_later_connection_worked_one_way(raced):
    assert ONE_WAY in raced.rows["Midway"]["unscored"]["unsure_steps"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_nothing_outlives_an_interrupted_evaluation(run, tmp_path, number):
    spec, log = write_spec(tmp_path, "Delegates"), tmp_path / "out/logs/Delegates.log"
    command = [*REEDS, "evaluate", run, "--algorithm", spec, "--out", tmp_path / "out"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(lambda: log.exists() and "NOTE" in log.read_text(), "the first step")
            family = psutil.Process(process.pid).children(recursive=True)
            pids = json.loads(re.search(r"NOTE (.*)", log.read_text())[1])["pids"]
            assert set(pids) < {each.pid for each in family}
            assert "/dev/shm/fastrtps" not in Path(f"/proc/{pids[0]}/maps").read_text()
        finally:
            process.send_signal(number)
    _, alive = psutil.wait_procs(family, timeout=60)
    assert [each for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []
