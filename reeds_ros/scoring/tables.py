"""The ranking and the notes on it as plain text, for the terminal, summary.md and the report."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from reeds_ros.presets import Preset
from reeds_ros.scoring.scorers import SCORERS
from reeds_ros.scoring.work_files import Row, main_value
from reeds_ros.tasks import TASKS, Status

NOTHING = "-"
TIES = (
    "Ranks marked = are ties: the scores are equal, or the 95 % interval of their difference from "
    "the best of them holds 0."
)

_PACED = (
    "a player set the pace, and nothing waited for an algorithm. A missed frame counts as "
    "unanswered, so scores depend on the machine"
)
_IDLE_NVDEC = "--nvdec decoded nothing, since no algorithm borrowed a frame on a GPU"
_COPIED = (
    "an unmodified node gets each input as an ordinary message. Its times include receiving that "
    "copy and are estimated from outside, so they do not compare with those of loans."
)
_ENDINGS = {
    "player_left": "the player left before the end",
    "silence": "the player fell silent before the end",
}

Result = Mapping[str, Any]
Presets = dict[str | None, list[Row]]


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


class Caveat(NamedTuple):
    """What a reader must know before comparing the figures."""

    title: str
    text: str


class Note(NamedTuple):
    """What one algorithm met at one or more presets."""

    algorithm: str
    presets: str
    kind: str
    text: str
    log: str | None


def ranking_tables(result: Result) -> list[Table]:
    """A table for each task and league, by preset and then by rank. Its cells are not escaped."""
    tables = [
        ranking_table(name_of(*key), presets, is_paced=is_paced(result))
        for key, presets in standings(result).items()
    ]
    unstarted = {row["algorithm"]: row["status"] for row in result["summary"] if not row["task"]}
    if rows := [list(each) for each in unstarted.items()]:
        tables.append(Table("did not start", ["Algorithm", "Status"], rows))
    return tables


def ranking_table(title: str, presets: Presets, *, is_paced: bool) -> Table:
    rows = [row for group in presets.values() for row in group]
    (main, main_title), *others = SCORERS[rows[0]["task"]].HEADLINE.items()
    differing = {preset: differing_options(group) for preset, group in presets.items()}
    columns = {
        "Preset": [row["preset"] or NOTHING for row in rows],
        "Rank": [rank_of(row) for row in rows],
        "Algorithm": [row["algorithm"] for row in rows],
        main_title: [figure(row["metrics"][main]) for row in rows],
        "95 % interval": [interval_of(row) for row in rows],
        **{name: [figure(row["metrics"][key]) for row in rows] for key, name in others},
        "Answered": [f"{row['frames_answered']}/{row['frames_offered']}" for row in rows],
        "Missed": [
            NOTHING if row["frames_missed"] is None else str(row["frames_missed"]) for row in rows
        ],
        "ms/frame": [time_of(row) for row in rows],
        "Status": [status_of(row) for row in rows],
        "Options": [options_text(row, differing[row["preset"]]) or NOTHING for row in rows],
    }
    if not is_paced:
        del columns["Missed"]
    for name in ("95 % interval", "Options"):
        if set(columns[name]) == {NOTHING}:
            del columns[name]
    return Table(title, list(columns), [list(line) for line in zip(*columns.values(), strict=True)])


def name_of(task: str, league: str | None) -> str:
    return f"{task} ({league})" if league else task


def rank_of(row: Row, axis: str = "accuracy") -> str:
    """Those that tie on accuracy show the best rank among them."""
    if (rank := row["ranks"][axis]) is None:
        return NOTHING
    tied_rank = row["accuracy"]["tied_rank"] if axis == "accuracy" else None
    return f"{tied_rank}=" if tied_rank else str(rank)


def interval_of(row: Row) -> str:
    interval = row["accuracy"]["interval"]
    return " to ".join(map(figure, interval)) if interval else NOTHING


def time_of(row: Row) -> str:
    return figure(row["cost"]["mean_ms"]) + " (copy)" * is_copied(row)


def differing_options(rows: Sequence[Row]) -> list[str]:
    """The names of those in which the rows' scoring differs."""
    scored = [row["options"] for row in rows if main_value(row) is not None]
    names = dict.fromkeys(name for options in scored for name in options)
    return [name for name in names if len({options.get(name) for options in scored}) > 1]


def options_text(row: Row, names: Iterable[str]) -> str:
    values = ((name, row["options"][name]) for name in names if name in row["options"])
    return ", ".join(f"{name}={v if isinstance(v, str) else f'{v:g}'}" for name, v in values)


def is_paced(result: Result) -> bool:
    return any(row["pacing"] == "paced" for row in result["results"])


