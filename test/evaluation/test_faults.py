"""One algorithm's fault is its own, and nothing outlives an evaluation."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from small_runs import PROBES, Evaluation, camera_run

from reeds_ros.errors import DataError
from reeds_ros.evaluation import evaluate
from reeds_ros.log import open_run

PRESETS = ["source@native", "80x60@10"]
FAULTS = {
    "Raises": ("crashed", "ValueError: <b>no boats</b> today (in the step at 1700000000.15"),
    "Exits": ("crashed", "exited with code 3"),
    "Segfaults": ("crashed", "SIGSEGV"),
    "Scribbles": ("crashed", "SIGSEGV"),
    "Hangs": ("timeout", "no answer within 5 s"),
    "Killed": ("crashed", "SIGKILL"),
    "AnswersNan": ("invalid_output", "finite"),
    "AnswersAPose": ("invalid_output", "PoseStamped"),
    "AnswersAList": ("invalid_output", "a list, which is not a ROS message"),
    "AnswersANumberAsClass": ("invalid_output", "class_id takes str, not int"),
    "Hoards": ("crashed", "more than 8 loans of camera; copy"),
    "Cheats": ("crashed", "does not allow the role 'ais'"),
    "CheatsPastTheApi": ("crashed", "does not allow the role 'gnss'"),
    "TooManifold": ("crashed", "it has 65 subscriptions; the limit is 64"),
    "PublishesEarly": ("crashed", "outside a step"),
    "PublishesLate": ("crashed", "outside a step"),
    "Cancelled": ("crashed", "CancelledError"),
    "Choosy": ("crashed", "too big"),
    "Forgetful": ("crashed", "super().__init__"),
    "InvalidThenDead": ("invalid_output", "finite"),
    "Honset": ("crashed", "did you mean 'Honest'"),
    "Probe": ("crashed", "no parameter 'encodin'; did you mean 'encoding'"),
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return camera_run(tmp_path_factory.mktemp("faults") / "run", 80)


@pytest.fixture(scope="module")
def alone(run):
    return Evaluation(run, run.parent / "alone", {"Honest": "Honest"}, presets=PRESETS)


@pytest.fixture(scope="module")
def crowded(run):
    """Under load too: from the first frames on, a busy process competes for each core."""
    spin, load = ["sh", "-c", "while :; do :; done"], []

    def start_load(share):
        if 0 < share < 1 and not load:
            load.extend(subprocess.Popen(spin) for _ in list(os.sched_getaffinity(0))[:2])

    try:
        evaluation = Evaluation(
            run,
            run.parent / "crowded",
            {name: name for name in (*FAULTS, "Honest")},
            presets=PRESETS,
            parameters={"Probe": {"encodin": "rgb8"}},
            timeout_s=5,
            progress=start_load,
        )
    finally:
        for process in load:
            process.kill()
            process.wait()
    assert load
    return evaluation


def stored_outputs(evaluation, preset):
    with open_run(evaluation.out / evaluation.row("Honest", preset)["outputs"]) as bag:
        return [(each.topic, each.stamp_ns, bytes(each.data)) for each in bag.messages()]


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_gets_its_status_reason_and_log(crowded, name):
    row, (status, reason) = crowded.row(name), FAULTS[name]
    assert row["status"] == status
    assert reason in row["reason"]
    assert row["metrics"].get("ap") is None
    assert reason in crowded.log(name)


@pytest.mark.parametrize("name", ["Raises", "Segfaults", "Hangs"])
def test_the_log_shows_where_it_happened(crowded, name):
    assert "in misbehave" in crowded.log(name)


@pytest.mark.parametrize("name", ["Raises", "Hoards", "Cancelled", "Choosy"])
def test_an_instance_fails_alone_while_its_process_lives(crowded, name):
    row = crowded.row(name, "80x60@10")
    assert (row["status"], row["frames_offered"]) == ("ok", 40)


@pytest.mark.parametrize("preset", PRESETS)
def test_outputs_are_the_same_alone_and_in_a_crowd_under_load(alone, crowded, preset):
    outputs = stored_outputs(alone, preset)
    assert len(outputs) > 80
    assert outputs == stored_outputs(crowded, preset)
    metrics = alone.row("Honest", preset)["metrics"]
    assert 0 < metrics["ap"] < 1
    assert metrics == crowded.row("Honest", preset)["metrics"]


def test_the_fate_of_a_process_does_not_depend_on_when_the_scorer_speaks(crowded):
    assert "SIGABRT" in crowded.row("InvalidThenDead", "80x60@10")["reason"]


def test_an_isolated_instance_survives_the_constructor_of_another(run, tmp_path):
    rows = Evaluation(run, tmp_path, {"a": "Choosy"}, presets=PRESETS, isolate=True).rows("a")
    assert [row["status"] for row in rows] == ["crashed", "ok"]


def test_a_module_that_starts_ros_itself_is_told_so_at_once(run, tmp_path):
    (tmp_path / "eager.py").write_text(
        "import rclpy\nrclpy.init()\nrclpy.spin(rclpy.create_node('a'))"
    )
    result = evaluate(run, f"{tmp_path}/eager.py:Eager", out=tmp_path / "out")
    assert "__main__" in result["results"][0]["reason"]


def test_a_dead_algorithms_children_are_ended_too(crowded):
    (note,) = crowded.notes("Killed")
    assert not is_running(note["child"])


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)


@pytest.mark.parametrize(
    ("victim", "how", "exit_code", "message"),
    [
        ("reeds_ros.cli", signal.SIGINT, 130, "interrupted"),
        ("reeds_ros.cli", signal.SIGKILL, -9, ""),
        ("reeds_ros.nodes.replay", signal.SIGKILL, 1, "the replay node was killed by SIGKILL"),
        ("reeds_ros.nodes.scorer", signal.SIGKILL, 1, "the scorer node was killed by SIGKILL"),
    ],
)
def test_nothing_outlives_an_interrupted_evaluation(
    run, tmp_path, monkeypatch, victim, how, exit_code, message
):
    if "scorer" in victim:  # like any discoverable node, it would leave Fast DDS's own files
        monkeypatch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", "OFF")
        monkeypatch.setenv("FASTDDS_BUILTIN_TRANSPORTS", "UDPv4")
    shared_before = set(Path("/dev/shm").iterdir())
    command = [sys.executable, "-m", "reeds_ros.cli", "evaluate", run, "--out", tmp_path / "out"]
    with subprocess.Popen(
        [*command, "--algorithm", f"{PROBES}:Dawdles"], stderr=subprocess.PIPE, text=True
    ) as reeds:
        try:
            log = tmp_path / "out/logs/dawdles.log"
            wait_until(lambda: log.exists() and "started" in log.read_text())
            family = [
                psutil.Process(reeds.pid),
                *psutil.Process(reeds.pid).children(recursive=True),
            ]
            assert len(family) == 5
            shared = {Path(each.path) for member in family for each in member.memory_maps()}
            assert any("memfd:reeds" in str(each) for each in shared)
            next(each for each in family if victim in each.cmdline()).send_signal(how)
            _, errors = reeds.communicate(timeout=30)
        finally:
            reeds.kill()
    assert reeds.returncode == exit_code
    assert message in errors
    assert "Traceback" not in errors
    # Pools have no name, so they are gone once these are.
    wait_until(lambda: not any(is_running(each.pid) for each in family), 15)
    left = (set(Path("/dev/shm").iterdir()) - shared_before) & shared
    # Every ROS process on the machine shares these two kinds, so another may still need them.
    assert [each for each in left if not each.name.startswith(("fastrtps_port", "lttng"))] == []
    if how == signal.SIGINT:  # the same folder serves for another try
        evaluated = Evaluation(run, tmp_path / "out", {"dawdles": "Probe"}, end_s=0.2)
        assert evaluated.row("dawdles")["status"] == "ok"
        assert "started" in log.read_text()


@pytest.mark.parametrize("damage", ["cut", "flipped"])
def test_a_damaged_run_is_an_error_that_names_the_file_and_the_place(run, tmp_path, damage):
    copy = shutil.copytree(run, tmp_path / "run")
    (segment,) = copy.glob("bags/*/*.mcap")
    content = bytearray(segment.read_bytes())
    middle = len(content) * 3 // 4
    content[middle] ^= 1
    segment.write_bytes(content[:middle] if damage == "cut" else content)
    before = set(psutil.Process().children())
    with pytest.raises(DataError, match=rf"{segment.name}, .*byte \d+"):
        Evaluation(copy, tmp_path / "out", {"Honest": "Honest"})
    assert set(psutil.Process().children()) <= before
    assert {each.name for each in tmp_path.glob("out/*")} <= {"logs"}


def test_the_command_exits_with_one_when_an_instance_fails(run, tmp_path):
    command = [sys.executable, "-m", "reeds_ros.cli", "evaluate", run, "--out", tmp_path, "--json"]
    done = subprocess.run(
        [*command, "--algorithm", f"{PROBES}:Raises"], capture_output=True, check=False, timeout=120
    )
    assert done.returncode == 1
    assert json.loads(done.stdout) == json.loads((tmp_path / "result.json").read_text())
