"""What each release stored opens whole. The fixtures are made by stored/make.py."""

import hashlib
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from fastapi.testclient import TestClient
from filled_service import work_off
from label_service import fine
from services import bearer
from sqlalchemy import delete, text, update
from stored_contents import PASSWORD, plain, recorded_contents, run_contents, scores, unpacked

from reeds_ros import __version__
from reeds_ros.cli import main
from reeds_ros.codec import CODECS
from reeds_ros.errors import DataError
from reeds_ros.log import open_run
from reeds_ros.scoring import work_files
from reeds_ros.service.database import Database, migrations
from reeds_ros.service.pooling import pooled
from reeds_ros.service.settings import Home
from reeds_ros.service.tables import Evaluation, Standing, Submission, Table
from reeds_ros.service.web.app import create_app
from reeds_ros.service.web.context import Service
from reeds_ros.tasks import TASKS

STORED = Path(__file__).with_name("stored")
RELEASES = sorted(path.parent.name for path in STORED.glob("*/run.json"))
BOARD = "boards/detection_2d/source@native"


def expected_of(release, kind):
    return json.loads((STORED / release / f"{kind}.json").read_text())


@pytest.fixture(params=RELEASES)
def stored(request, tmp_path):
    """Gives a copy of a fixture, and what it should hold."""
    return lambda kind: (
        unpacked(STORED / request.param / f"{kind}.tar.xz", tmp_path),
        expected_of(request.param, kind),
    )


def check(found, expected, place=""):
    """A later release may add keys, and another processor may round otherwise."""
    if isinstance(expected, dict) and isinstance(found, dict):
        for key, value in expected.items():
            assert key in found, f"{place} has lost {key}"
            check(found[key], value, f"{place}/{key}")
    elif isinstance(expected, list) and isinstance(found, list):
        assert len(found) == len(expected), place
        for number, pair in enumerate(zip(found, expected, strict=True)):
            check(*pair, f"{place}/{number}")
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=1e-6, abs=1e-6), place
    else:
        assert found == expected, place


def reeds(*words):
    assert main([str(each) for each in words]) == 0


def test_this_release_every_codec_and_every_task_have_a_fixture():
    advice = "add fixtures with test/stored/make.py"
    assert __version__ in RELEASES, advice
    assert set(CODECS) <= {name for each in RELEASES for name in expected_of(each, "codecs")}, (
        advice
    )
    scored = {task for each in RELEASES for task in expected_of(each, "results")["rescored"]}
    assert set(TASKS) <= scored, advice


def test_a_run_gives_its_streams_gaps_calibration_truth_and_labels(stored):
    folder, expected = stored("run")
    with open_run(folder) as run:
        check(run_contents(run), expected)
    reeds("verify", folder)


def test_a_recording_that_crashed_is_recovered_with_all_that_was_synced(stored):
    folder, expected = stored("recording")
    reeds("recover", folder)
    with open_run(folder) as run:
        check(recorded_contents(run), expected)
    reeds("verify", folder)


def test_each_codec_gives_the_samples_that_went_in(stored):
    folder, expected = stored("codecs")
    for name, own in expected.items():
        with open_run(folder / name) as run:
            assert run.revision == own["revision"]
            for topic, stream in own["streams"].items():
                facts, pixels = zip(*run.frames(topic), strict=True)
                assert {each.codec for each in facts} == {own["codec"]}
                found = {"format": run.frame_format(topic), "pixels": pixels}
                check(plain(found), stream, name + topic)
        reeds("verify", folder / name)


def test_results_of_every_task_are_scored_again_and_compared(stored, capsys):
    folder, expected = stored("results")
    before, after = folder / "evaluation", folder / "again"
    reeds("rescore", before, "--run", folder / "run", "--out", after, "--json")
    rows = json.loads(capsys.readouterr().out)["results"]
    check({row["algorithm"]: scores(row) for row in rows}, expected["rescored"])

    reeds("compare", before, after, "--json")
    comparison = json.loads(capsys.readouterr().out)
    assert all("on whole seconds alone" in each for each in comparison["differences"][1])
    found = {row["algorithm"]: [r["value"] for r in row["results"]] for row in comparison["rows"]}
    for task in expected["evaluated"]:
        both = (expected[each][task]["metrics"] for each in ("evaluated", "rescored"))
        check(found[task], [each[TASKS[task].main_metric] for each in both], task)


def test_tallies_of_every_task_pool_to_the_same_scores(stored):
    folder, expected = stored("results")
    for task, own in expected["evaluated"].items():
        (standing,) = pooled([(folder / "tallies" / task, "a machine")])
        check(standing["scores"], own, task)


def test_tallies_of_a_later_release_are_refused(stored):
    path = stored("results")[0] / "tallies/odometry/run.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": work_files.FORMAT + 1}))
    with pytest.raises(DataError, match=r"run\.json: its format \d+ is newer .* upgrade reeds_ros"):
        list(pooled([(path.parent, "a machine")]))


@pytest.fixture
def service(stored):
    """Restored from its dump, and told where its run is now."""
    (folder, expected), (run, _) = stored("service"), stored("run")
    with closing(sqlite3.connect(folder / "service.sqlite3")) as connection:
        connection.executescript((folder / "service.sql").read_text())
    reeds("ingest", run, "--data", folder, "--demonstration")
    with Database(home := Home.open(folder)) as database:
        app = create_app(Service(home, database))
        yield home, database, TestClient(app, headers=bearer(expected["token"])), expected


def test_a_database_migrates_to_the_present_tables_with_all_its_rows(service):
    _, database, _, expected = service
    with database.engine.connect() as connection:
        context = MigrationContext.configure(connection)
        head = ScriptDirectory.from_config(migrations(connection)).get_current_head()
        assert context.get_current_revision() == head
        assert compare_metadata(context, Table.metadata) == []
        for table, count in expected["rows"].items():
            assert connection.scalar(text(f"SELECT count(*) FROM {table}")) == count, table


def test_a_service_answers_as_it_did_and_its_draft_is_undone(service):
    _, _, client, expected = service
    for route, answer in expected["answers"].items():
        check(fine(client.get(f"/api/{route}")), answer, route)
    fine(client.post("/api/tokens", json={"name": "operator", "password": PASSWORD}))
    source = client.get("/api/submissions/1/files/source").content
    assert hashlib.sha256(source).hexdigest() in json.dumps(expected["answers"]["submissions/1"])
    fine(client.post("/api/runs/1/labels/history/undo"))
    for route, answer in expected["undone"].items():
        check(fine(client.get(f"/api/{route}")), answer, route)


@pytest.mark.parametrize("kinds", [["pool"], ["rescore", "pool"]], ids=" and ".join)
def test_a_service_makes_its_board_again_from_what_its_jobs_kept(service, kinds):
    home, database, client, expected = service
    with database.writing() as session:
        session.execute(delete(Standing))
        if "rescore" in kinds:
            session.execute(update(Evaluation).values(truth="an earlier one"))
        else:
            session.execute(update(Submission).values(is_pooled=False))
    assert work_off(home, database) == kinds
    check(fine(client.get(f"/api/{BOARD}")), expected["answers"][BOARD])
