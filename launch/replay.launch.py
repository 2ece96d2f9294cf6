"""Plays a run, as `reeds replay` does, and perhaps starts algorithms that borrow from it."""

import runpy
from os.path import expanduser
from pathlib import Path

import yaml
from launch import Action, LaunchContext, LaunchDescription
from launch.actions import EmitEvent, OpaqueFunction, RegisterEventHandler
from launch.event_handlers import OnProcessExit
from launch.events.process import ShutdownProcess

SHARED = runpy.run_path(str(Path(__file__).with_name("shared.py")))
ARGUMENTS = {
    "run": (None, "a run or a plain bag"),
    "rate": ("", "run seconds per second; by default 1, or in lock-step no limit"),
    "lock_step": ("false", "wait for the algorithms at each step, and drop nothing"),
    "wait_for": ("", "begin when this many algorithms are there; by default, those started here"),
    "start": ("", "seconds into the run"),
    "end": ("", "seconds into the run, exclusive"),
    "paused": ("false", "begin paused"),
    "loop": ("false", "begin again at the end"),
    "input": ("", "ROLE=TOPIC, the stream that plays a role; or a list as in [a, b]"),
    "timeout": ("", "seconds that one step may take"),
    "from_topics": ("false", "take the run's messages from a player, such as ros2 bag play"),
}
ALGORITHM_ARGUMENTS = {
    "algorithm": (
        "",
        "one to start: a baseline's name, file.py:Name or package.module:Name, perhaps with NAME= "
        "in front; or a list",
    ),
    "preset": ("", "the algorithms' preset, such as 1280x720@10; by default, as recorded"),
    "params_file": ("", "a ROS parameter file for the algorithms"),
}


def nodes(context: LaunchContext) -> list[Action]:
    given = context.launch_configurations
    text, file = given["algorithm"], given["params_file"]
    specs = yaml.load(text, yaml.BaseLoader) if text.startswith("[") else [text] if text else []
    options = ["--ros-args", "--params-file", str(Path(file).expanduser())] if file else []
    algorithms = [
        SHARED["node"]("algorithm", given, ["preset"], arguments=[spec, *options])
        for spec in map(expanduser, specs)
    ]
    # Another player waits for nobody.
    is_paced_here = given["from_topics"].lower() not in ("true", "1")
    wait_for = given["wait_for"] or (str(len(specs)) if specs and is_paced_here else "")
    replay = SHARED["node"]("replay", {**given, "wait_for": wait_for}, ARGUMENTS)
    end = EmitEvent(event=ShutdownProcess(process_matcher=lambda action: action in algorithms))
    ending = RegisterEventHandler(OnProcessExit(target_action=replay, on_exit=[end]))
    return [ending, replay, *algorithms]


def generate_launch_description() -> LaunchDescription:
    declared = SHARED["declare"](ARGUMENTS | ALGORITHM_ARGUMENTS)
    return LaunchDescription([*declared, OpaqueFunction(function=nodes)])
