"""Writes the files of an evaluation, once every run has been scored."""

import json
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from reeds_ros import __version__
from reeds_ros.errors import DataError
from reeds_ros.log import Run
from reeds_ros.log.files import sync_path, sync_tree
from reeds_ros.scoring.axes.ranks import disagreements
from reeds_ros.scoring.markdown import summary_markdown
from reeds_ros.scoring.parquet_files import write_cells, write_samples
from reeds_ros.scoring.report import report_html
from reeds_ros.scoring.summary import summarise
from reeds_ros.scoring.system import system
from reeds_ros.scoring.work_files import ScoredRun, work_folder

FORMAT = 1
TALLIES = "tallies"
RESULT_FILES = (
    "per_sample_metrics.parquet",
    "cells.parquet",
    "summary.md",
    "report.html",
    "result.json",
)


def write_results(
    out: Path,
    runs: Sequence[Run],
    measured_on: Mapping[str, object] | None = None,
    *,
    keeps_tallies: bool = False,
) -> dict[str, Any]:
    """`runs` are in the order of their scorers' numbers. Returns what result.json holds.

    `measured_on` is the `system` of the costs, if that is another. With `keeps_tallies`, what it
    takes to pool the only run with others stays in TALLIES, in a folder for each algorithm.
    """
    work = work_folder(out)
    folders = sorted((path.parent for path in work.glob("*/run.json")), key=lambda p: int(p.name))
    if len(folders) != len(runs):
        raise DataError(out, f"{len(folders)} of the {len(runs)} runs were scored to their end")
    scored_runs = [ScoredRun.load(folder) for folder in folders]
    if keeps_tallies:
        scored_runs[0].save_by_algorithm(out / TALLIES)
    summary = summarise(scored_runs)
    instances = [scored for scored_run in scored_runs for scored in scored_run.instances]
    rows = [scored.row for scored in instances]
    result: dict[str, Any] = {
        "format": FORMAT,
        "system": {**system(), **(measured_on or {}), "reeds_ros": __version__},
        "runs": [scored_run.entry for scored_run in scored_runs],
        "results": rows,
        "summary": summary,
        "disagreements": disagreements(summary),
    }

    # The files are made aside and result.json arrives last, so if it is there, all are whole.
    staged = work / "files"
    staged.mkdir()
    write_samples(staged / "per_sample_metrics.parquet", instances)
    write_cells(staged / "cells.parquet", instances, result["system"])
    texts = {
        "summary.md": summary_markdown(result),
        "report.html": report_html(result, list(zip(runs, scored_runs, strict=True))),
        "result.json": json.dumps(result, indent=2, allow_nan=False) + "\n",
    }
    for name, text in texts.items():
        (staged / name).write_text(text, encoding="utf-8", errors="replace")
    sync_tree(staged)
    files = [staged / name for name in RESULT_FILES]
    if taken := next((out / file.name for file in files if (out / file.name).exists()), None):
        raise DataError(taken, "it exists, and results are never overwritten")
    for file in files:
        file.rename(out / file.name)
    sync_path(out)
    shutil.rmtree(work)
    return result