def is_copied(row: Row) -> bool:
    return bool(row["transport"] == "copy")


def caveats(result: Result) -> list[Caveat]:
    is_timed = any(row["transport"] != "unknown" for row in result["results"])
    paced = _PACED + ", and times were taken on shared cores" * is_timed + "."
    found = [Caveat("Paced, not lock-step", paced)] if is_paced(result) else []
    for run in result["runs"]:
        found += [Caveat(f"About {run['id']}", warning) for warning in run["warnings"]]
        if run.get("frames_decoded_on_gpu") == 0:
            found.append(Caveat(f"About {run['id']}", _IDLE_NVDEC))
        if faults := _playback_faults(run.get("playback")):
            found.append(Caveat(f"Playing {run['id']}", "; ".join(faults) + "."))
    if any(map(is_copied, result["results"])):
        found.append(Caveat("Copied transport", _COPIED))
    return found


def _playback_faults(playback: Row | None) -> list[str]:
    if playback is None or playback["ended"] == "all_failed":
        return []
    faults = [_ENDINGS[playback["ended"]]] if playback["ended"] in _ENDINGS else []
    for topic, counts in playback["streams"].items():
        expected, dropped = counts["expected"], counts["dropped"]
        parts = {
            f"of {expected} messages never came": expected - counts["received"] - dropped,
            "came too fast to be decoded, or too late": dropped,
            "came again or out of turn and were ignored": counts["repeated"],
            "were not the run's and were ignored": counts["foreign"],
        }
        if said := [f"{count} {what}" for what, count in parts.items() if count]:
            faults.append(f"on {topic}, {', '.join(said)}")
    return faults


def standings(result: Result) -> dict[tuple[str, str | None], Presets]:
    """The summary by task and league, then by preset from the largest and fastest, then by rank."""
    tasks: dict[tuple[str, str | None], Presets] = {}
    for row in sorted(
        (row for row in result["summary"] if row["task"]),
        key=lambda row: (
            row["task"],
            row["league"] or "",
            preset_order(row["preset"]),
            row["rank"] or 0,
            row["algorithm"],
        ),
    ):
        tasks.setdefault((row["task"], row["league"]), {}).setdefault(row["preset"], []).append(row)
    return tasks


def preset_order(name: str | None) -> tuple[float, ...]:
    if name is None:
        return (2,)
    preset = Preset.parse(name)
    return (not preset.is_source, -preset.width, -preset.height, -(preset.rate_hz or float("inf")))


def status_of(row: Row) -> str:
    return "partial" if row["partial"] and row["status"] == Status.OK else str(row["status"])


def figure(value: float | None) -> str:
    """Three decimals, or three digits where decimals would say too much or nothing."""
    if value is None:
        return NOTHING
    if value and not 0.001 <= abs(value) < 1e6:
        return f"{value:.1e}"
    return f"{value:.{3 if abs(value) < 10 else 1 if abs(value) < 1000 else 0}f}"


def presets_left_out(run: Row) -> dict[str, list[str]]:
    """The presets left out of one entry of `runs`, by reason."""
    presets = defaultdict(list)
    for preset, why in run.get("presets_left_out", {}).items():
        presets[why].append(preset)
    return presets


def failures(result: Result) -> list[Note]:
    several = len(result["runs"]) > 1
    return _merged(
        (
            row,
            row["status"],
            several * f"in run {row['run']}: " + (row["reason"] or "no reason given"),
        )
        for row in result["results"]
        if row["status"] != Status.OK
    )


def remarks(result: Result) -> list[Note]:
    """Why a main metric is missing, and what was left out of the scores."""
    found = []
    for row in result["summary"]:
        if row["status"] != Status.OK or not row["task"]:
            continue
        if main_value(row) is None:
            found.append((row, "not scored", row["unscored"][TASKS[row["task"]].main_metric]))
        elif row["partial"]:
            found.append((row, "partial", "under 95 % of a run's frames were answered and scored"))
        found += [
            (row, key.replace("_", " "), text)
            for key, text in row["unscored"].items()
            if key not in row["metrics"] and key not in row["robustness"]
        ]
    return _merged(found)


def _merged(found: Iterable[tuple[Row, str, str]]) -> list[Note]:
    """One note for each algorithm and kind, in the words of its first preset."""
    groups = defaultdict(list)
    for row, kind, text in found:
        groups[row["algorithm"], kind].append((row, text))
    notes = []
    for (algorithm, kind), cases in groups.items():
        first, text = cases[0]
        others = len({row["preset"] for row, _ in cases}) - 1
        presets = (first["preset"] or NOTHING) + (f" and {others} more" if others else "")
        notes.append(Note(algorithm, presets, kind, text, first.get("log")))
    return notes
