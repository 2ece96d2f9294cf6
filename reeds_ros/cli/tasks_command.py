"""`reeds tasks`: what each task takes and gives, and how it is scored."""

import argparse
import textwrap
from typing import Any

from reeds_ros.baselines import BASELINE_TASKS
from reeds_ros.cli.terminal import print_json
from reeds_ros.scoring.scorers import SCORERS
from reeds_ros.tasks import TASKS, Task, find_task


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", nargs="?", metavar="TASK", help="show all of this one")
    parser.add_argument("--json", action="store_true", help="print only JSON, keyed by task")


def run(arguments: argparse.Namespace) -> int:
    chosen = [find_task(arguments.task)] if arguments.task else TASKS.values()
    described = {task.name: describe(task) for task in chosen}
    if arguments.json:
        print_json(described)
        return 0
    print("\n\n".join(_text(*each, in_full=bool(arguments.task)) for each in described.items()))
    if not arguments.task:
        print("\n`reeds tasks TASK` gives all of a task's metrics, options and files.")
    return 0


def describe(task: Task) -> dict[str, Any]:
    scorer = SCORERS[task.name]
    return {
        "inputs": list(task.roles),
        "needs": task.needs,
        "outputs": list(task.output_types),
        "answer": task.answer,
        "main_metric": task.main_metric,
        "higher_is_better": task.higher_is_better,
        "headline": list(scorer.HEADLINE),
        "metrics": list(scorer.METRICS),
        "robustness": list(scorer.ROBUSTNESS),
        "options": {
            name: {"default": each.default, "choices": list(each.choices), "help": each.help}
            for name, each in scorer.OPTIONS.items()
        },
        "files": scorer.FILES or None,
        "baselines": [name for name, own in BASELINE_TASKS.items() if own == task.name],
    }


def _text(name: str, task: dict[str, Any], *, in_full: bool) -> str:
    best = "higher" if task["higher_is_better"] else "lower"
    others = [
        key for key in task["metrics" if in_full else "headline"] if key != task["main_metric"]
    ]
    lines = {
        "inputs": ", ".join(f"{r} (needed)" if r == task["needs"] else r for r in task["inputs"]),
        "output": f"{' or '.join(task['outputs'])}: {task['answer']}",
        "metrics": ", ".join([f"{task['main_metric']} ({best} is better)", *others]),
        "baselines": ", ".join(task["baselines"]),
    }
    if in_full:
        lines |= {"robustness": ", ".join(task["robustness"]), "files": task["files"]}
    rows = [(label, text) for label, text in lines.items() if text]
    for key, option in task["options"].items() if in_full else ():
        choices = f" ({', '.join(option['choices'])})" if option["choices"] else ""
        rows.append(("option", f"{key}={option['default']}: {option['help']}{choices}"))
    wrapped = (
        textwrap.fill(text, 100, initial_indent=f"  {label:<12}", subsequent_indent=" " * 14)
        for label, text in rows
    )
    return "\n".join([name, *wrapped])
