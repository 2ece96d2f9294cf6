"""Chooses what the report shows. Every instance is in its tables; only the leaders are drawn."""

from collections.abc import Mapping, Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined

from reeds_ros.log import Run
from reeds_ros.scoring.report import charts
from reeds_ros.scoring.report.pictures import Pictures
from reeds_ros.scoring.scorers import SCORERS
from reeds_ros.scoring.tables import (
    Result,
    caveats,
    failures,
    figure,
    presets_left_out,
    remarks,
    standings,
    status_of,
)
from reeds_ros.scoring.work_files import Row, ScoredRun, main_value
from reeds_ros.tasks import TASKS

# As many as the style sheet has colours.
LEADERS = 6
RUNS_DRAWN = 3
ROWS_OF_FRAMES = 4
SHADES = 5

Runs = Sequence[tuple[Run, ScoredRun]]


def report_html(result: Result, runs: Runs) -> str:
    environment = Environment(
        loader=PackageLoader("reeds_ros.scoring.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"figure": figure, "status": status_of, "main": main_value}
    pictures = Pictures()
    return environment.get_template("report.html").render(
        result=result,
        sections=[
            _section(task, presets, runs, pictures) for task, presets in standings(result).items()
        ],
        images=pictures.images,
        caveats=caveats(result),
        failures=failures(result),
        remarks=remarks(result),
        left_out=[presets_left_out(entry) for entry in result["runs"]],
        map_size=charts.MAP_SIZE,
    )


def _section(
    task: str, presets: Mapping[str | None, list[Row]], runs: Runs, pictures: Pictures
) -> Row:
    # The largest preset among those at which the most algorithms have a score.
    featured = max(
        presets, key=lambda name: sum(main_value(row) is not None for row in presets[name])
    )
    rows = [row for group in presets.values() for row in group]
    names = list(dict.fromkeys(row["algorithm"] for row in (*presets[featured], *rows)))
    scored = {row["algorithm"] for row in rows if main_value(row) is not None}
    leaders = [name for name in names if name in scored][:LEADERS]
    colours = {name: number for number, name in enumerate(leaders)}
    higher_is_better = TASKS[task].higher_is_better
    drawn = [
        _drawings(run, scored_run, leaders, featured, pictures)
        for run, scored_run in runs[:RUNS_DRAWN]
    ]
    return {
        "task": TASKS[task],
        "columns": SCORERS[task].HEADLINE,
        "presets": presets,
        "featured": featured,
        "colours": colours,
        "others": len(scored) > len(leaders),
        "scatter": charts.scatter(rows, colours, higher_is_better=higher_is_better),
        "grid": _grid(names, presets, higher_is_better=higher_is_better),
        "drawings": [each for each in drawn if each["paths"] or each["frames"]],
    }


def _grid(
    names: Sequence[str], presets: Mapping[str | None, list[Row]], *, higher_is_better: bool
) -> dict[str, list[tuple[Row | None, int]]]:
    """Each algorithm's row at each preset, shaded by how near it comes to the best of them all."""
    rows = {(row["algorithm"], preset): row for preset in presets for row in presets[preset]}
    values = {
        key: value
        for key, row in rows.items()
        if (value := main_value(row)) is not None and not row["partial"]
    }
    best = (max if higher_is_better else min)(values.values(), default=0.0)

    def shade(value: float | None) -> int:
        if value is None or (higher_is_better and not value):
            return 0
        return round(SHADES * (min(value, best) / max(value, best) if value != best else 1))

    return {
        name: [(rows.get((name, preset)), shade(values.get((name, preset)))) for preset in presets]
        for name in names
    }


def _drawings(
    run: Run,
    scored_run: ScoredRun,
    leaders: Sequence[str],
    featured: str | None,
    pictures: Pictures,
) -> Row:
    paths: list[tuple[Row, Row]] = []
    frames: list[tuple[Row, list[Row]]] = []
    for name in leaders:
        own = [each for each in scored_run.instances if each.row["algorithm"] == name]
        own.sort(key=lambda each: (not each.row["frames_scored"], each.row["preset"] != featured))
        sketch = own[0].sketch() if own else {}
        if "path" in sketch:
            paths.append((own[0].row, charts.path_map(sketch)))
        elif sketch.get("frames") and len(frames) < ROWS_OF_FRAMES:
            frames.append((own[0].row, pictures.frames(run, sketch)))
    return {"run": scored_run.entry, "paths": paths, "frames": frames}
