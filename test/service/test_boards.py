"""What is ranked with what, on made-up standings."""

import asyncio
import runpy
from pathlib import Path

import httpx
import pytest
from fastapi.testclient import TestClient
from filled_service import opened
from sqlalchemy import event, update

from reeds_ros.service.standings import rank
from reeds_ros.service.tables import Standing, Submission
from reeds_ros.service.web.app import create_app
from reeds_ros.service.web.context import Service


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.syspath_prepend(folder := Path(__file__).parents[2] / "bench")
    return runpy.run_path(folder / "leaderboard.py")


def ranked(home, database, *changes):
    with database.writing() as session:
        for change in changes:
            session.execute(change)
        rank(session, "detection_2d")
    return TestClient(create_app(Service(home, database)))


def test_a_board_takes_as_many_queries_for_many_as_for_few(
    tmp_path, database_url, bench, usual_scores
):
    with opened(tmp_path, database_url) as (home, database):
        bench["fill"](database, usual_scores["summary"][0], 30, 0)
        queries, counts = [], []
        event.listen(database.engine, "before_cursor_execute", lambda *own: queries.append(own[2]))
        for approved in (2, 30):
            client = ranked(
                home, database, update(Submission).values(is_approved=Submission.id <= approved)
            )
            queries.clear()
            assert client.get(f"/{bench['BOARD']}").text.count("/algorithms/") == approved
            counts.append(sum(each.startswith("SELECT") for each in queries))
    assert counts == [4, 4]


def test_only_the_same_data_ranks_together_and_only_the_same_hardwares_times(
    tmp_path, database_url, bench, usual_scores
):
    with opened(tmp_path, database_url) as (home, database):
        bench["fill"](database, usual_scores["summary"][0], 7, 0)
        client = ranked(
            home,
            database,
            update(Standing).where(Standing.submission_id <= 2).values(data="older", run_count=49),
            update(Standing).where(Standing.submission_id == 3).values(hardware="another"),
            update(Standing).where(Standing.submission_id == 4).values(hardware=None),
        )
        current, older = client.get(f"/api/{bench['BOARD']}").json()["tables"]
        page = client.get(f"/{bench['BOARD']}").text
    assert (current["is_current"], older["is_current"], older["runs"]) == (True, False, 49)
    for table, count in ((current, 5), (older, 2)):
        assert [each["ranks"]["accuracy"] for each in table["entries"]] == [*range(1, count + 1)]
        values = [each["metrics"]["ap"] for each in table["entries"]]
        assert values == sorted(values, reverse=True)
    costs = {each["submission"]: each["ranks"]["cost"] for each in current["entries"]}
    assert (costs.pop(3), costs.pop(4), min(costs.values())) == (1, None, 1)
    assert max(costs.values()) <= 3
    for words in ("On other data: 49 of 50 runs", "Hardware 2: another", "mixed hardware"):
        assert words in page


def test_a_burst_of_more_requests_than_threads_and_connections_is_answered(tmp_path, database_url):
    async def statuses(app):
        async with httpx.AsyncClient(
            transport=httpx.ASGITransport(app), base_url="http://a"
        ) as client:
            replies = await asyncio.gather(*map(client.get, ("/", "/api/runs") * 100))
        return {each.status_code for each in replies}

    with opened(tmp_path, database_url) as (home, database):
        assert asyncio.run(statuses(create_app(Service(home, database)))) == {200}
