"""The command that starts one process of an algorithm, on this machine or in a sandbox."""

import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from reeds_ros.lending.confinement import thread_limits
from reeds_ros.replay.plan import Algorithm
from reeds_ros.replay.programs.command import filled_words, own_environment, wrapped
from reeds_ros.replay.programs.description import Program
from reeds_ros.replay.programs.ports import RMW

NODE_VARIABLES = {**thread_limits(1), "PYTHONHASHSEED": "0", "RCUTILS_COLORIZED_OUTPUT": "0"}
# For a node that talks to no other, and leaves nothing in /dev/shm when it is killed.
APART = {
    **NODE_VARIABLES,
    "ROS_AUTOMATIC_DISCOVERY_RANGE": "OFF",
    "FASTDDS_BUILTIN_TRANSPORTS": "UDPv4",
    "ROS_STATIC_PEERS": "",
}


class Place(NamedTuple):
    """Where it runs. `enter` comes before its own command, and `within` is as for read_program."""

    parent_pid: int
    variables: Mapping[str, str]
    scratch: Path
    enter: Sequence[str] = ()
    within: str | None = None
    is_paced: bool = False


class Launch(NamedTuple):
    words: list[str]
    variables: Mapping[str, str]
    folder: Path | None = None


def module_words(module: str, parent_pid: int, *fds: int) -> list[str]:
    # -P keeps a source tree in the working directory from hiding the installed package.
    return [sys.executable, "-P", "-u", "-m", module, *map(str, (parent_pid, *fds))]


def python_spec(algorithm: Algorithm) -> str:
    """As `load_class` takes it."""
    return f"{algorithm.spec}@{algorithm.task}" if algorithm.task else algorithm.spec


def launch_of(
    algorithm: Algorithm, program: Program | None, socket_fd: int, place: Place, timeout_s: float
) -> Launch:
    """`program` is what its YAML file says, if it has one."""
    if program is None:
        host = module_words("reeds_ros.algorithm.host", place.parent_pid, socket_fd)
        return Launch([*place.enter, *host, python_spec(algorithm)], place.variables)
    if algorithm.transport == "copy":
        settings = {
            "parameters": algorithm.parameters,
            "timeout_s": timeout_s,
            "is_paced": place.is_paced,
            "folder": str(place.scratch),
            "enter": place.enter,
            "within": place.within,
        }
        bridge = module_words("reeds_ros.nodes.bridge", place.parent_pid, socket_fd)
        variables = {**place.variables, "RMW_IMPLEMENTATION": RMW}
        return Launch([*bridge, algorithm.spec, json.dumps(settings)], variables)
    words = wrapped(filled_words(program.command, {"socket": socket_fd}), program.setup, {})
    folder = Path(algorithm.spec).parent
    return Launch([*place.enter, *words], own_environment(place.variables), folder)
