"""`reeds compare`: results side by side, and whether they got worse."""

import argparse
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

from reeds_ros.cli.terminal import non_negative, print_json, print_table
from reeds_ros.errors import UsageError, printable
from reeds_ros.scoring.comparison import Tolerances, compare
from reeds_ros.scoring.stored_results import read_result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("reference", type=Path, metavar="DIR", help="an evaluation's folder, or its result.json")
    add("others", type=Path, nargs="+", metavar="DIR", help="those to hold against the first")
    add(
        "--fail-on-regression",
        action="store_true",
        help="exit with 1 if an instance got worse, failed or is missing, or if the data differ",
    )
    add(
        "--tolerance",
        type=non_negative,
        default=0.0,
        metavar="PERCENT",
        help="how much worse a main metric may be (default: 0)",
    )
    add(
        "--time-tolerance",
        type=non_negative,
        metavar="PERCENT",
        help="how much longer a frame may take (default: any)",
    )
    add("--json", action="store_true", help="print only JSON")


def run(arguments: argparse.Namespace) -> int:
    paths = [arguments.reference, *arguments.others]
    tolerances = Tolerances(arguments.tolerance, arguments.time_tolerance)
    comparison = compare(list(map(read_result, paths)), tolerances)
    names, rows = list(map(str, paths)), comparison["rows"]
    if arguments.fail_on_regression and not any(_is_scored(row["results"][0]) for row in rows):
        raise UsageError(f"{names[0]} has no score, so nothing could count as a regression")
    findings = list(_findings(names, comparison))
    if arguments.json:
        print_json({"results": names, **comparison})
    else:
        for (task, metric), group in groupby(rows, lambda row: (row["task"], row["metric"])):
            header = ["Algorithm", "Preset", *names, *(f"ms in {name}" for name in names)]
            print_table(f"{task}: {metric}" if task else "No task", header, map(_cells, group))
        print("", *map(printable, findings or ["No regression."]), sep="\n")
    return int(arguments.fail_on_regression and bool(findings))


def _is_scored(figures: dict[str, Any] | None) -> bool:
    return figures is not None and figures["value"] is not None


def _cells(row: dict[str, Any]) -> list[str]:
    times_ms = (each and each["mean_ms"] for each in row["results"])
    return [
        row["algorithm"],
        row["preset"] or "-",
        *map(_score, row["results"]),
        *("-" if each is None else f"{each:.2f}" for each in times_ms),
    ]


def _score(figures: dict[str, Any] | None) -> str:
    if figures is None or figures["value"] is None:
        return "-" if figures is None or figures["status"] == "ok" else str(figures["status"])
    interval = " ({:.4g} to {:.4g})".format(*figures["interval"]) if figures["interval"] else ""
    return f"{figures['value']:.4g}{interval}"


def _findings(names: list[str], comparison: dict[str, Any]) -> Iterator[str]:
    for number, name in enumerate(names):
        for text in comparison["differences"][number]:
            yield f"{name} is not comparable with {names[0]}: {text}"
        for row in comparison["rows"]:
            where = f" at {row['preset']}" if row["preset"] else ""
            for text in row["regressions"][number]:
                yield f"Regression in {name}: {row['algorithm']}{where}: {text}"
