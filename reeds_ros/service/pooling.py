"""Pools a submission's results over its runs, into its standings."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from reeds_ros.scoring.summary import pooled_instances
from reeds_ros.scoring.work_files import ScoredRun
from reeds_ros.service.document import Document
from reeds_ros.service.scores import NO_PRESET, data_revision, scores_of, unranked


def pooled(parts: Sequence[tuple[Path, str]]) -> Iterator[Document]:
    """The columns of a submission's standings, from each evaluation's tallies and hardware."""
    runs, hardware = dict[str, ScoredRun](), defaultdict[str, set[str]](set)
    for folder, own_hardware in parts:
        own = ScoredRun.load(folder)
        whole = runs.setdefault(own.entry["id"], own)
        # Some of a run's presets may be rescored before the others.
        if whole is not own and _versions(whole) == _versions(own):
            whole.instances.extend(own.instances)
        hardware[own.entry["id"]].add(own_hardware)
    for row, blocks, scale in pooled_instances([runs[name] for name in sorted(runs)]):
        used = [runs[name] for name in row["runs"]]
        machines = {each for name in row["runs"] for each in hardware[name]}
        resampling: Document = {"scale": scale}
        if blocks:
            resampling |= {"shares": blocks.shares.tolist(), "pulls": blocks.pulls.tolist()}
            resampling["layout"] = data_revision(blocks.layout)  # type: ignore[arg-type]
        yield {
            "preset": row["preset"] or NO_PRESET,
            "data": data_revision(map(_versions, used)),
            "run_count": len(used),
            "is_simulated": any(each.entry["simulated"] for each in used),
            "hardware": machines.pop() if len(machines) == 1 else None,
            "scores": unranked(scores_of(row)),
            "resampling": resampling,
        }


def _versions(run: ScoredRun) -> list[str | None]:
    return [run.entry[key] for key in ("revision", "calibration", "truth")]
