"""Which work is started, and what a killed server or node costs."""

import json
import shutil
from contextlib import suppress
from dataclasses import replace

import psutil
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from fastapi.testclient import TestClient
from filled_service import answer, choose, only_baselines, opened, rows, work_off
from hypothesis import given
from hypothesis import strategies as st
from services import Server, bearer, send, until
from sqlalchemy import select, text, update
from submitted import HONEST, doing, write

from reeds_ros.cli.dispatch import main
from reeds_ros.log import open_run
from reeds_ros.log.run_writer import add_calibration, add_truth
from reeds_ros.service.jobs.grouping import Candidate, groups, preset_parts
from reeds_ros.service.runs import ingest, refresh
from reeds_ros.service.tables import Evaluation, Job, RunEntry, Standing, Submission, Table
from reeds_ros.service.web.app import create_app
from reeds_ros.service.web.context import Service

pytestmark = pytest.mark.usefixtures("sandbox")

BOARD = "boards/detection_2d/source@native"
# It also waits for as long as the test keeps a file among its own.
SLOW = """
import os, time; print('step'); time.sleep(0.15)
while os.path.exists('hold'): time.sleep(0.1)
"""


@given(st.lists(st.tuples(st.floats(0, 500), st.floats(1, 1500)), max_size=30))
def test_a_pass_fits_into_memory_and_holds_no_one_up(figures):
    found = groups([Candidate(*each, key) for key, each in enumerate(figures)], 1000)
    assert sorted(each.key for group in found for each in group) == list(range(len(figures)))
    for group in found:
        loads = [each.load for each in group]
        assert max(loads) <= 4 * max(min(loads), 1)
        assert len(group) == 1 or sum(each.memory_mb for each in group) <= 1000.001


def test_passes_are_as_few_as_memory_allows():
    sizes_mb = [300, 300, 300, 700, 700, 700]
    assert len(groups([Candidate(1, size, n) for n, size in enumerate(sizes_mb)], 1000)) == 3
    assert preset_parts("abcde", 400, 1000) == [["a", "d"], ["b", "e"], ["c"]]


def test_the_migrations_make_the_tables_and_a_newer_database_is_refused(
    tmp_path, database_url, capsys
):
    with opened(tmp_path, database_url) as (_, database), database.engine.begin() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Table.metadata) == []
        connection.execute(text("UPDATE alembic_version SET version_num = 'later'"))
    assert main(["site", "--data", str(tmp_path), "--out", str(tmp_path / "site")]) == 1
    assert "is of a newer version" in capsys.readouterr().err


@pytest.fixture(scope="module")
def passes(tmp_path_factory):
    return tmp_path_factory.mktemp("passes")


def test_just_the_missing_work_is_done(tmp_path, database_url, short_runs, passes):
    first, second = (shutil.copytree(run, tmp_path / str(n)) for n, run in enumerate(short_runs))
    with opened(tmp_path / "data", database_url) as (home, database):

        def done():
            refresh(database, home.settings)
            kinds = work_off(home, database, passes / "missing")
            assert not [job.reason for job in rows(database, Job) if job.reason]
            return kinds

        def score():
            return next(
                s.scores["metrics"] for s in rows(database, Standing) if s.task == "detection_2d"
            )

        only_baselines(database, "water_detector", "kiss_icp", "sgbm")
        ingest(database, home.settings, first, is_demonstration=False)
        assert done() == ["trial", "pass", "pool"]
        # The run has no lidar, and no truth for disparity.
        assert [each.state for each in rows(database, Evaluation)] == ["skipped", "done"]
        assert done() == []

        before = score()
        with open_run(first) as run:
            truth, calibration = run.truth(), run.calibration
        ((topic, boxes),) = truth.boxes_2d.items()
        moved = boxes.boxes.copy()
        moved["xywh_px"][:, 0] += 3
        add_truth(first, replace(truth, boxes_2d={topic: replace(boxes, boxes=moved)}))
        assert done() == ["rescore", "pool"]
        assert score()["ap"] != before["ap"]

        add_calibration(first, replace(calibration, time_offsets_ns={topic: 1}))
        assert done() == ["trial", "pass", "pool"]

        ingest(database, home.settings, second, is_demonstration=False)
        first.rename(tmp_path / "away")
        assert done() == ["trial", "pass", "pool"]
        assert [run.fault is None for run in rows(database, RunEntry)] == [False, True]
        assert [each.run_count for each in rows(database, Standing)] == [2]


