"""What the scorer of a run leaves in the evaluation's folder for `write_results`."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from reeds_ros.scoring.protocol import Sketch, Tally

# An entry of result.json.
Row = dict[str, Any]
KEPT_SUFFIXES = (".json", ".npz")


def work_folder(out: Path) -> Path:
    """Holds a folder for each run, named by its number."""
    return out / ".scoring"


@dataclass(frozen=True)
class Scored:
    """One instance over one run. What is large stays in the files beside `stem` until asked for."""

    row: Row
    stem: Path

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

    def save(self, folder: Path) -> None:
        document = {"entry": self.entry, "rows": [scored.row for scored in self.instances]}
        (folder / "run.json").write_text(json.dumps(document), encoding="utf-8")

    @staticmethod
    def load(folder: Path) -> "ScoredRun":
        document = json.loads((folder / "run.json").read_bytes())
        rows = enumerate(document["rows"])
        return ScoredRun(document["entry"], [Scored(row, folder / str(n)) for n, row in rows])
