"""A table for each axis, and where their rankings disagree, as plain text."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from reeds_ros.scoring.axes.difficulty import LEVELS
from reeds_ros.scoring.tables import NOTHING, Table, figure, name_of, rank_of, time_of
from reeds_ros.scoring.work_files import Row

TITLES = {"accuracy": "most accurate", "robustness": "most robust", "cost": "fastest"}

_MOST_NAMES = 3
_MOST_COLUMNS = 8
# Of a task's own figures of robustness, those that tables show.
_OWN = {"temporal_stability": "Temporal stability", "edge_agreement": "Edge agreement"}

Columns = Mapping[str, Callable[[Row], str]]


def axis_tables(rows: Sequence[Row]) -> dict[str, Table]:
    """By axis, for rows of one task and league. What no row has is left out."""
    columns = {"accuracy": _accuracy(rows), "robustness": _robustness(rows), "cost": _cost()}
    titles = {"accuracy": "By difficulty", "robustness": "Robustness", "cost": "Cost"}
    tables = {axis: _table(titles[axis], axis, rows, columns[axis]) for axis in columns}
    return {axis: table for axis, table in tables.items() if table}


def _table(title: str, axis: str, rows: Sequence[Row], columns: Columns) -> Table | None:
    presets = list(dict.fromkeys(row["preset"] for row in rows))
    rows = sorted(rows, key=lambda r: (presets.index(r["preset"]), r["ranks"][axis] or len(rows)))
    cells = {name: [cell(row) for row in rows] for name, cell in columns.items()}
    if not (cells := {name: each for name, each in cells.items() if set(each) != {NOTHING}}):
        return None
    first = {
        "Preset": [row["preset"] or NOTHING for row in rows],
        "Rank": [rank_of(row, axis) for row in rows],
        "Algorithm": [row["algorithm"] for row in rows],
    }
    lines = zip(*first.values(), *cells.values(), strict=True)
    return Table(title, [*first, *cells], [list(line) for line in lines])


def _cell(*keys: str, form: Callable[..., str] = figure) -> Callable[[Row], str]:
    def cell(row: Row) -> str:
        for key in keys[:-1]:
            row = row[key]
        return NOTHING if (value := row.get(keys[-1])) is None else form(value)

    return cell


def _first_names(groups: Iterable[Iterable[str]]) -> list[str]:
    return list(dict.fromkeys(name for group in groups for name in group))[:_MOST_COLUMNS]


def _percent(share: float) -> str:
    return f"{100 * share:.1f} %"


def _accuracy(rows: Sequence[Row]) -> Columns:
    splits = _first_names(row["accuracy"]["splits"] for row in rows)
    return {
        **{key.title(): _cell("accuracy", key) for key in (*LEVELS, "weighted")},
        "Difficulty": _cell("accuracy", "difficulty_source", form=str),
        **{f"Split {name}": _cell("accuracy", "splits", name) for name in splits},
    }


def _robustness(rows: Sequence[Row]) -> Columns:
    phases = _first_names(row["robustness"]["phases"] for row in rows)

    def figures(**titles: str) -> Columns:
        return {
            title: _cell("robustness", key, form=_percent if "loss" in key else figure)
            for key, title in titles.items()
        }

    def contrast(key: str, **titles: str) -> Columns:
        """One side alone would only repeat the main metric."""
        return figures(**titles) if any(row["robustness"][key] is not None for row in rows) else {}

    return {
        **figures(worst_loss="Worst loss"),
        **{f"Phase {name}": _cell("robustness", "phases", name) for name in phases},
        **figures(phase_score="Phase score", str_c_to_i="STR c→i", str_i_to_l="STR i→l"),
        **figures(phase_loss="Phase loss"),
        **contrast("sea_loss", calm_sea="Calm sea", rough_sea="Rough sea", sea_loss="Sea loss"),
        **contrast(
            "wind_loss", light_wind="Light wind", strong_wind="Strong wind", wind_loss="Wind loss"
        ),
        **figures(preset_loss="Preset loss", loss_at_preset="Loss here"),
        **figures(**_OWN),
    }


def _cost() -> Columns:
    return {
        "Mean ms": time_of,
        **{f"{key.title()} ms": _cell("cost", f"{key}_ms") for key in ("median", "std")},
        "p99 ms": _cell("cost", "p99_ms"),
        "Over budget": _cell("cost", "over_budget", form=_percent),
        "Real time": _cell("cost", "real_time", form=lambda holds: "yes" if holds else "no"),
        "CPU ms": _cell("cost", "cpu_ms"),
        "Memory MB": _cell("cost", "peak_memory_mb", form="{:.0f}".format),
        "GPU MB": _cell("cost", "peak_gpu_memory_mb", form="{:.0f}".format),
        "GPU": _cell("cost", "gpu_name", form=str),
        "Parameters (M)": _cell("cost", "parameters_m"),
        "GFLOPs": _cell("cost", "flops_g"),
        "Model": _model,
    }


def _model(row: Row) -> str:
    words = (row["cost"][key] for key in ("model_source", "precision", "device"))
    return ", ".join(filter(None, words)) or NOTHING


def some_names(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + f" and {more} more" * (more > 0)


def disagreement_text(entry: Row) -> str:
    """Of an entry of the result's `disagreements`."""
    leaders = {axis: names for axis, names in entry["leaders"].items() if names}
    if not set.intersection(*map(set, leaders.values())):
        return "; ".join(f"{TITLES[axis]}: {some_names(each)}" for axis, each in leaders.items())
    reversals = (
        f"{axes.replace('_', ' and ')} reverse {count} of {entry['pairs']} pairs"
        for axes, count in entry["reversed_pairs"].items()
        if count
    )
    return "one algorithm leads them all, but " + "; ".join(reversals)


def disagreement_table(entries: Sequence[Row]) -> Table:
    rows = [
        [name_of(each["task"], each["league"]), each["preset"] or NOTHING, disagreement_text(each)]
        for each in entries
    ]
    return Table("Where the rankings disagree", ["Task", "Preset", "How"], rows)
