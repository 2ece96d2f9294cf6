"""Holds docs/reference.md to the code."""

import ast
import re
from pathlib import Path

import pytest

from reeds_ros.baselines import BASELINES
from reeds_ros.cli.executables import EXECUTABLES, parser_of

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs/reference.md").read_text()


def rows(heading):
    """The cells of the tables under a heading."""
    section = re.search(rf"^#+ {heading}\n(.*?)(?=^#|\Z)", PAGE, re.MULTILINE | re.DOTALL)[1]
    lines = [line for line in section.splitlines() if re.match(r"\| \**`", line)]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def names(cell):
    return re.findall(r"`([^`]+)`", cell)


def test_it_lists_every_executable():
    listed = {name for row in rows("Executables") for name in names(row[0])}
    assert listed == {*EXECUTABLES, "algorithm", *BASELINES}


@pytest.mark.parametrize("executable", EXECUTABLES)
def test_it_lists_every_parameter_and_whether_it_is_required(executable):
    actions = parser_of(executable).parameters()
    listed = {name: row for row in rows(f"`{executable}`") for name in names(row[0])}
    assert listed.keys() == actions.keys()
    for name, (first, default, _) in listed.items():
        assert first.startswith("**") == actions[name].required, name
        if default == "false" or default.isdecimal():
            assert actions[name].default == (default != "false" and int(default)), name


def test_it_lists_every_launch_file_and_the_arguments_that_are_no_parameters():
    files = {path.name: path for path in (ROOT / "launch").glob("*.launch.py")}
    more = {
        name
        for path in files.values()
        for node in ast.parse(path.read_text()).body
        if re.match(r"\w+_ARGUMENTS =", ast.unparse(node))
        for name in ast.literal_eval(node.value)
    }
    assert {names(row[0])[0] for row in rows("Launch files")} == files.keys() | more


def test_it_lists_every_field_of_every_interface():
    defined = {
        f"{path.parent.name}/{path.stem}": re.findall(
            r"^[\w/\[\]]+ ([a-z]\w*)$", path.read_text(), re.MULTILINE
        )
        for path in (*ROOT.glob("msg/*.msg"), *ROOT.glob("srv/*.srv"))
    }
    assert {names(row[0])[0]: names(row[2]) for row in rows("Interfaces")} == defined
    assert {f"srv/{name}" for name in re.findall(r"reeds_ros/(\w+)", str(rows("Services")))} == {
        name for name in defined if name.startswith("srv/")
    }
