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
from dataclasses import replace
from itertools import dropwhile
from pathlib import Path

from pydantic import TypeAdapter

from reeds_ros.errors import ReedsError
from reeds_ros.evaluation.children import Children
from reeds_ros.lending.channel import Channel, ClosedError, socket_pair
from reeds_ros.replay.borrower import describe_exit
from reeds_ros.replay.plan import Algorithm, Plan
from reeds_ros.replay.programs.description import SUFFIXES, read_program
from reeds_ros.replay.programs.launching import APART, NODE_VARIABLES, Place, launch_of
from reeds_ros.replay.records import Control, unpack_error
from reeds_ros.sandbox.view import refuse_visible
from reeds_ros.sandbox.warden import Inmate, Warden, inner_exit_code
from reeds_ros.scoring.work_files import work_folder
from reeds_ros.submission.starting import Starter

# How long the replay node may be silent, and the scorer node may take over a batch of steps.
_SILENCE_S = 300.0
_WATCH_EVERY_S = 0.5


def environment_apart() -> dict[str, str]:
    return {**os.environ, **APART}


class LocalPass:
    def __init__(self, plan: Plan, run_number: int, out: Path) -> None:
        self._run_number = run_number
        self._out = out
        self._children = Children()
        self._nodes: dict[Channel, tuple[str, int]] = {}
        self._apart = environment_apart()
        self._warden, self._inmates = Warden(), dict[int, Inmate]()
        # Those that ask for a GPU come first, and so are spread evenly.
        boxed = sorted(plan.algorithms, key=lambda each: not (each.boxed and each.boxed.has_gpu))
        self._starters = {it.name: Starter(it, turn) for turn, it in enumerate(boxed) if it.boxed}
        given = {name: each.gpu.uuid for name, each in self._starters.items() if each.gpu}
        self._plan = replace(plan, given_gpus=given)
        refuse_visible([Path(plan.run), out] if self._starters else [])

    def run(self, progress: Callable[[float], None] = lambda _: None) -> None:
        with ExitStack() as channels, self._warden, self._children:
            self._start_nodes(channels)
            self._watch(progress)

    def _start_nodes(self, channels: ExitStack) -> None:
        visible = {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", **os.environ, **NODE_VARIABLES}
        fields: dict[str, object] = {
            "plan": TypeAdapter(Plan).dump_python(self._plan),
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
                channel.send(kind, json.dumps(self._stop(value)).encode())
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
        log, plan, fd = self._out / "logs" / f"{algorithm.name}.log", self._plan, borrower.fileno()
        if starter := self._starters.get(algorithm.name):
            inmate = self._warden.start(starter.box(fd, plan.timeout_s), log, [fd])
            self._inmates[inmate.process.pid] = inmate
            return self._children.adopt(inmate.process)
        program, scratch = None, work_folder(self._out).absolute() / "bridges"
        if algorithm.spec.endswith(SUFFIXES):
            program = read_program(Path(algorithm.spec), algorithm.parameters)
            scratch.mkdir(parents=True, exist_ok=True)
        place = Place(os.getpid(), self._apart, scratch, is_paced=plan.from_topics)
        words, variables, folder = launch_of(algorithm, program, fd, place, plan.timeout_s)
        return self._children.run(words, (borrower,), log, variables, folder)

    def _stop(self, pid: int) -> int | str | None:
        """As a Launcher does."""
        if (inmate := self._inmates.pop(pid, None)) is None:
            return self._children.stop(pid)
        inmate.inspect()
        exit_code = self._children.stop(pid)
        return inmate.breach or (exit_code and inner_exit_code(exit_code))
