"""An evaluation's folder while it is at work: what was asked, and which passes are on the disk."""

import hashlib
import json
import logging
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import cast

from reeds_ros import __version__
from reeds_ros.errors import DataError, ReedsError, UsageError
from reeds_ros.evaluation.cluster_node import pickle_of
from reeds_ros.log import Run
from reeds_ros.log.durability import locked
from reeds_ros.log.files import replace_file, sync_path, sync_tree
from reeds_ros.replay.plan import Algorithm, Plan
from reeds_ros.scoring.results import RESULT_FILES
from reeds_ros.scoring.work_files import work_folder
from reeds_ros.truth.text_files import read_json

System = dict[str, object]

_ORDER, _FINISHED = "order.json", "finished.json"
_FULL_BYTES = 1 << 20


class Ledger:
    def __init__(self, out: Path) -> None:
        self.out, self._work = out, work_folder(out)

    @property
    def finished(self) -> dict[int, System]:
        """From the disk: by the number of each finished pass, the system that measured it."""
        found = self._work.glob(f"*/{_FINISHED}")
        return {int(path.parent.name): cast(System, read_json(path)) for path in found}

    def finish(self, number: int, system: System) -> None:
        """From now on it survives a power cut."""
        own, outputs = self._work / str(number), self.out / "outputs"
        sync_tree(own)
        if (outputs / str(number)).exists():
            sync_tree(outputs / str(number))
            sync_path(outputs)
        sync_path(self._work)
        sync_path(self.out)
        replace_file(own / _FINISHED, json.dumps(system))

    def clear_unfinished(self) -> None:
        kept = set(map(str, self.finished))
        # A run that lies in the folder may be named outputs.
        outputs = [path for path in self.out.glob("outputs/*") if path.name.isdecimal()]
        for path in (*self._work.glob("*"), *outputs):
            if path.is_dir() and path.name not in kept:
                shutil.rmtree(path, ignore_errors=True)
        for path in self.out.glob(".arriving-*"):
            shutil.rmtree(path, ignore_errors=True)
        for name in RESULT_FILES:
            (self.out / name).unlink(missing_ok=True)
        with suppress(OSError):
            (self.out / "outputs").rmdir()


@contextmanager
def keeping(
    out: Path, plans: Sequence[Plan], runs: Sequence[Run], *, resume: bool
) -> Iterator[Ledger]:
    """If the block fails, the finished passes stay. With none, only the logs do."""
    order, path = _order(plans, runs), work_folder(out) / _ORDER
    if out.exists() and not out.is_dir():
        raise _taken(out)
    out.mkdir(parents=True, exist_ok=True)
    with locked(out, "another evaluation is writing here"):
        ledger = _opened(out, order, [run.path for run in runs], resume=resume)
        try:
            for folder in (out / "logs", path.parent):
                folder.mkdir(exist_ok=True)
            replace_file(path, json.dumps(order))
            yield ledger
        except BaseException as error:
            is_full = shutil.disk_usage(out).free < _FULL_BYTES
            _leave(ledger, len(plans))
            if is_full and isinstance(error, ReedsError | OSError):
                raise DataError(
                    out, f"its disk is full, so the evaluation ended: {error}"
                ) from error
            raise


def _opened(out: Path, order: dict[str, object], runs: list[Path], *, resume: bool) -> Ledger:
    ledger, path = Ledger(out), work_folder(out) / _ORDER
    if (out / "result.json").exists() and resume:
        raise UsageError(f"the evaluation in {out} is finished; there is nothing to resume")
    if (out / "result.json").exists():
        raise _taken(out)
    if not path.parent.exists():
        _check_empty(out, runs)
        return ledger
    if ledger.finished and not resume:
        raise UsageError(
            f"{out} holds an unfinished evaluation; add --resume, or name a new folder"
        )
    earlier = cast(dict[str, object], read_json(path)) if ledger.finished else order
    if changed := [key for key in order | earlier if order.get(key) != earlier.get(key)]:
        raise UsageError(
            f"{out} cannot be resumed, since {changed[0]} is not as it was; "
            "restore that, or name a new folder"
        )
    ledger.clear_unfinished()
    return ledger


def _leave(ledger: Ledger, passes: int) -> None:
    if (ledger.out / "result.json").exists():
        return
    ledger.clear_unfinished()
    if not ledger.finished:
        shutil.rmtree(work_folder(ledger.out), ignore_errors=True)
        return
    said = "%d of the %d runs are finished and kept; the same command with --resume goes on"
    logging.getLogger("reeds").warning(said, len(ledger.finished), passes)


def _check_empty(out: Path, runs: list[Path]) -> None:
    allowed = {run.resolve() for run in runs}
    logs = out / "logs"  # all that an evaluation leaves if it finished no pass
    if (logs / "reeds.replay.log").exists() or (logs.is_dir() and not any(logs.iterdir())):
        allowed.add(logs.resolve())
    if not {each.resolve() for each in out.iterdir()} <= allowed:
        raise _taken(out)


def _taken(out: Path) -> UsageError:
    return UsageError(f"{out} already exists; name a new folder for the results")


def _order(plans: Sequence[Plan], runs: Sequence[Run]) -> dict[str, object]:
    """All that a result depends on, by words for it. A run may have moved to another path."""
    plan = plans[0]
    order: dict[str, object] = {
        "the version of reeds_ros": __version__,
        "the list of runs": [run.id for run in runs],
        "the list of algorithms": [each.name for each in plan.algorithms],
    }
    order |= {f"the algorithm {each.name}": _identity(each) for each in plan.algorithms}
    order |= {
        f"the run {run.id}": [run.revision, run.calibration_hash, run.truth_hash, run.end_ns]
        for run in runs
    }
    settings = vars(plan).items()
    order |= {f"the setting {k}": repr(v) for k, v in settings if k not in ("run", "algorithms")}
    return order


def _identity(algorithm: Algorithm) -> str:
    """A callable's pickle differs from one process to the next, so only its name counts."""
    file, content = Path(algorithm.spec.rpartition(":")[0] or algorithm.spec), b""
    if pickle_of(algorithm):
        algorithm = replace(algorithm, spec="")
    elif file.is_file():
        content = file.read_bytes()
    fields = json.dumps(asdict(algorithm), sort_keys=True, default=repr)
    return hashlib.sha256(fields.encode() + content).hexdigest()
