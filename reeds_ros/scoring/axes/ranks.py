"""Ranks instances on each axis apart, finds the ties, and finds where the rankings disagree."""

from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from itertools import combinations

from reeds_ros.scoring.axes.assessment import Assessed
from reeds_ros.scoring.axes.bootstrap import margins
from reeds_ros.scoring.axes.robustness import LOSSES, add_preset_losses
from reeds_ros.scoring.work_files import Row, main_value
from reeds_ros.tasks import TASKS, Status

AXES = ("accuracy", "robustness", "cost")
TABLE = ("task", "preset", "league")

# Nearer than this, an order would be chance.
SAME_TIME_SHARE = 0.05
SAME_LOSS = 0.01

# A class of instances, and a figure within it. Less is better.
Standing = tuple[int, float]


def add_ranks(instances: Sequence[Assessed]) -> None:
    """Within each task, preset and league. Equal figures share a rank."""
    add_preset_losses((each.row, each.scale) for each in instances)
    tables = defaultdict(list)
    for each in instances:
        tables[tuple(each.row[key] for key in TABLE)].append(each)
    # A preset with no score adds no loss, and must not make its algorithm look the steadier.
    faltered = {
        each.row["algorithm"]
        for each in instances
        if each.row["partial"] or each.row["status"] != Status.OK
    }
    for table in tables.values():
        rows = [each.row for each in table]
        for row in rows:
            robustness = row["robustness"]
            losses = (robustness[key] for key in LOSSES)
            robustness["worst_loss"] = max((v for v in losses if v is not None), default=None)
            robustness["unscored"] = robustness.pop("unscored")  # which reads best last
        is_ranked = any(main_value(row) is not None for row in rows)
        by_axis = (
            _ranks([_standing(row) if is_ranked else None for row in rows]),
            _ranks([_loss(row, faltered) for row in rows], amount=SAME_LOSS),
            time_ranks(rows),
        )
        for row, ranks in zip(rows, zip(*by_axis, strict=True), strict=True):
            row["rank"], row["ranks"] = ranks[0], dict(zip(AXES, ranks, strict=True))
        _add_ties(table)


def time_ranks(table: Sequence[Row]) -> list[int | None]:
    return _ranks(_times(table), share=SAME_TIME_SHARE)


def disagreements(rows: Iterable[Row]) -> list[Row]:
    """An entry for each table in which two axes put two instances in opposite orders."""
    tables = defaultdict(list)
    for row in rows:
        if main_value(row) is not None:
            tables[tuple(row[key] for key in TABLE)].append(row)
    found = []
    for key, table in tables.items():
        ranks = {axis: [_fair_rank(row, axis) for row in table] for axis in AXES}
        reversed_pairs = {
            f"{one}_{other}": _reversed_pairs(ranks[one], ranks[other])
            for one, other in combinations(AXES, 2)
        }
        if any(reversed_pairs.values()):
            entry = dict(zip(TABLE, key, strict=True)) | {"leaders": leaders_of(table)}
            pairs = len(table) * (len(table) - 1) // 2
            found.append(entry | {"pairs": pairs, "reversed_pairs": reversed_pairs})
    return found


def leaders_of(table: Sequence[Row]) -> dict[str, list[str]]:
    """The algorithms that rank first on each axis, or tie with the first."""
    return {
        axis: [row["algorithm"] for row in table if _fair_rank(row, axis) == 1] for axis in AXES
    }


def _fair_rank(row: Row, axis: str) -> int | None:
    """The order within a tie is chance, so nothing can disagree with it."""
    tied_rank = row["accuracy"]["tied_rank"] if axis == "accuracy" else None
    rank: int | None = tied_rank or row["ranks"][axis]
    return rank


def _reversed_pairs(one: Sequence[int | None], other: Sequence[int | None]) -> int:
    both = [(a, b) for a, b in zip(one, other, strict=True) if a and b]
    return sum((a - c) * (b - d) < 0 for (a, b), (c, d) in combinations(both, 2))


def _ranks(
    standings: Sequence[Standing | None], *, share: float = 0.0, amount: float = 0.0
) -> list[int | None]:
    """One that is within that share or amount of its group's best has the rank of the best."""
    ranks: dict[Standing | None, int | None] = {None: None}
    best = None
    for place, each in enumerate(sorted(each for each in standings if each), 1):
        is_near = best and best[0] == each[0] and each[1] - best[1] <= share * best[1] + amount
        best = best if is_near else each
        ranks[each] = ranks.get(best, place)
    return [ranks[each] for each in standings]


def _standing(row: Row) -> Standing:
    if row["status"] != Status.OK:
        return 3, 0.0
    if (value := main_value(row)) is None:
        return 2, 0.0
    return int(row["partial"]), -value if TASKS[row["task"]].higher_is_better else value


def _among_peers(row: Row, value: float | None) -> Standing | None:
    """Skipping frames or failing is cheap, and earns no rank above those that did the work."""
    if value is None or row["status"] != Status.OK:
        return None
    return int(row["partial"] or not row["frames_answered"]), value


def _loss(row: Row, faltered: Set[str]) -> Standing | None:
    if standing := _among_peers(row, row["robustness"]["worst_loss"]):
        return max(standing[0], row["algorithm"] in faltered), standing[1]
    return None


def _times(rows: Sequence[Row]) -> list[Standing | None]:
    """A copy's time does not compare with a loan's, so among others it has no rank."""
    all_copied = all(row["transport"] == "copy" for row in rows)
    return [
        _among_peers(row, row["cost"]["mean_ms"])
        if all_copied or row["transport"] != "copy"
        else None
        for row in rows
    ]


def _add_ties(table: Sequence[Assessed]) -> None:
    """Down the ranking, each ties with the leader of the group above it, or leads the next."""
    leader = None
    scored = (each for each in table if main_value(each.row) is not None)
    for each in sorted(scored, key=lambda each: (each.row["rank"], each.row["algorithm"])):
        if leader and _are_tied(leader, each):
            for row in (leader.row, each.row):
                row["accuracy"]["tied_rank"] = leader.row["rank"]
        else:
            leader = each


def _are_tied(one: Assessed, other: Assessed) -> bool:
    if one.row["partial"] != other.row["partial"]:
        return False
    difference = (main_value(one.row) or 0.0) - (main_value(other.row) or 0.0)
    below, above = margins(one.blocks, other.blocks) if one.blocks and other.blocks else (0, 0)
    return difference - below <= 0 <= difference + above
