"""Fills the templates, for the server and for a static site."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from urllib.parse import quote

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from reeds_ros.scoring import tables
from reeds_ros.scoring.report import charts
from reeds_ros.scoring.scorers import SCORERS
from reeds_ros.service.document import Document
from reeds_ros.service.tables import Account
from reeds_ros.service.web.guards import FORM_FIELD
from reeds_ros.tasks import TASKS

ASSETS = {"site.css": "text/css", "site.js": "text/javascript", "icon.svg": "image/svg+xml"}

_COLOURS = 6


@dataclass(frozen=True)
class Frame:
    """What surrounds a page. A static site has a `root` to go up to, and no one is logged in."""

    viewer: Account | None = None
    form_token: str = ""
    changes: int | None = None
    root: str | None = None

    def url(self, path: str = "", suffix: str = "") -> str:
        if self.root is None:
            return f"/{quote(path, safe='/@')}{suffix}"
        return f"{self.root}{quote(path or 'index', safe='/@')}{suffix or '.html'}"


def render(template: str, frame: Frame, **values: object) -> str:
    return (
        _environment().get_template(f"{template}.html").render(frame=frame, url=frame.url, **values)
    )


@cache
def asset(name: str) -> str:
    """The pages look like an evaluation's report."""
    own = (files(__package__) / "static" / name).read_text(encoding="utf-8")
    report = files("reeds_ros.scoring.report") / "report.css"
    return report.read_text(encoding="utf-8") + own if name == "site.css" else own


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        lstrip_blocks=True,
    )
    filters: dict[str, Callable[..., object]] = {
        "figure": tables.figure,
        "rank_of": tables.rank_of,
        "interval_of": tables.interval_of,
        "status_of": tables.status_of,
        "percent": lambda share: tables.NOTHING if share is None else f"{100 * share:.1f} %",
        "day": lambda seconds: time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(seconds)),
        "lasting": _lasting,
    }
    environment.filters.update(filters)
    environment.globals.update(TASKS=TASKS, SCORERS=SCORERS, FORM_FIELD=FORM_FIELD)
    environment.globals.update(marks_of=_marks, route_of=_route, options_text=tables.options_text)
    return environment


def _lasting(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:.0f} min"


def _marks(entries: Sequence[Document], higher_is_better: bool) -> Document:
    """Of one table. Names need not differ, so its marks go by the submission's number."""
    machines = [each["hardware"] for each in entries if each["hardware"]]
    machines = sorted(set(machines), key=lambda each: (-machines.count(each), each))
    rows = [
        {**each, "algorithm": each["submission"], "name": each["algorithm"]} for each in entries
    ]
    timed = [row for row in rows if row["hardware"] in machines[:1]]
    colours = {row["algorithm"]: place for place, row in enumerate(timed[:_COLOURS])}
    return {
        "machines": machines,
        "colours": colours,
        "whiskers": charts.whiskers(rows),
        "chart": charts.scatter(timed, colours, higher_is_better=higher_is_better),
        "options": tables.differing_options(rows),
    }


def _route(points_m: Sequence[Sequence[float]]) -> Document:
    path_m = np.c_[points_m, np.zeros(len(points_m))].tolist()
    return charts.path_map({"truth": path_m, "path": path_m})
