import argparse
import re
from pathlib import Path

import yaml

from reeds_ros.cli.option_flag import add_option_flag
from reeds_ros.cli.result_tables import exit_code, print_result
from reeds_ros.cli.run_arguments import add_part_arguments, add_truth_arguments, inputs_of
from reeds_ros.cli.terminal import positive, print_json, progress_bar
from reeds_ros.errors import UsageError
from reeds_ros.evaluation.api import DEFAULT_TIMEOUT_S, evaluate


def add_arguments(parser: argparse.ArgumentParser) -> None:
    def repeated(flag: str, metavar: str, meaning: str, *, required: bool = False) -> None:
        help_text = f"{meaning}; may be repeated"
        parser.add_argument(
            flag, action="append", default=[], metavar=metavar, help=help_text, required=required
        )

    meaning = "a run, a folder of runs or a plain bag"
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help=meaning)
    repeated(
        "--algorithm",
        "[NAME=]SPEC",
        "a baseline's name, file.py:Name, package.module:Name, file.yaml or an endpoint's URL",
        required=True,
    )
    repeated("--task", "[NAME=]TASK", "the task of the functions and endpoints, or of one")
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="a new folder")
    repeated("--preset", "PRESET", "such as 1280x720@10 (default: all that the run can fill)")
    repeated("--param", "NAME.KEY=VALUE", "a ROS parameter or keyword argument of NAME")
    add_option_flag(parser, "[NAME.]KEY=VALUE")
    parser.add_argument("--split", metavar="NAME", help="only the runs of this split")
    add_part_arguments(parser)
    add_truth_arguments(parser)
    parser.add_argument(
        "--timeout",
        type=positive,
        default=DEFAULT_TIMEOUT_S,
        metavar="S",
        help="seconds that one step may take (default: %(default)g)",
    )
    parser.add_argument("--isolate", action="store_true", help="a process for each instance")
    parser.add_argument(
        "--from-topics",
        action="store_true",
        help="take the run's messages from a player, such as ros2 bag play, at its pace",
    )
    meaning = "decode on the GPU what is borrowed there, from lossless HEVC (untested)"
    parser.add_argument("--nvdec", action="store_true", help=meaning)
    parser.add_argument(
        "--smoke",
        action="store_true",
        help="try a few frames first, and stop if any instance fails",
    )
    meaning = "go on with the same evaluation in DIR, and keep the runs that it has finished"
    parser.add_argument("--resume", action="store_true", help=meaning)
    parser.add_argument("--ray", metavar="ADDRESS", help="run the passes on this Ray cluster")
    parser.add_argument("--json", action="store_true", help="print only result.json")


def run(arguments: argparse.Namespace) -> int:
    parameters: dict[str, dict[str, object]] = {}
    for text in arguments.param:
        target, value = _split(text, "=", "--param takes NAME.KEY=VALUE", text)
        name, key = _split(target, ".", "--param takes NAME.KEY=VALUE", text)
        parameters.setdefault(name, {})[key] = parameter_value(value)
    with progress_bar("Evaluating") as progress:
        result = evaluate(
            arguments.runs,
            arguments.algorithm,
            task=_tasks(arguments.task),
            out=arguments.out,
            presets=arguments.preset,
            parameters=parameters,
            options=dict(arguments.option),
            inputs=inputs_of(arguments),
            split=arguments.split,
            truth=arguments.truth,
            truth_frame=arguments.truth_frame,
            start_s=arguments.start,
            end_s=arguments.end,
            timeout_s=arguments.timeout,
            isolate=arguments.isolate,
            from_topics=arguments.from_topics,
            nvdec=arguments.nvdec,
            smoke=arguments.smoke,
            resume=arguments.resume,
            ray=arguments.ray,
            progress=progress,
        )
    if arguments.json:
        print_json(result)
    else:
        print_result(result, arguments.out)
    return exit_code(result)


def _tasks(texts: list[str]) -> dict[str, str]:
    tasks: dict[str, str] = {}
    for name, _, task in (text.rpartition("=") for text in texts):
        if tasks.setdefault(name, task) != task:
            raise UsageError(f"{tasks[name]} and {task} are both given: use --task NAME=TASK")
    return tasks


def _split(text: str, separator: str, rule: str, whole: str) -> tuple[str, str]:
    before, found, after = text.partition(separator)
    if not (before and found):
        raise UsageError(f"{rule}, not {whole!r}")
    return before, after


def parameter_value(text: str) -> object:
    """A boolean, a number or a list of them, and otherwise the text itself, less any quotes."""
    try:
        node = yaml.compose(text) if text.startswith(("[", "'", '"')) else None
    except (yaml.YAMLError, RecursionError):
        node = None
    if isinstance(node, yaml.SequenceNode):
        if not all(isinstance(each, yaml.ScalarNode) for each in node.value):
            raise UsageError(f"a parameter's list cannot hold a list or a mapping: {text!r:.60}")
        return [
            each.value if getattr(each, "style", True) else _plain(each.value)
            for each in node.value
        ]
    return node.value if isinstance(node, yaml.ScalarNode) else _plain(text)


def _plain(text: str) -> object:
    # Not by YAML's rules, where 1e-3 is text, 010 is eight and 1:30 is ninety.
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if re.fullmatch(r"[-+]?\d{1,18}", text):
        return int(text)
    if re.fullmatch(r"[-+]?(\d+\.\d*|\.\d+|\d+(?=[eE]))([eE][-+]?\d+)?", text):
        return float(text)
    return text
