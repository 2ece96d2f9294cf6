"""What the scorer of a run leaves in the evaluation's folder for `write_results`."""

import json
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from reeds_ros.errors import DataError
from reeds_ros.log.files import replace_file
from reeds_ros.scoring.axes.pieces import Cut, Piece
from reeds_ros.scoring.axes.timelines import Timeline
from reeds_ros.scoring.protocol import Sketch, Tally
from reeds_ros.tasks import TASKS

# An entry of result.json.
Row = dict[str, Any]
# Of run.json and the tallies beside it, which a service keeps for good. Raise it when a scorer's
# tally changes, and convert the older ones when they are read.
FORMAT = 1
KEPT_SUFFIXES = (".json", ".npz")


def main_value(row: Row) -> float | None:
    value: float | None = row["metrics"][TASKS[row["task"]].main_metric] if row["task"] else None
    return value


def work_folder(out: Path) -> Path:
    """Holds a folder for each run, named by its number."""
    return out / ".scoring"


@dataclass(frozen=True)
class Scored:
    """One instance over one run. What is large stays in the files beside `stem` until asked for."""

    row: Row
    stem: Path
    cut: Cut

    def save(self, sketch: Sketch, **groups: Tally) -> None:
        self.stem.with_suffix(".json").write_text(json.dumps(sketch), encoding="utf-8")
        arrays: dict[str, Any] = {
            f"{group}.{key}": array for group, each in groups.items() for key, array in each.items()
        }
        np.savez(self.stem.with_suffix(".npz"), **arrays)

    def sketch(self) -> Sketch:
        return dict(json.loads(self.stem.with_suffix(".json").read_bytes()))

    def arrays(self, group: str) -> Tally:
        with np.load(self.stem.with_suffix(".npz")) as file:
            names = (name for name in file.files if name.startswith(f"{group}."))
            return {name.partition(".")[2]: file[name] for name in names}


@dataclass(frozen=True)
class ScoredRun:
    entry: Row
    instances: list[Scored]
    timelines: dict[str, Timeline]

    def save(self, folder: Path) -> None:
        document = {
            "format": FORMAT,
            "entry": self.entry,
            "instances": [(scored.row, scored.cut) for scored in self.instances],
            "timelines": self.timelines,
        }
        replace_file(folder / "run.json", json.dumps(document, default=vars))

    def save_by_algorithm(self, parent: Path) -> None:
        """Without the sketches, which hold pictures of the run."""
        for name in {scored.row["algorithm"] for scored in self.instances}:
            own = [scored for scored in self.instances if scored.row["algorithm"] == name]
            (folder := parent / name).mkdir(parents=True)
            for number, scored in enumerate(own):
                shutil.copyfile(scored.stem.with_suffix(".npz"), folder / f"{number}.npz")
            replace(self, instances=own).save(folder)

    @staticmethod
    def load(folder: Path) -> "ScoredRun":
        document = json.loads((path := folder / "run.json").read_bytes())
        if (version := document.get("format", 1)) > FORMAT:
            raise DataError(path, f"its format {version} is newer than {FORMAT}; upgrade reeds_ros")
        instances = []
        for number, (row, cut) in enumerate(document["instances"]):
            cut["pieces"] = [Piece(**piece) for piece in cut["pieces"]]
            instances.append(Scored(row, folder / str(number), Cut(**cut)))
        timelines = {name: Timeline(**each) for name, each in document["timelines"].items()}
        return ScoredRun(document["entry"], instances, timelines)
