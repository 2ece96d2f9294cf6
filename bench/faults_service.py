"""Faults in `reeds serve`, while it builds, tries, evaluates and pools a submission."""

import re
import shutil
import time
from functools import partial
from pathlib import Path
from signal import SIGKILL, SIGTERM
from typing import Any

import httpx
from faults_blows import Exposed, Fault, whole
from faults_contents import expect_same
from faults_processes import DEADLINE_S, Command, expect
from faults_scores import DETECTOR, has_hit_the_algorithm, lasting, short_run

from reeds_ros.service import accounts
from reeds_ros.service.client import Client
from reeds_ros.service.database import Database
from reeds_ros.service.document import Document
from reeds_ros.service.jobs.folders import ANSWER
from reeds_ros.service.runs import ingest
from reeds_ros.service.settings import Home
from reeds_ros.submission.packing import pack

_MOST_JOBS = 6


class _Server(Command):
    def __init__(self, folder: Path, token: str) -> None:
        super().__init__(folder, "serve", "--data", folder / "data", "--port", 0)
        self.url = self.wait_for(
            lambda: re.search(r"Serving .* at (.*)\n", self.output), "its URL"
        )[1]
        headers = {"Authorization": f"Bearer {token}"}
        self._client = httpx.Client(headers=headers, timeout=DEADLINE_S, trust_env=False)

    def ask(self, path: str, method: str = "GET") -> Any:  # noqa: ANN401
        response = self._client.request(
            method, f"{self.url}/api/{path}", headers={"Connection": "close"}
        )
        expect(response.is_success, f"{path} gives {response.status_code}: {response.text}")
        return response.json() if response.content else None

    def settled(self) -> Document:
        """Each job has a deadline of its own, since all take minutes on a busy machine."""
        for count in range(1, _MOST_JOBS + 1):
            self.wait_for(partial(self._is_past, count), f"the end of job {count}")
        expect(not self.is_at_work(), f"it takes over {_MOST_JOBS} jobs")
        return dict(self.ask("submissions/1"))

    def is_at_work(self) -> bool:
        return not self.ask("submissions/1")["is_settled"]

    def _is_past(self, count: int) -> bool:
        return not self.is_at_work() or len(self.ask("jobs")) > count

    def stop(self) -> None:
        self.process.send_signal(SIGTERM)
        self.finish()


class Service:
    """A cut is a power cut, which takes a file of the job under way."""

    def __init__(self, folder: Path, seed: int) -> None:
        self._empty = folder / "empty"
        home = Home.open(self._empty)
        with Database(home, None) as database:
            ingest(database, home.settings, short_run(folder / "run", seed), is_demonstration=False)
            with database.writing() as session:
                admin = accounts.add_account(session, "operator", "none", "admin")
                self._token = accounts.add_token(session, admin.id, "faults")
        (source := folder / "source").mkdir()
        shutil.copy(DETECTOR, source)
        (source / "reeds.yaml").write_text(
            "{name: a, task: detection_2d, entry: 'harbour.py:Harbour'}"
        )
        self._packed = pack(str(source), None, None, [], folder)
        server, began_s = self._submitted(folder), time.monotonic()
        view = server.settled()
        self._took_s, self._oracle = time.monotonic() - began_s, _scores(view)
        expect(_statuses(view) == {"ok"}, f"it fails without a fault: {view}")
        server.stop()

    def suffer(self, fault: Fault, folder: Path) -> None:
        server, done = self._submitted(folder), list[Document]()

        def is_at_work() -> bool:
            done[:] = [job for job in server.ask("jobs") if job["state"] == "done"]
            return server.is_at_work()

        fault.strike(server, self._took_s, lambda: _unanswered(folder), is_at_work=is_at_work)
        has_lost_a_child = fault.killed and not fault.has_killed(server)
        if fault.has_killed(server):
            server.finish(-SIGKILL)
            server = _Server(folder, self._token)
        view = server.settled()
        if (
            has_lost_a_child and view["reason"]
        ):  # a build or a pooling failed, and waits for an admin
            fault.is_reported = True
            server.ask("submissions/1/retry", "POST")
            view = server.settled()
        if has_lost_a_child and has_hit_the_algorithm(fault) and "crashed" in _statuses(view):
            fault.is_reported = True
        else:
            expect_same(_scores(view), self._oracle, "the submission")
        jobs = server.ask("jobs")
        expect(all(job in jobs for job in done), f"a finished job has changed: {jobs}")
        kinds = sorted(job["kind"] for job in jobs if job["state"] != "failed")
        expect(kinds == ["build", "pass", "pool", "trial"], f"not each job was done once: {jobs}")
        server.stop()

    def _submitted(self, folder: Path) -> _Server:
        shutil.copytree(self._empty, folder / "data")
        server = _Server(folder, self._token)
        Client(server.url, self._token).submit(self._packed.source, self._packed.files)
        return server


def _scores(view: Document) -> dict[str, object]:
    keys = ("state", "reason", "source_sha256", "artefact_sha256", "standings", "evaluations")
    return dict(lasting({key: view[key] for key in keys}))


def _statuses(view: Document) -> set[str]:
    return {row["status"] for each in view["evaluations"] for row in each["results"]}


def _unanswered(folder: Path) -> Exposed:
    """A job syncs its folder just before it answers."""
    jobs = (job for job in folder.glob("data/jobs/*") if not (job / ANSWER).exists())
    return whole(path for job in jobs for path in job.rglob("*"))
