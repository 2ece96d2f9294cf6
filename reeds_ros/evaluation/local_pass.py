"""Starts and watches the replay node, the scorer node and the algorithms of one run."""

import json
import logging
import os
import selectors
import socket
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict
from itertools import dropwhile
from pathlib import Path

from reeds_ros.errors import ReedsError
from reeds_ros.evaluation.children import Children
from reeds_ros.evaluation.specs import python_spec
from reeds_ros.lending.channel import Channel, ClosedError, socket_pair
from reeds_ros.lending.confinement import thread_limits
from reeds_ros.replay.borrower import describe_exit
from reeds_ros.replay.plan import Algorithm, Plan
from reeds_ros.replay.programs.command import filled_words, own_environment, wrapped
from reeds_ros.replay.programs.description import SUFFIXES, read_program
from reeds_ros.replay.programs.ports import RMW
from reeds_ros.replay.records import Control, unpack_error
from reeds_ros.scoring.work_files import work_folder

# How long the replay node may be silent, and the scorer node may take over a batch of steps.
_SILENCE_S = 300.0
_WATCH_EVERY_S = 0.5

_COMMON = {**thread_limits(1), "PYTHONHASHSEED": "0", "RCUTILS_COLORIZED_OUTPUT": "0"}


def environment_apart() -> dict[str, str]:
    """For a node that talks to no other, and leaves nothing in /dev/shm when it is killed."""
    apart = {"ROS_AUTOMATIC_DISCOVERY_RANGE": "OFF", "FASTDDS_BUILTIN_TRANSPORTS": "UDPv4"}
    return {**os.environ, **_COMMON, **apart, "ROS_STATIC_PEERS": ""}


class LocalPass:
    def __init__(self, plan: Plan, run_number: int, out: Path) -> None:
        self._plan = plan
        self._run_number = run_number
        self._out = out
        self._children = Children()
        self._nodes: dict[Channel, tuple[str, int]] = {}
        self._apart = environment_apart()

    def run(self, progress: Callable[[float], None] = lambda _: None) -> None:
        with ExitStack() as channels, self._children:
            self._start_nodes(channels)
            self._watch(progress)

    def _start_nodes(self, channels: ExitStack) -> None:
        visible = {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", **os.environ, **_COMMON}
        fields: dict[str, object] = {
            "plan": asdict(self._plan),
            "run_number": self._run_number,
            "out": str(self._out),
            "scorer_timeout_s": _SILENCE_S,
        }
        environments = (visible, visible if self._plan.from_topics else self._apart)
        nodes = zip(("scorer", "replay"), environments, socket_pair(), strict=True)
        ros_words = list(dropwhile(lambda word: word != "--ros-args", sys.argv))
        for name, environment, peer in nodes:
            ours, theirs = socket_pair()
            channel = channels.enter_context(closing(Channel(ours, _SILENCE_S)))
            module, log = f"reeds_ros.nodes.{name}", self._node_log(name)
            pid = self._children.start(
                module, (theirs, peer), ros_words, log, environment, polite=True
            )
            self._nodes[channel] = name, pid
            fields[f"{name}_pid"] = pid
            channel.send(Control.PLAN, json.dumps(fields).encode())

    def _node_log(self, name: str) -> Path:
        return self._out / "logs" / f"reeds.{name}.log"  # no algorithm's name has a dot

    def _watch(self, progress: Callable[[float], None]) -> None:
        started_s = heard_s = time.monotonic()
        with selectors.PollSelector() as selector:
            for channel in self._nodes:
                selector.register(channel, selectors.EVENT_READ, channel)
            while running := len(selector.get_map()):
                for key, _ in selector.select(_WATCH_EVERY_S):
                    if not self._answer(key.data, progress):
                        selector.unregister(key.data)
                    heard_s = time.monotonic()
                self._children.clear_after_the_dead()
                # The final scoring is silent, and grows with the run as the replay did.
                allowed_s = _SILENCE_S + (100 * (heard_s - started_s) if running == 1 else 0)
                if time.monotonic() > heard_s + allowed_s and not selector.select(0):
                    name = "scorer" if running == 1 else "replay"
                    raise ReedsError(f"the {name} node has been silent for {allowed_s:.0f} s")

    def _answer(self, channel: Channel, progress: Callable[[float], None]) -> bool:
        """False once the node has finished."""
        try:
            request = channel.receive()
        except ClosedError:
            name, pid = self._nodes[channel]
            how = describe_exit(self._children.stop(pid))
            raise ReedsError(f"the {name} node {how}; its log is {self._node_log(name)}") from None
        kind, body = request.kind, request.body
        if kind == Control.ERROR:
            raise unpack_error(body)
        value = json.loads(body or "null")
        with suppress(ClosedError):  # the next receive will tell
            if kind == Control.PROGRESS:
                progress(value)
            elif kind == Control.STOP:
                channel.send(kind, json.dumps(self._children.stop(value)).encode())
            elif kind == Control.START:
                self._start_algorithm(channel, value)
            elif kind == Control.NOTICE:
                logging.getLogger("reeds").warning("%s", value)
        return kind != Control.FINISHED

    def _start_algorithm(self, replay: Channel, index: int) -> None:
        lender, borrower = socket_pair()
        with lender, borrower:
            pid = self._start_borrower(self._plan.algorithms[index], borrower)
            replay.send(Control.START, json.dumps(pid).encode(), lender.fileno())

    def _start_borrower(self, algorithm: Algorithm, borrower: socket.socket) -> int:
        log, spec = self._out / "logs" / f"{algorithm.name}.log", algorithm.spec
        start, sockets = self._children.start, (borrower,)
        if not spec.endswith(SUFFIXES):
            arguments = (python_spec(algorithm),)
            return start("reeds_ros.algorithm.host", sockets, arguments, log, self._apart)
        if algorithm.transport == "copy":
            (folder := work_folder(self._out).absolute() / "bridges").mkdir(
                parents=True, exist_ok=True
            )
            settings = {
                "parameters": algorithm.parameters,
                "timeout_s": self._plan.timeout_s,
                "is_paced": self._plan.from_topics,
                "folder": str(folder),
            }
            environment = {**self._apart, "RMW_IMPLEMENTATION": RMW}
            return start(
                "reeds_ros.nodes.bridge", sockets, (spec, json.dumps(settings)), log, environment
            )
        program = read_program(Path(spec), algorithm.parameters)
        words = filled_words(program.command, {"socket": borrower.fileno()})
        command, environment = wrapped(words, program.setup, {}), own_environment(self._apart)
        return self._children.run(command, sockets, log, environment, Path(spec).parent)
