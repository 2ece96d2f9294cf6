"""The real `ros2` command, where it is installed. No package registry of CI has it."""

import json
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest
from boats import Anemometer, counts, verified, write_rig
from executables import Started, finished
from small_runs import camera_run

pytestmark = [
    pytest.mark.skipif(not shutil.which("ros2"), reason="the ros2 command is missing"),
    pytest.mark.usefixtures("own_network"),
]


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ROS_LOG_DIR", str(tmp_path / "ros-logs"))
    monkeypatch.setenv("AMENT_PREFIX_PATH", sys.prefix, prepend=os.pathsep)


def launch(file, **arguments):
    pairs = [f"{name}:={value}" for name, value in arguments.items()]
    return ["ros2", "launch", "reeds_ros", f"{file}.launch.py", *pairs]


@pytest.mark.parametrize("words", [["--version"], ["info", "--help"], ["info", "absent"], []])
def test_ros2_reeds_is_reeds(words):
    ours = finished([Path(sys.prefix, "bin/reeds"), *words])
    theirs = finished(["ros2", "reeds", *words])
    assert vars(theirs) | {"args": None} == vars(ours) | {"args": None}


@pytest.mark.parametrize("file", ["record", "replay", "evaluate"])
def test_a_launch_file_describes_its_arguments(file):
    done = finished([*launch(file), "--show-args"])
    assert "'run':" in done.stdout
    assert "no description given" not in done.stdout


def test_a_launched_evaluation_ends_and_fails_as_its_command_does():
    camera_run(Path("my run"), frames=4)
    words = launch(
        "evaluate", run="my run", algorithm="[water_detector, b=water_detector]", out="07"
    )
    assert finished(words).returncode == 0
    rows = json.loads(Path("07/result.json").read_text())["results"]
    assert [(row["algorithm"], row["frames_answered"]) for row in rows] == [
        ("water_detector", 4),
        ("b", 4),
    ]
    again = finished(words)
    assert again.returncode == 1
    assert "07 already exists" in again.stdout


def test_a_launched_replay_waits_for_its_algorithms_and_ends_them():
    camera_run(Path("run"), frames=4)
    algorithms = "[water_detector, b=water_detector]"
    done = finished(launch("replay", run="run", algorithm=algorithms, lock_step="true"))
    assert done.returncode == 0
    assert done.stdout.count("got 4 of /camera/image, and missed 0") == 2
    assert done.stdout.count("finished cleanly") == 3


def test_ctrl_c_leaves_a_launched_recording_whole(tmp_path):
    with Anemometer() as wind:
        words = launch("record", run="trip", config=write_rig(tmp_path, {"bow": wind.device}))
        with Started(tmp_path / "log", words, process_group=0) as recorder:
            recorder.wait_to_say("bow: recording")
            os.killpg(recorder.process.pid, signal.SIGINT)
            assert recorder.wait() == 0
    with verified(tmp_path / "trip") as run:
        assert counts(run, "bow")