def test_a_dense_task_scores_the_same_when_it_is_rescored(tmp_path, small_voyage):
    run = shutil.copytree(small_voyage, tmp_path / "run")
    with opened(tmp_path / "data", None, "presets: [200x138@10]") as (home, database):
        only_baselines(database, "sgbm", load=1)
        ingest(database, home.settings, run, is_demonstration=False)
        work_off(home, database)
        (before,) = rows(database, Standing)
        with open_run(run) as same:
            add_truth(run, replace(same.truth(), surface=None))
        refresh(database, home.settings)
        assert work_off(home, database) == ["rescore", "pool"]
        (after,) = rows(database, Standing)
    assert before.scores["frames_scored"] == 3
    assert (after.scores["metrics"], after.data != before.data) == (before.scores["metrics"], True)


def test_presets_that_do_not_fit_together_take_turns_and_are_pooled(tmp_path, short_runs):
    settings = "{presets: [source@native, 200x138@native, 9999x9@1], pass_memory_mb: 100}"
    with opened(tmp_path / "data", None, settings) as (home, database):
        only_baselines(database, "water_detector")
        ingest(database, home.settings, short_runs[0], is_demonstration=False)
        assert work_off(home, database) == ["trial", "pass", "pool", "pass", "pool"]
        standings = rows(database, Standing)
    assert {each.preset for each in standings} == {"source@native", "200x138@native"}
    assert all(each.scores["robustness"]["preset_loss"] is not None for each in standings)


def test_the_slow_go_apart_and_a_failed_pass_is_tried_one_by_one(
    tmp_path, database_url, short_runs
):
    loads = {"mono_odometry": 90, "water_detector": 0.2, "kalman_tracker_2d": 3}
    with opened(tmp_path / "data", database_url) as (home, database):
        only_baselines(database, *loads)
        ingest(database, home.settings, short_runs[0], is_demonstration=False)
        with database.writing() as session:
            for name, load in loads.items():
                session.execute(update(Submission).where(Submission.name == name).values(load=load))
        passes = []
        while job := choose(home, database):
            passes.append(
                sorted(each["manifest"]["name"] for each in job.order["algorithms"].values())
            )
            answer(database, job, {"error": "the disk is full"})
        fast = ["kalman_tracker_2d", "water_detector"]
        assert passes == [fast, fast[1:], fast[:1], ["mono_odometry"], ["mono_odometry"]]
        for table in (Job, Evaluation):
            assert {(e.state, e.reason) for e in rows(database, table)} == {
                ("failed", "the disk is full")
            }


def test_with_approve_first_a_stranger_gets_only_demonstration_runs(tmp_path, short_runs):
    with opened(tmp_path / "data", None, "approve_first: true") as (home, database):
        only_baselines(database, "water_detector", is_approved=False)
        for run, is_demonstration in zip(short_runs, (False, True), strict=True):
            ingest(database, home.settings, run, is_demonstration=is_demonstration)
        choose(home, database)
        assert [each.run_id for each in rows(database, Evaluation)] == [2]


def test_a_cluster_that_is_away_only_postpones_a_pass(tmp_path, short_runs):
    with opened(tmp_path / "data", None) as (home, database):
        only_baselines(database, "water_detector")
        ingest(database, home.settings, short_runs[0], is_demonstration=False)
        answer(database, choose(home, database), {"error": "no node", "pause_s": 3600})
        assert choose(home, database) is None
        with database.writing() as session:
            earlier_s = Evaluation.waiting_since_s - 3600
            session.execute(update(Evaluation).values(waiting_since_s=earlier_s))
        assert choose(home, database).kind == "trial"


@pytest.mark.parametrize("columns", [{}, {"load": 1}], ids=["trial", "pass"])
def test_one_that_waits_for_a_gpu_holds_up_no_other(tmp_path, short_runs, columns):
    def names(job):
        return {each["manifest"]["name"] for each in job.order["algorithms"].values()}

    with opened(tmp_path / "data", None, "pass_memory_mb: 100000") as (home, database):
        only_baselines(database, "water_detector", "kalman_tracker_2d", **columns)
        ingest(database, home.settings, short_runs[0], is_demonstration=False)
        with database.writing() as session:
            one = session.scalar(select(Submission).where(Submission.name == "water_detector"))
            one.built = one.built | {"manifest": one.built["manifest"] | {"gpu": True}}
        for expected in ({"water_detector", "kalman_tracker_2d"}, {"kalman_tracker_2d"}):
            job = choose(home, database)
            assert names(job) == expected
            answer(database, job, {"error": "no node", "pause_s": 3600})
        assert choose(home, database) is None


def test_a_damaged_run_is_not_registered(tmp_path, short_runs, capsys):
    run = shutil.copytree(short_runs[0], tmp_path / "run")
    with max(run.rglob("*.mcap"), key=lambda each: each.stat().st_size).open("r+b") as file:
        file.seek(50_000)
        file.write(b"damage")
    assert main(["ingest", str(run), "--data", str(tmp_path / "data")]) == 1
    assert "It was not registered" in capsys.readouterr().err
    with opened(tmp_path / "data", None) as (_, database):
        assert not rows(database, RunEntry)


