"""`ros2 run reeds_ros scorer`: scores the topic of a node that is already running."""

import argparse
import re
import signal
import threading
from dataclasses import replace
from pathlib import Path

from reeds_ros.cli.option_flag import add_option_flag
from reeds_ros.cli.result_tables import exit_code, print_result
from reeds_ros.cli.run_arguments import add_part_arguments, add_truth_arguments, inputs_of
from reeds_ros.cli.terminal import positive
from reeds_ros.nodes.heard_frames import heard_instance
from reeds_ros.nodes.topic_scorer import score_topic
from reeds_ros.replay.plan import Casting, Plan
from reeds_ros.scoring.scorers import SCORERS
from reeds_ros.scoring.settings import options_of
from reeds_ros.tasks import TASKS, find_task
from reeds_ros.tasks.options import resolve

_TIMEOUT_S = 60.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", type=Path, metavar="RUN", help="the run or plain bag that is played")
    add("--task", required=True, help=f"one of {', '.join(TASKS)}")
    add("--topic", required=True, help="where the node answers, such as /harbour/results")
    add("--out", required=True, type=Path, metavar="DIR", help="a new folder")
    add("--preset", help="that of the node's frames (default: as recorded)")
    add("--role", help="the input whose frames it answers (default: the task's, or a camera)")
    add_option_flag(parser)
    add_truth_arguments(parser)
    add_part_arguments(parser)
    add(
        "--timeout",
        type=positive,
        default=_TIMEOUT_S,
        metavar="S",
        help="seconds to wait for the topic's publisher and, if no player is seen, for the next "
        "answer (default: %(default)g)",
    )


def run(arguments: argparse.Namespace) -> int:
    task = find_task(arguments.task)
    options: dict[str, object] = dict(arguments.option)
    resolve(task.name, SCORERS[task.name].OPTIONS, options)  # one that it lacks is a mistake
    options_of(task.name, options, {})
    plan = Plan(
        str(arguments.run),
        algorithms=[],
        presets=[arguments.preset] if arguments.preset else [],
        inputs=inputs_of(arguments),
        start_s=arguments.start,
        end_s=arguments.end,
        timeout_s=arguments.timeout,
        isolate=False,
        truth=arguments.truth,
        truth_frame=arguments.truth_frame,
    )
    name = "_".join(re.findall(r"[A-Za-z0-9]+", arguments.topic.removesuffix("/results")))[:100]
    stopping = threading.Event()  # Ctrl-C ends the listening; the results are still written
    with plan.open_run() as opened:
        casting = Casting(plan, opened)
        instance = heard_instance(casting, name or "results", task, arguments.role)
        instance = replace(instance, options=options)
        for each in (signal.SIGINT, signal.SIGTERM):
            signal.signal(each, lambda *_: stopping.set())
        result = score_topic(casting, instance, arguments.topic, arguments.out, stopping.is_set)
    print_result(result, arguments.out)
    return exit_code(result)
