"""An evaluation that ends early keeps its finished runs, and says early what it will need."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from boats import wait_for
from small_runs import PROBES, camera_run

from reeds_ros.errors import DataError, UsageError
from reeds_ros.evaluation import estimate, evaluate, trial
from reeds_ros.log import open_run
from reeds_ros.replay.plan import Plan

HONEST = f"{PROBES}:Honest"
ASKED = {"presets": ["source@native", "80x60@10"]}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    return [camera_run(folder / name, frames) for name, frames in (("a", 8), ("b", 12))]


def outcome(out):
    """All but costs and paths."""
    result = json.loads((out / "result.json").read_text())
    rows = [{k: v for k, v in row.items() if k != "cost"} for row in result["results"]]
    answers = []
    for row in rows:
        with open_run(out / row["outputs"]) as bag:
            answers.append([bytes(each.data) for each in bag.messages()])
    return rows, answers, sorted(str(p.relative_to(out)) for p in out.rglob("*"))


@pytest.fixture(scope="module")
def uninterrupted(runs, tmp_path_factory):
    evaluate(runs, HONEST, out=(out := tmp_path_factory.mktemp("whole")), resume=True, **ASKED)
    with pytest.raises(UsageError, match="is finished"):
        evaluate(runs, HONEST, out=out, resume=True, **ASKED)
    return outcome(out)


def test_after_a_kill_only_the_unfinished_run_is_replayed(runs, uninterrupted, tmp_path):
    words = [sys.executable, "-m", "reeds_ros.cli", "evaluate", *runs, "--out", tmp_path]
    words += ["--algorithm", HONEST, *(f"--preset={each}" for each in ASKED["presets"])]
    with subprocess.Popen(words) as process:
        try:
            wait_for((tmp_path / ".scoring/0/finished.json").exists, "the first pass")
        finally:
            process.kill()
    kept = {path: path.stat().st_mtime_ns for path in tmp_path.glob("outputs/0/**/*.mcap")}
    with pytest.raises(UsageError, match="add --resume"):
        evaluate(runs, HONEST, out=tmp_path, **ASKED)
    with pytest.raises(UsageError, match="the setting presets is not as it was"):
        evaluate(runs, HONEST, out=tmp_path, resume=True)
    parameters = {"honest": {"encoding": "mono16"}}
    with pytest.raises(UsageError, match="the algorithm honest is not as it was"):
        evaluate(runs, HONEST, out=tmp_path, resume=True, parameters=parameters, **ASKED)
    subprocess.run([*words, "--resume"], check=True, timeout=300)
    assert outcome(tmp_path) == uninterrupted
    assert {path: path.stat().st_mtime_ns for path in kept} == kept != {}


def test_a_vanished_run_ends_it_and_leaves_what_was_finished(runs, uninterrupted, tmp_path, caplog):
    second, out = shutil.copytree(runs[1], tmp_path / "b"), tmp_path / "out"
    with pytest.raises(DataError, match=str(second)):
        evaluate(
            [runs[0], second],
            HONEST,
            out=out,
            progress=lambda _: shutil.rmtree(second, ignore_errors=True),
            **ASKED,
        )
    assert "1 of the 2 runs are finished and kept" in caplog.text
    evaluate(runs, HONEST, out=out, resume=True, **ASKED)
    assert outcome(out) == uninterrupted


def test_a_full_disk_ends_it_and_leaves_what_was_finished(runs, uninterrupted, small_disk):
    pid, folder = small_disk
    disk = Path(f"/proc/{pid}/root{folder}")

    def fill(_):
        if (disk / "out/.scoring/0/finished.json").exists() and not (disk / "other").exists():
            (disk / "other").write_bytes(bytes(shutil.disk_usage(disk).free))

    with pytest.raises(DataError, match="its disk is full"):
        evaluate(runs, HONEST, out=disk / "out", progress=fill, **ASKED)
    (disk / "other").unlink()
    evaluate(runs, HONEST, out=disk / "out", resume=True, **ASKED)
    assert outcome(disk / "out") == uninterrupted


def test_the_estimate_goes_by_the_pace_and_warns_of_the_disk(tmp_path, monkeypatch, caplog):
    (tmp_path / "logs").mkdir()
    told = estimate.Estimate(tmp_path, sees_outputs=True)
    for now_s, share in ((0, 0), (500, 0.0001), (520, 0.00015), (530, 0.0002), (600, 0.0003)):
        monkeypatch.setattr(estimate, "monotonic", lambda now_s=now_s: now_s)
        with (tmp_path / "logs/a.log").open("wb") as file:
            file.truncate(round(share * 1e15))  # sparse
        told.note(share, is_under_way=share > 0)
    (said,) = caplog.messages
    assert "the rest takes 3.5 days, and 999800.0 GB of the" in said
    assert said.endswith("THE DISK WILL FILL")


def test_a_trial_tells_the_needs_before_the_first_pass(tmp_path, monkeypatch, caplog):
    def stop(_):
        raise InterruptedError

    def disk_words(size_bytes, _):
        told_bytes.append(size_bytes)
        return "some disk"

    told_bytes, run = [], camera_run(tmp_path / "run", 1300, rate_hz=2)
    monkeypatch.setattr(trial, "disk_words", disk_words)
    monkeypatch.setattr(trial, "LONG_S", 0)
    with pytest.raises(InterruptedError):
        evaluate(run, [HONEST, f"{PROBES}:Absent"], out=tmp_path / "stopped", progress=stop)
    assert re.fullmatch(r"By a trial of \d+ s, this takes .* failed there: 1", caplog.messages[0])
    monkeypatch.setattr(trial, "LONG_RUNS_S", 1000)
    evaluate(run, HONEST, out=tmp_path / "out")
    used_bytes = sum(each.stat().st_size for each in (tmp_path / "out").rglob("*"))
    assert told_bytes == [pytest.approx(used_bytes, rel=0.3)]


def test_what_a_trial_costs_once_is_not_scaled_up(tmp_path, monkeypatch, caplog):
    def sample(plan, length_s, span_s, ray):
        return trial._Sample(span_s, 2 + 3 * span_s, 60 + 3 * span_s, 10**9 + 10**12 * span_s, 0)

    monkeypatch.setattr(trial, "_sample", sample)
    plans = [Plan("", [], [], {}, 0, None, 60, isolate=False)] * 3
    trial.tell_needs(plans, {0: 599}, tmp_path, None)
    trial.tell_needs(plans, {1: 400, 2: 600}, tmp_path, None)
    (said,) = caplog.messages
    assert said.startswith("By a trial of 3 s, this takes 52 minutes, and 1000002.0 GB of the")
    assert said.endswith("THE DISK WILL FILL")


def test_clearing_up_spares_a_run_that_is_named_outputs(runs, tmp_path):
    def stop(_):
        raise InterruptedError

    run = shutil.copytree(runs[0], tmp_path / "outputs")
    before = set(run.rglob("*"))
    with pytest.raises(InterruptedError):
        evaluate(run, HONEST, out=tmp_path, progress=stop, **ASKED)
    assert set(run.rglob("*")) >= before
