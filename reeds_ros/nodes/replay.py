"""The replay node: lends one run to the algorithms, and passes their steps to the scorer node."""

import json
import os
import resource
import signal
import sys
import threading
import time
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from typing import Any

from pydantic import TypeAdapter
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node

from reeds_ros.lending.channel import Channel, Envelope
from reeds_ros.lending.middleware import destroy_last
from reeds_ros.nodes.child import run_as_child
from reeds_ros.replay.lock_step import LockStepReplay
from reeds_ros.replay.one_pass import Pass
from reeds_ros.replay.plan import Casting, Plan
from reeds_ros.replay.records import Control
from reeds_ros.replay.scorer_link import ScorerLink

_PROGRESS_EVERY_S = 0.5


class ReplayNode(Node):  # type: ignore[misc]
    """Algorithms' processes belong to the parent, which starts and stops them on request."""

    def __init__(self, control: Channel) -> None:
        super().__init__("replay", namespace="reeds", start_parameter_services=False)
        self._control = control
        self._asking = threading.Lock()
        self._started: set[int] = set()

    def start(self, algorithm: int) -> tuple[int, int]:
        reply = self._ask(Control.START, algorithm)
        self._started.add(pid := json.loads(reply.body))
        return pid, reply.fds[0]

    def stop(self, pid: int) -> int | str | None:
        self._started.discard(pid)
        exit_code: int | str | None = json.loads(self._ask(Control.STOP, pid).body)
        return exit_code

    def kill_algorithms(self) -> None:
        """If the parent is killed, the kernel ends them, but not what they have started."""
        for pid in list(self._started):
            with suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGKILL)

    def _ask(self, kind: Control, value: object) -> Envelope:
        with self._asking:
            self._control.send(kind, json.dumps(value).encode())
            return self._control.receive()

    def replay(self, plan: Plan, scorer: ScorerLink) -> None:
        with plan.open_run() as run:
            replay = self._pass(Casting(plan, run), scorer)
            done: Future[None] = Future()

            def work() -> None:
                try:
                    replay.run()
                    done.set_result(None)
                except BaseException as error:  # noqa: BLE001 - raised again below
                    done.set_exception(error)

            self.get_logger().info(f"replaying {plan.run} to {len(plan.algorithms)} algorithms")
            threading.Thread(target=work, daemon=True).start()
            executor = SingleThreadedExecutor()
            executor.add_node(self)
            while not done.done():
                if plan.from_topics:
                    _spin(executor, _PROGRESS_EVERY_S)
                else:
                    wait([done], _PROGRESS_EVERY_S)
                self._control.send(Control.PROGRESS, json.dumps(replay.share_done()).encode())
            done.result()

    def _pass(self, casting: Casting, scorer: ScorerLink) -> Pass:
        if not casting.plan.from_topics:
            return LockStepReplay(casting, self, scorer)
        # Imported only here, since each run of a data set pays for this node's start.
        from reeds_ros.nodes.topic_source import TopicSource
        from reeds_ros.replay.paced.replay import PacedReplay

        subscribe = partial(TopicSource, self, casting.run)
        return PacedReplay(casting, self, scorer, subscribe, self._notify)

    def _notify(self, sentence: str) -> None:
        self._control.send(Control.NOTICE, json.dumps(sentence).encode())


def _spin(executor: SingleThreadedExecutor, span_s: float) -> None:
    until_s = time.monotonic() + span_s
    while time.monotonic() < until_s:
        executor.spin_once(span_s)


def _allow_many_sockets() -> None:
    """Isolated instances need a socket each, which can be more than the usual 1,024."""
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))


def _work(control: Channel, fields: dict[str, Any], scorer: Channel) -> None:
    _allow_many_sockets()
    scorer.set_timeout(fields["scorer_timeout_s"])
    node = ReplayNode(control)
    try:
        plan = TypeAdapter(Plan).validate_python(fields["plan"])
        node.replay(plan, ScorerLink(scorer, fields["scorer_pid"]))
    except BaseException:
        node.kill_algorithms()
        raise
    finally:
        destroy_last(node)


if __name__ == "__main__":
    run_as_child(_work, *sys.argv[1:4])
