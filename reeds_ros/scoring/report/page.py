"""Chooses what the report shows. Every instance is in its tables; only the leaders are drawn."""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import islice

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from reeds_ros.log import Run
from reeds_ros.scoring import tables
from reeds_ros.scoring.axes.ranks import leaders_of
from reeds_ros.scoring.axis_tables import TITLES, axis_tables, disagreement_text, some_names
from reeds_ros.scoring.report import charts
from reeds_ros.scoring.report.pictures import Pictures
from reeds_ros.scoring.scorers import SCORERS
from reeds_ros.scoring.tables import (
    Presets,
    Result,
    caveats,
    failures,
    figure,
    presets_left_out,
    remarks,
    standings,
)
from reeds_ros.scoring.work_files import Row, ScoredRun, main_value
from reeds_ros.tasks import TASKS

# As many as the style sheet has colours.
LEADERS = 6
# Each task draws one run, and more only while all together stay within this many.
DRAWINGS = 6
RUNS_DRAWN = 3
ROWS_OF_PICTURES = 4
SHADES = 5

Runs = Sequence[tuple[Run, ScoredRun]]


def report_html(result: Result, runs: Runs) -> str:
    pictures, groups = Pictures(), standings(result)
    most_drawn = min(RUNS_DRAWN, max(1, DRAWINGS // max(len(groups), 1)))
    sections = [_section(*key, presets, result) for key, presets in groups.items()]
    for section in sections:
        drawn = (_drawings(*run, section, pictures) for run in runs)
        section["drawings"] = list(islice(filter(None, drawn), most_drawn))
    return _template().render(
        result=result,
        sections=sections,
        images=pictures.images,
        caveats=caveats(result),
        failures=failures(result),
        remarks=remarks(result),
        left_out=[presets_left_out(entry) for entry in result["runs"]],
        map_size=charts.MAP_SIZE,
        titles=TITLES,
        ties=tables.TIES,
    )


@cache
def _template() -> Template:
    """Compiling it takes longer than drawing a small report."""
    environment = Environment(
        loader=PackageLoader("reeds_ros.scoring.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "figure": figure,
        "status": tables.status_of,
        "main": main_value,
        "rank": tables.rank_of,
        "interval": tables.interval_of,
        "time": tables.time_of,
        "options": tables.options_text,
        "differing": tables.differing_options,
        "whiskers": charts.whiskers,
        "names": some_names,
    }
    return environment.get_template("report.html")


def _section(task: str, league: str | None, presets: Presets, result: Result) -> Row:
    # The largest preset among those at which the most algorithms have a score.
    featured = max(
        presets, key=lambda name: sum(main_value(row) is not None for row in presets[name])
    )
    table, rows = presets[featured], [row for group in presets.values() for row in group]
    names = list(dict.fromkeys(row["algorithm"] for row in (*table, *rows)))
    scored = {row["algorithm"] for row in rows if main_value(row) is not None}
    leaders = [name for name in names if name in scored][:LEADERS]
    colours = {name: number for number, name in enumerate(leaders)}
    higher_is_better = TASKS[task].higher_is_better
    return {
        "task": TASKS[task],
        "name": tables.name_of(task, league),
        "anchor": "-".join([task, *(league or "").split()]),
        "columns": SCORERS[task].HEADLINE,
        "presets": presets,
        "featured": featured,
        "leaders": leaders_of(table),
        "disagreements": {
            entry["preset"]: disagreement_text(entry)
            for entry in result["disagreements"]
            if (entry["task"], entry["league"]) == (task, league)
        },
        "axes": axis_tables(table),
        "ladder": charts.ladder(table),
        "colours": colours,
        "others": len(scored) > len(leaders),
        "scatter": charts.scatter(rows, colours, higher_is_better=higher_is_better),
        "grid": _grid(names, presets, higher_is_better=higher_is_better),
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


def _drawings(run: Run, scored_run: ScoredRun, section: Row, pictures: Pictures) -> Row:
    """Of the leaders, by the shape of their sketches. Empty if there is nothing to draw."""
    shapes: dict[str, list[Row]] = {"paths": [], "plans": [], "frames": [], "panels": []}
    for name in section["colours"]:
        own = [each for each in scored_run.instances if each.row["algorithm"] == name]
        own.sort(key=lambda o: (not o.row["frames_scored"], o.row["preset"] != section["featured"]))
        if not own or not (sketch := own[0].sketch()):
            continue
        drawing = {"row": own[0].row, "caption": sketch.get("caption", "")}
        if "path" in sketch:
            shapes["paths"].append(drawing | {"map": charts.path_map(sketch)})
        elif "plan" in sketch and (plan := charts.plan_map(sketch)):
            shapes["plans"].append(drawing | {"map": plan})
        elif sketch.get("frames") and len(shapes["frames"]) < ROWS_OF_PICTURES:
            shapes["frames"].append(drawing | {"tiles": pictures.frames(run, sketch)})
        elif sketch.get("panels") and len(shapes["panels"]) < ROWS_OF_PICTURES:
            shapes["panels"].append(drawing | {"tiles": pictures.panels(sketch)})
    return {"run": scored_run.entry, **shapes} if any(shapes.values()) else {}
