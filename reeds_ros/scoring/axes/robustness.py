"""How the main metric changes with the phase, the sea, the wind and the preset."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from reeds_ros.scoring.axes.accuracy import by_difficulty
from reeds_ros.scoring.axes.conditions import SEAS, WINDS
from reeds_ros.scoring.axes.difficulty import weighted
from reeds_ros.scoring.axes.pieces import Pieces
from reeds_ros.scoring.work_files import Row, main_value
from reeds_ros.tasks import TASKS, Task

RPX_PHASES = ("clutter", "interaction", "clean")
LOSSES = ("phase_loss", "sea_loss", "wind_loss", "preset_loss")

# Two perfect scores differ by their rounding, which is no loss.
_ROUNDING = 1e-6
_SCORES_NOTHING = "it scores nothing to lose"


def robustness_of(task: Task | None, pieces: Pieces, unread: Mapping[str, str]) -> Row:
    """All but what `add_preset_losses` adds. `unread` says why there may be no sea or wind."""
    higher_is_better = bool(task and task.higher_is_better)
    names = pieces.names("phase")
    if set(names) & set(RPX_PHASES):
        names = list(dict.fromkeys([*RPX_PHASES, *names]))
    phases = {name: _phase_score(pieces, name) for name in names}
    figures: Row = {"phases": phases, **_across_phases(phases)}
    unscored = {}

    known = sorted((v for v in phases.values() if v is not None), reverse=higher_is_better)
    absent = ", ".join(name for name, value in phases.items() if value is None)
    if absent or not phases:
        why = f"no score in {absent}" if phases else "the data names no phases"
        unscored["phases"] = pieces.obstacle or why
    losses: dict[str, float | str] = {"phase": "under two phases have a score"}
    if len(known) > 1:
        losses["phase"] = loss(known[0], known[-1], higher_is_better)
    for label, sides in (("sea", SEAS), ("wind", WINDS)):
        mild, harsh = (pieces.figure(pieces.labelled(**{label: side})) for side in sides)
        figures |= {f"{sides[0]}_{label}": mild, f"{sides[1]}_{label}": harsh}
        if mild is not None and harsh is not None:
            losses[label] = loss(mild, harsh, higher_is_better)
        elif pieces.names(label):
            losses[label] = f"nothing was scored in {sides[mild is not None]} {label}"
        else:
            losses[label] = unread.get(label, "it was not measured")
    for label, value in losses.items():
        figures[f"{label}_loss"] = None if isinstance(value, str) else value
        if isinstance(value, str):
            unscored[f"{label}_loss"] = pieces.obstacle or value
    return figures | {"unscored": unscored}


def loss(reference: float, value: float, higher_is_better: bool) -> float | str:
    """How much worse the value is, as a share of the larger of the two. Negative if better."""
    larger = max(abs(reference), abs(value))
    if higher_is_better and larger < _ROUNDING:
        return _SCORES_NOTHING
    worse_by = reference - value if higher_is_better else value - reference
    return worse_by / larger if abs(worse_by) >= _ROUNDING else 0.0


def add_preset_losses(rows: Iterable[tuple[Row, float]]) -> None:
    """Each row comes with its preset's scale, since an error in pixels shrinks with the picture."""
    groups = defaultdict(list)
    for row, scale in rows:
        robustness, value = row["robustness"], main_value(row)
        robustness |= {"preset_loss": None, "loss_at_preset": None}
        robustness["unscored"]["preset_loss"] = "it takes this and another preset with a score"
        if value is not None and not row["partial"]:
            in_pixels = TASKS[row["task"]].main_metric.endswith("_px")
            key = row["algorithm"], row["task"], row["league"]
            groups[key].append((robustness, value / scale if in_pixels else value))
    for (_, task, _), group in groups.items():
        if len(group) > 1:
            _compare_presets(group, TASKS[task].higher_is_better)


def _compare_presets(group: Sequence[tuple[Row, float]], higher_is_better: bool) -> None:
    values = sorted((value for _, value in group), reverse=higher_is_better)
    worst = loss(values[0], values[-1], higher_is_better)
    for robustness, value in group:
        if isinstance(worst, str):
            robustness["unscored"]["preset_loss"] = worst
        else:
            del robustness["unscored"]["preset_loss"]
            robustness["preset_loss"] = worst
            robustness["loss_at_preset"] = loss(values[0], value, higher_is_better)


def _phase_score(pieces: Pieces, phase: str) -> float | None:
    chosen = pieces.labelled(phase=phase)
    score = weighted(by_difficulty(pieces, chosen))
    return pieces.figure(chosen) if score is None else score


def _across_phases(phases: Mapping[str, float | None]) -> dict[str, float | None]:
    """With RPX's own figure wherever it takes an absent phase for 0."""
    figures = _score_and_transitions(phases)
    if any(phases.get(name) is not None for name in RPX_PHASES):
        theirs = _score_and_transitions({name: phases[name] or 0.0 for name in RPX_PHASES})
        figures |= {f"rpx_{key}": value for key, value in theirs.items() if value != figures[key]}
    return figures


def _score_and_transitions(phases: Mapping[str, float | None]) -> dict[str, float | None]:
    def change(before: str, after: str) -> float | None:
        start, end = phases.get(before), phases.get(after)
        return None if start is None or end is None else end - start

    known = [value for value in phases.values() if value is not None]
    return {
        "phase_score": sum(known) / len(known) if known and len(known) == len(phases) else None,
        "str_c_to_i": change("clutter", "interaction"),
        "str_i_to_l": change("interaction", "clean"),
    }