def test_a_mistyped_run_makes_no_service(tmp_path, capsys):
    assert main(["ingest", str(tmp_path / "nowhere"), "--data", str(tmp_path / "data")]) == 1
    assert "nowhere: there is no such run" in capsys.readouterr().err
    assert not (tmp_path / "data").exists()


def test_behind_a_proxy_it_still_says_where_it_listens(tmp_path):
    with Server(tmp_path / "data", "public_url: https://bench.example.org/").start() as server:
        assert server.get("runs") == []
        assert "for https://bench.example.org at http://127.0.0.1:" in server.log.read_text()


def test_a_killed_server_loses_nothing_and_repeats_nothing(
    tmp_path, database_url, short_runs, usual_scores, passes, capsys
):
    server = Server(tmp_path / "data", database=database_url)
    with opened(server.folder, None) as (home, database):
        client = TestClient(create_app(Service(home, database)))
        for files in (doing(SLOW), HONEST):
            assert send(client, server.author, files).status_code == 201
        ingest(database, home.settings, short_runs[0], is_demonstration=False)
        work_off(home, database, passes / "killed")
    with server.start():
        assert main(["serve", "--data", str(server.folder), "--port", "0"]) == 1
        assert "another reeds serve" in capsys.readouterr().err
        artefact = server.settled(1)["artefact_sha256"]
        (hold := server.folder / "unpacked/trees" / artefact / "hold").touch()
        earlier = stepping_logs(server)
        server.reeds("ingest", short_runs[1])
        until(lambda: stepping_logs(server) - earlier, "the second pass")
        left = psutil.Process(server.process.pid).children(recursive=True)
        server.process.kill()
        server.process.wait()
        until(lambda: not any(map(is_alive, left)), "the end of its processes", 30)
        hold.unlink()
        server.start()
        for number in (1, 2):
            server.approve(number)
            evaluations = server.settled(number, runs=2)["evaluations"]
            own = [row["metrics"] for each in evaluations for row in each["results"]]
            assert own == [row["metrics"] for row in usual_scores["results"]]
        assert [(job["state"], job["starts"]) for job in server.jobs("pass")] == [
            ("done", 1),
            ("done", 2),
        ]
        (table,) = server.get(BOARD)["tables"]
        assert [each["accuracy"]["tied_rank"] for each in table["entries"]] == [1, 1]
        assert [each["ranks"]["cost"] for each in table["entries"]] == [2, 1]


def test_a_shutdown_a_missing_disk_and_a_stopped_neighbour_fail_no_one(
    tmp_path, short_runs, monkeypatch, capsys
):
    run = shutil.copytree(short_runs[0], tmp_path / "run")
    with Server(tmp_path / "data").start() as server:
        monkeypatch.setenv("REEDS_TOKEN", server.author)
        source = write(tmp_path / "slow", doing("import time; print('step'); time.sleep(500)"))
        assert main(["submit", "--server", server.url, "--json", "--wait", "200", str(source)]) == 1
        out, said = capsys.readouterr()
        assert (json.loads(out)["state"], "nothing was scored" in said) == ("ready", True)
        server.settled(honest := server.submit(HONEST), runs=0)
        server.reeds("ingest", run)
        until(lambda: stepping_logs(server), "the trial")
        own = psutil.Process(server.process.pid)
        for process in [*own.children(recursive=True), own]:
            with suppress(psutil.NoSuchProcess):
                process.terminate()
        assert server.process.wait(60) == 0
        earlier = stepping_logs(server)
        server.start()
        until(lambda: stepping_logs(server) - earlier, "the trial's next start")

        (run / "bags").rename(tmp_path / "away")
        assert server.client.post(
            "/api/submissions/1/stop", headers=bearer(server.admin)
        ).is_success
        until(lambda: not server.get("runs")[0]["readable"], "the run's fault")
        (tmp_path / "away").rename(run / "bags")
        (evaluation,) = server.settled(honest)["evaluations"]
        assert evaluation["results"][0]["status"] == "ok"
        reasons = [job["reason"] for job in server.jobs("trial", "pass")]
        assert reasons == ["an admin stopped a submission in it", None, None]
        assert server.get("submissions/1")["evaluations"] == []


def stepping_logs(server):
    """Those in which the first submission has begun a step."""
    found = set()
    with suppress(FileNotFoundError):  # A job that begins again loses its earlier folder.
        logs = server.folder.glob("jobs/*/out/logs/s1.log")
        found.update(log for log in logs if "step" in log.read_text())
    return found


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
