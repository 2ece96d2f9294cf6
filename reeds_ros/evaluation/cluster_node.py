"""The part of a pass that runs on a node of a Ray cluster. It needs nothing of Ray itself."""

import os
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from reeds_ros import __version__
from reeds_ros.errors import ReedsError
from reeds_ros.evaluation.local_pass import LocalPass
from reeds_ros.replay.plan import Algorithm, Plan
from reeds_ros.replay.programs.description import SUFFIXES
from reeds_ros.replay.records import pack_error
from reeds_ros.scoring.system import system
from reeds_ros.submission.store import Store, sha256_of

CHUNK_BYTES = 1 << 24

_REMOTE_SYSTEMS = ("nfs", "cifs", "smb", "ceph", "lustre", "9p", "fuse.")


class NoNodeError(ReedsError):
    """The cluster cannot take a pass now, which is no fault of its algorithms."""


class Holding(NamedTuple):
    """What a machine has of a plan. `contents` must be equal on all that may run it."""

    contents: Mapping[str, object]
    is_local: bool = False


def holding(plan: Plan) -> Holding:
    contents: dict[str, object] = {"this version of reeds_ros": __version__}
    for each in plan.algorithms:
        source = each.spec if each.spec.endswith(SUFFIXES) else each.spec.rpartition(":")[0]
        if not each.boxed and source.endswith((".py", *SUFFIXES)):
            with suppress(OSError):
                contents[f"the file {source}"] = sha256_of(Path(source))
    with suppress(ReedsError, OSError), plan.open_run() as run:
        names = run.id, run.revision, run.calibration_hash, run.truth_hash, run.end_ns
        return Holding({**contents, f"the run {plan.run}": names}, _is_local(run.path))
    return Holding(contents)


def pickle_of(algorithm: Algorithm) -> Path | None:
    """The file that holds a callable."""
    path = Path(algorithm.spec.rpartition(":")[0])
    return path if path.suffix == ".pickle" else None


class NodePass:
    """A node has one at a time, so it can clear away what a killed one left."""

    def __init__(self, node_id: str, working_folder: str) -> None:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "reeds_ros")
        self._store, self._folder = Store(cache), cache / "passes" / node_id
        self._out, self._share = self._folder / "out", 0.0
        self.clear()
        (self._out / "logs").mkdir(parents=True)
        self._folder.chmod(0o700)
        with suppress(OSError):
            os.chdir(working_folder)

    def lacking(self, hashes: Iterable[str]) -> list[str]:
        return [each for each in hashes if not self._store.file(each).exists()]

    def append(self, name: str, chunk: bytes) -> None:
        with (self._folder / name).open("ab") as file:
            file.write(chunk)

    def keep(self, name: str) -> None:
        self._store.take(self._folder / name)

    def run(self, plan: Plan, number: int) -> dict[str, object] | bytes:
        """Gives the node's hardware, or a packed error."""
        algorithms = [self._at_home(each) for each in plan.algorithms]
        try:
            LocalPass(replace(plan, algorithms=algorithms), number, self._out).run(self._note)
        except (ReedsError, OSError) as error:
            return pack_error(error)
        return system()

    def share_done(self) -> float:
        return self._share

    def written(self) -> dict[str, int]:
        """The size of each file."""
        files = filter(Path.is_file, self._out.rglob("*"))
        return {str(path.relative_to(self._out)): path.stat().st_size for path in files}

    def read(self, name: str, offset: int) -> bytes:
        with (self._out / name).open("rb") as file:
            return os.pread(file.fileno(), CHUNK_BYTES, offset)

    def clear(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _note(self, share: float) -> None:
        self._share = share

    def _at_home(self, algorithm: Algorithm) -> Algorithm:
        if algorithm.boxed:
            return replace(algorithm, boxed=replace(algorithm.boxed, store=str(self._store.folder)))
        if path := pickle_of(algorithm):
            return replace(algorithm, spec=f"{self._folder / path.name}:{algorithm.name}")
        return algorithm


def _is_local(run: Path) -> bool:
    path, mounts = (run / "bags").resolve(), Path("/proc/self/mounts").read_text(encoding="utf-8")
    kinds = {each[1].replace("\\040", " "): each[2] for each in map(str.split, mounts.splitlines())}
    kind = next((kinds[str(each)] for each in (path, *path.parents) if str(each) in kinds), "")
    return not kind.startswith(_REMOTE_SYSTEMS)
