"""`reeds replay`: plays a run to nodes that are started by hand."""

import argparse
from pathlib import Path

from reeds_ros.cli.run_arguments import add_part_arguments, inputs_of
from reeds_ros.cli.terminal import positive
from reeds_ros.errors import UsageError
from reeds_ros.nodes.player import replay
from reeds_ros.replay.live.player import Playback
from reeds_ros.replay.plan import Casting, Plan

_TIMEOUT_S = 60.0
_FOR_FILES_ONLY = ("rate", "lock_step", "wait_for", "start", "end", "paused", "loop")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", type=Path, metavar="RUN", help="a run or a plain bag")
    add(
        "--rate",
        type=positive,
        metavar="R",
        help="run seconds per second (default: 1, or in lock-step no limit)",
    )
    add("--lock-step", action="store_true", help="wait for every borrowing node at every message")
    add(
        "--wait-for",
        type=_count,
        metavar="N",
        help="start once this many nodes borrow (default: 0, or in lock-step 1)",
    )
    add_part_arguments(parser)
    add("--paused", action="store_true", help="wait for the service ~/resume or ~/step")
    add("--loop", action="store_true", help="start again at the end")
    add(
        "--timeout",
        type=positive,
        default=_TIMEOUT_S,
        metavar="S",
        help="seconds that one step may take (default: %(default)g)",
    )
    add(
        "--from-topics",
        action="store_true",
        help="decode and lend what another player, such as ros2 bag play, publishes of the run",
    )


def run(arguments: argparse.Namespace) -> int:
    given = [name for name in _FOR_FILES_ONLY if getattr(arguments, name)]
    if arguments.from_topics and given:
        flag = "--" + given[0].replace("_", "-")
        raise UsageError(f"with --from-topics the other player sets the pace, so drop {flag}")
    plan = Plan(
        str(arguments.run),
        algorithms=[],
        presets=[],
        inputs=inputs_of(arguments),
        start_s=arguments.start,
        end_s=arguments.end,
        timeout_s=arguments.timeout,
        isolate=False,
        from_topics=arguments.from_topics,
    )
    playback = Playback(
        rate=arguments.rate or (0.0 if arguments.lock_step else 1.0),
        lock_step=arguments.lock_step,
        wait_for=max(arguments.wait_for or 0, int(arguments.lock_step)),
        paused=arguments.paused,
        loop=arguments.loop,
    )
    with plan.open_run() as opened:
        replay(Casting(plan, opened), playback)
    return 0


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of zero or more")
    return int(text)
