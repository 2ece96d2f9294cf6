import ast
import re
from pathlib import Path

import pytest

from reeds_ros.baselines import BASELINES
from reeds_ros.cli.executables import EXECUTABLES, parser_of
from reeds_ros.cli.parameters import check_names
from reeds_ros.errors import UsageError

ROOT = Path(__file__).parents[2]
EVALUATION = {"run": "a", "algorithm": "x", "out": "o"}


def test_parameters_give_what_the_command_line_would():
    parser = parser_of("evaluator")
    words = "a b --algorithm x --algorithm n=f.py:C --out o --end 2 --from-topics --param n.k=[1,2]"
    typed = {"run": ["a", "b"], "algorithm": ["x", "n=f.py:C"], "end": 2, "from_topics": True}
    text = {"run": "[a, b]", "algorithm": "[x,n=f.py:C]", "end": "2", "from_topics": "True"}
    rest = {"out": "o", "param": "n.k=[1,2]", "isolate": "false", "preset": "", "other": 1}
    assert (
        parser.parse(typed | rest) == parser.parse(text | rest) == parser.parse({}, words.split())
    )


@pytest.mark.parametrize("name", ["-x", "--json", "007", "my run", "a,b", "ö: #1", "x:=y"])
def test_text_stays_text(name):
    arguments = parser_of("evaluator").parse(EVALUATION | {"run": name, "out": name})
    assert (arguments.runs, arguments.out) == ([Path(name)], Path(name))


def test_a_tilde_is_the_home_folder_in_paths_alone():
    given = {"run": "[~/a]", "out": "~/o", "truth": "~/t.tum", "truth_frame": "~"}
    arguments, home = parser_of("evaluator").parse(EVALUATION | given), Path.home()
    assert (arguments.runs, arguments.out) == ([home / "a"], home / "o")
    assert (arguments.truth, arguments.truth_frame) == (str(home / "t.tum"), "~")


def test_ordinary_arguments_mix_with_parameters_and_win():
    arguments = parser_of("replay").parse({"rate": 2, "loop": True}, ["trip", "--rate", "3"])
    assert (arguments.run, arguments.rate, arguments.loop) == (Path("trip"), 3, True)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"run": "", "out": None}, "need a value: run, out"),
        ({"end": -1}, "parameter end: '-1' is not a number"),
        ({"end": True}, "parameter end: 'True' is not a number"),
        ({"isolate": "maybe"}, "isolate must be true or false"),
        ({"out": 7}, "out takes text, and was read as 7"),
        ({"out": ["a", "b"]}, "out takes one value"),
        ({"preset": "[a, b"}, "preset is no list"),
        ({"preset": "[[a]]"}, "preset takes text"),
    ],
)
def test_a_wrong_value_names_its_parameter(wrong, message):
    with pytest.raises(UsageError, match=message):
        parser_of("evaluator").parse(EVALUATION | wrong)


def test_a_near_miss_is_refused_and_another_nodes_parameter_is_named():
    known = parser_of("replay").parameters()
    with pytest.raises(UsageError, match="no parameter 'lockstep'; did you mean 'lock_step'"):
        check_names(["lockstep"], known)
    assert check_names(["threshold"], known).startswith("it takes no threshold; its parameters are")
    assert check_names(["lockstep"], known, ["lockstep"]).startswith("it takes no lockstep")
    assert check_names(["rate", "use_sim_time"], known) is None


@pytest.mark.parametrize(
    ("file", "executable"),
    [("record", "recorder"), ("replay", "replay"), ("evaluate", "evaluator")],
)
def test_a_launch_file_covers_its_command_and_keeps_its_defaults(file, executable):
    tree = ast.parse((ROOT / f"launch/{file}.launch.py").read_text())
    (table,) = (n.value for n in tree.body if ast.unparse(n).startswith("ARGUMENTS ="))
    defaults = {name: default for name, (default, _) in ast.literal_eval(table).items()}
    parser = parser_of(executable)
    assert defaults.keys() == parser.parameters().keys() - {"json"}
    needed = {name: "x" for name, default in defaults.items() if default is None}
    assert parser.parse(defaults | needed) == parser.parse(needed)


def test_every_executable_is_installed():
    listed = re.search(r"foreach\(executable\s([^)]*)", (ROOT / "CMakeLists.txt").read_text())
    assert set(listed[1].split()) == {*EXECUTABLES, "algorithm", *BASELINES}
