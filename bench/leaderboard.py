"""How long a leaderboard of 500 algorithms at 12 presets over 50 runs takes, over HTTP.

The figures are made up: those of one real evaluation, scattered. The peer is SQLite alone, reading
the board's rows and parsing their JSON.
"""

import json
import sqlite3
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np
import uvicorn
from figures import Figure, report
from sqlalchemy import event, insert

from reeds_ros.codec import FrameFormat
from reeds_ros.evaluation import evaluate
from reeds_ros.presets import STANDARD_PRESETS
from reeds_ros.service.database import SQLITE_FILE, Database
from reeds_ros.service.document import Document
from reeds_ros.service.scores import data_revision, scores_of
from reeds_ros.service.server import listen
from reeds_ros.service.settings import Home
from reeds_ros.service.standings import rank
from reeds_ros.service.tables import Account, Evaluation, RunEntry, Standing, Submission
from reeds_ros.service.web.app import create_app
from reeds_ros.service.web.context import Service
from reeds_ros.simulation.voyage import write_voyage

ALGORITHMS, RUNS, BLOCKS = 500, 50, 20
TASK, PRESETS = "detection_2d", [str(each) for each in STANDARD_PRESETS]
BOARD = f"boards/{TASK}/{PRESETS[0]}"


def fill(database: Database, sample: Document, algorithms: int, seed: int) -> None:
    """`sample` is a row of a result."""
    random, sample = np.random.default_rng(seed), scores_of(sample)
    versions = [(f"{n:032}", "calibration", "truth") for n in range(RUNS)]

    def standing(number: int, preset: str) -> Document:
        scores, value = deepcopy(sample) | {"preset": preset}, random.uniform(0.1, 0.9)
        scores["metrics"]["ap"], scores["cost"]["mean_ms"] = value, random.lognormal(3, 1)
        scores["accuracy"]["interval"] = [value - 0.02, value + 0.02]
        blocks = {
            "shares": [1 / BLOCKS] * BLOCKS,
            "pulls": random.normal(0, 0.002, BLOCKS).tolist(),
        }
        own = {"submission_id": number, "task": TASK, "preset": preset, "scores": scores}
        own |= {"data": data_revision(versions), "run_count": RUNS, "is_simulated": True}
        return own | {"hardware": "a machine", "resampling": {"scale": 1, "layout": "", **blocks}}

    numbers = range(1, algorithms + 1)
    run = {"path": "", "is_demonstration": False, "is_simulated": True, "duration_s": 4560}
    run |= {"tasks": [TASK], "presets": PRESETS, "facts": {}}
    ready = {"task": TASK, "source": {}, "state": "ready", "is_approved": True}
    results = [sample | {"preset": preset, "reason": None} for preset in PRESETS]
    tables = {
        Account: [{"name": f"team-{n}", "role": "submitter", "password_hash": ""} for n in numbers],
        RunEntry: [
            run | {"name": r, "revision": r, "calibration": c, "truth": t} for r, c, t in versions
        ],
        Submission: [ready | {"account_id": n, "name": f"Algorithm {n}"} for n in numbers],
        Standing: [standing(number, preset) for number in numbers for preset in PRESETS],
    }
    with database.writing() as session:
        for table, rows in tables.items():
            session.execute(insert(table), rows)
        for number in numbers:
            done = {"submission_id": number, "state": "done", "results": results}
            session.execute(insert(Evaluation), [done | {"run_id": n + 1} for n in range(RUNS)])


def median_ms(work: Callable[[], object]) -> float:
    times_ms = []
    for _ in range(21):
        began_s = time.perf_counter()
        work()
        times_ms.append(1e3 * (time.perf_counter() - began_s))
    return statistics.median(times_ms)


def measure(seed: int) -> Iterator[Figure]:
    with TemporaryDirectory() as name, Database(home := Home.open(Path(name, "data"))) as database:
        small = FrameFormat(400, 276, 10)
        write_voyage(
            run := Path(name, "run"), 3, seed, ["camera"], [], frame_format=small, rate_hz=5
        )
        fill(database, evaluate(run, "water_detector")["summary"][0], ALGORITHMS, seed)
        began_s = time.perf_counter()
        with database.writing() as session:
            rank(session, TASK)
        yield Figure(
            "ranking all 6,000 again, as after an approval", time.perf_counter() - began_s, "s"
        )

        with closing(sqlite3.connect(home.folder / SQLITE_FILE)) as plain:
            query = "SELECT scores FROM standings WHERE task = ? AND preset = ?"
            peer_ms = median_ms(
                lambda: [json.loads(r[0]) for r in plain.execute(query, (TASK, PRESETS[0]))]
            )
        yield Figure("SQLite alone: the board's rows, parsed", peer_ms, "ms")

        queries = list[object]()
        event.listen(database.engine, "before_cursor_execute", lambda *own: queries.append(own[2]))
        server = uvicorn.Server(
            uvicorn.Config(create_app(Service(home, database)), log_level="error")
        )
        with listen("127.0.0.1", 0) as listener, httpx.Client(trust_env=False) as client:
            (thread := threading.Thread(target=server.run, args=([listener],))).start()
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            try:
                for title, path in (
                    ("the board's page", BOARD),
                    ("the board as JSON", f"api/{BOARD}"),
                    ("the board as CSV", f"{BOARD}.csv"),
                    ("an algorithm's page, with 600 results", "algorithms/1"),
                ):
                    taken_ms = median_ms(
                        lambda path=path: client.get(f"{url}/{path}").raise_for_status()
                    )
                    yield Figure(title, taken_ms, "ms", at_most=200)
                    yield Figure(f"{title}, over SQLite alone", taken_ms / peer_ms, "x")
                    queries.clear()
                    client.get(f"{url}/{path}")
                    yield Figure(f"{title}: queries", sum(q != "BEGIN" for q in queries), "")
            finally:
                server.should_exit = True
                thread.join(30)


if __name__ == "__main__":
    report(__doc__, measure)
