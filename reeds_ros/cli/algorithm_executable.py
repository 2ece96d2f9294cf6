"""`ros2 run reeds_ros algorithm SPEC`, and each baseline under its own name."""

import argparse
import sys
from collections.abc import Set

from reeds_ros import algorithm
from reeds_ros.algorithm.loading import load_class
from reeds_ros.cli.parameters import check_names
from reeds_ros.errors import UsageError
from reeds_ros.evaluation.specs import Functions, plan_algorithms
from reeds_ros.nodes.arguments import split_arguments
from reeds_ros.replay.programs.description import SUFFIXES
from reeds_ros.replay.programs.launching import python_spec


def run_algorithm(executable: str) -> int:
    parser = argparse.ArgumentParser(
        prog=f"ros2 run reeds_ros {executable}",
        description="Borrows from a running replay or driver, and publishes on ~/results.",
        epilog="Its ROS parameters are `preset`, `inputs.ROLE` and the algorithm's own.",
    )
    parser.set_defaults(spec=executable, task=None)
    if executable == "algorithm":
        meaning = "a baseline's name, file.py:Name or package.module:Name"
        parser.add_argument("spec", metavar="[NAME=]SPEC", help=meaning)
        parser.add_argument("--task", help="that of a plain function")
    given = split_arguments(executable, "/", sys.argv[1:])
    arguments = parser.parse_args(given.words)
    text, tasks = arguments.spec, {"": arguments.task} if arguments.task else {}
    if text.endswith(SUFFIXES):
        raise UsageError(f"{text} names a command of its own; start that, or use `reeds evaluate`")
    (planned,) = plan_algorithms(text, {}, Functions(tasks))
    if text.startswith(f"{planned.name}="):
        sys.argv += ["--ros-args", "-r", f"__node:={planned.name.replace('-', '_')}"]
    algorithm.main(_checked(load_class(python_spec(planned)), given.shared))
    return 0


def _checked(
    kind: type[algorithm.AlgorithmNode], shared: Set[str]
) -> type[algorithm.AlgorithmNode]:
    class Checked(kind):  # type: ignore[misc, valid-type]
        def __init__(self, **options: object) -> None:
            super().__init__(**options)
            declared = self.get_parameters_by_prefix("")
            if warning := check_names(self._parameter_overrides, declared, shared):
                self.get_logger().warning(warning)

    Checked.__name__ = kind.__name__
    return Checked
