"""Faults in `reeds evaluate` over two runs, which `--resume` must make up for."""

import json
import shutil
from contextlib import suppress
from pathlib import Path
from signal import SIGKILL

import pyarrow.parquet as pq
from faults_blows import Exposed, Fault, Kind, whole
from faults_contents import expect_same, files
from faults_processes import Command, expect
from faults_scores import DETECTOR, has_hit_the_algorithm, lasting, short_run

from reeds_ros.errors import DataError
from reeds_ros.evaluation.ledger import Ledger
from reeds_ros.scoring.work_files import work_folder


class Evaluation:
    """A cut is a power cut, or takes a run's segment while all goes on; that is then put back."""

    def __init__(self, folder: Path, seed: int) -> None:
        self._runs, out = folder / "runs", folder / "out"
        for number in range(2):
            short_run(self._runs / str(number), seed + number)
        self._took_s = _start(folder).working_time_s(out.exists)
        self._oracle = _outcome(out)

    def suffer(self, fault: Fault, folder: Path) -> None:
        runs, out = shutil.copytree(self._runs, folder / "runs"), folder / "out"
        (command := _start(folder)).wait_to_begin(out.exists)
        takes_a_run = fault.kind == Kind.CUT and fault.random.random() < 0.5

        def exposed() -> Exposed:
            return whole(runs.glob("*/bags/*/*.mcap")) if takes_a_run else _unfinished(out)

        fault.strike(command, self._took_s, exposed, power_cut=not takes_a_run)
        finished = _finished(out)
        if fault.has_killed(command):
            command.finish(-SIGKILL)
        elif fault.killed or takes_a_run:
            fault.is_reported = bool(command.finish(0, 1))
        else:
            command.finish()
        if not (out / "result.json").exists():
            shutil.copytree(self._runs, runs, dirs_exist_ok=True)
            _start(folder, "--resume").finish()
        is_kept = all(
            path.exists() and path.stat().st_mtime_ns == ns for path, ns in finished.items()
        )
        expect(is_kept, "a finished pass was not kept")
        if fault.is_reported and has_hit_the_algorithm(fault):
            self._expect_one_crash(out)
        else:
            expect_same(_outcome(out), self._oracle, "the result")

    def _expect_one_crash(self, out: Path) -> None:
        rows = json.loads((out / "result.json").read_text())["results"]
        crashed = [row["status"] == "crashed" and "SIGKILL" in row["reason"] for row in rows]
        expect(sorted(crashed) == [False, True], f"not just one run tells of the kill: {rows}")
        spared = (f"/results/{crashed.index(False)}/metrics", f"{crashed.index(False)}/")
        found, oracle = (
            {key: value for key, value in each.items() if key.startswith(spared)}
            for each in (_outcome(out), self._oracle)
        )
        expect_same(found, oracle, "the other run's result")


def _start(folder: Path, *more: str) -> Command:
    words = ("--algorithm", f"{DETECTOR}:Harbour", "--out", folder / "out", *more)
    return Command(folder, "evaluate", folder / "runs", *words)


def _outcome(out: Path) -> dict[str, object]:
    """The figures, each frame's own, and every byte of the stored outputs."""
    samples = pq.read_table(out / "per_sample_metrics.parquet").drop(["latency_ms", "cpu_ms"])
    figures = dict(lasting(json.loads((out / "result.json").read_text())))
    return figures | files(out / "outputs") | {"samples": repr(samples.to_pylist())}


def _finished(out: Path) -> dict[Path, int]:
    """When each output of the finished passes was written."""
    with suppress(DataError, FileNotFoundError):  # the ledger goes once the result is written
        folders = [out / "outputs" / str(number) for number in Ledger(out).finished]
        return {
            path: path.stat().st_mtime_ns for each in folders for path in whole(each.rglob("*"))
        }
    return {}


def _unfinished(out: Path) -> Exposed:
    """All but the order and the finished passes, until the result is written."""
    if (out / "result.json").exists():
        return {}
    homes = (out / "outputs", work_folder(out))
    safe = [home / str(number) for home in homes for number in Ledger(out).finished]
    safe.append(work_folder(out) / "order.json")
    return whole(path for path in out.rglob("*") if not any(map(path.is_relative_to, safe)))
