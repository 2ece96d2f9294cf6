import json
from pathlib import Path

from reeds_ros.algorithm.loading import load_class
from reeds_ros.baselines import BASELINE_TASKS, BASELINES
from reeds_ros.cli.dispatch import main

PAGE = Path(__file__).parents[2] / "docs" / "tasks.md"


def listed(capsys):
    assert main(["tasks", "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def code(names):
    return ", ".join(f"`{name}`" for name in names)


def test_the_docs_table_is_what_the_command_lists(capsys):
    rows = [
        " | ".join(
            (
                f"| [`{name}`]",
                code(task["inputs"]),
                f"{code(each.replace('/msg', '') for each in task['outputs'])}: {task['answer']}",
                f"**{code(task['headline'][:1])}**, {code(task['headline'][1:])}".rstrip(", "),
                f"{code(task['baselines']) or 'an example'} |",
            )
        )
        for name, task in listed(capsys).items()
    ]
    written = [line for line in PAGE.read_text().splitlines() if line.startswith("| [`")]
    assert written == rows, "the table should be:\n" + "\n".join(rows)


def test_one_task_is_shown_in_full(capsys):
    task = listed(capsys)["monocular_depth"]
    assert main(["tasks", "monocular_depth"]) == 0
    printed = capsys.readouterr().out
    assert all(key in printed for key in (*task["metrics"], *task["options"], *task["robustness"]))
    assert main(["tasks", "monocular_dept"]) == 2
    assert "did you mean 'monocular_depth'" in capsys.readouterr().err


def test_each_baseline_does_the_task_that_lists_it():
    assert {name: load_class(spec).task for name, spec in BASELINES.items()} == BASELINE_TASKS
