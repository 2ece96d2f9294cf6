"""The server's thread that starts jobs, each in a process of its own, and records their ends."""

import json
import logging
import os
import shutil
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from sqlalchemy import select

from reeds_ros.evaluation.children import Children
from reeds_ros.log.files import replace_file
from reeds_ros.replay.borrower import describe_exit
from reeds_ros.service.database import Database, change_count
from reeds_ros.service.jobs.folders import ANSWER, LOG, ORDER, PLACED
from reeds_ros.service.jobs.outcomes import record
from reeds_ros.service.jobs.schedule import next_job
from reeds_ros.service.runs import refresh
from reeds_ros.service.settings import Home
from reeds_ros.service.tables import Document, Job

MOST_CRASHES = 10
MOST_ON_A_CLUSTER = 16

_TICK_S, _REFRESH_S, _AFTER_A_FAULT_S = 0.2, 3.0, 5.0
_MOST_JOB_S = 60 * 86_400

_log = logging.getLogger("reeds")


@dataclass(frozen=True)
class _Started:
    job: Job
    folder: Path
    pid: int
    at_s: float


class Dispatcher:
    """On this machine there is one job at a time, so that nothing disturbs a pass's times."""

    def __init__(
        self, database: Database, home: Home, ray: str | None, *, has_sandbox: bool
    ) -> None:
        self._database, self._home, self._ray, self._has_sandbox = database, home, ray, has_sandbox
        self._children, self._started = Children(), dict[int, _Started]()
        self._idle_at: object = None
        self._refresh_at_s = 0.0
        self._is_over = threading.Event()
        self._thread = threading.Thread(target=self._run, name="jobs")

    def __enter__(self) -> Self:
        with self._database.writing() as session:
            for job in session.scalars(select(Job).where(Job.state == "running")):
                job.crashes += 1
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_over.set()
        self._thread.join()
        with self._database.writing() as session:  # An orderly stop does not count.
            for job in session.scalars(select(Job).where(Job.state == "running")):
                job.crashes -= 1

    def _run(self) -> None:
        try:
            while not self._is_over.wait(_TICK_S):
                try:
                    self._tick()
                except Exception:  # noqa: BLE001 - as when the database is restarted
                    _log.exception("jobs are held up")
                    self._is_over.wait(_AFTER_A_FAULT_S)
        finally:
            for pid in self._started:
                self._children.stop(pid, 0)

    def _tick(self) -> None:
        for started in list(self._started.values()):
            is_late = time.monotonic() > started.at_s + _MOST_JOB_S
            if is_late or self._children.has_ended(started.pid):
                self._refresh()  # It may have used a version that we have not yet seen.
                how = describe_exit(self._children.stop(started.pid, 0))
                fault = (
                    "it ran for 60 days" if is_late else f"its process {how}; see {started.folder}"
                )
                self._record(started.job.id, self._answer(started.job) or {"error": fault})
                del self._started[started.pid]
        if time.monotonic() > self._refresh_at_s:
            self._refresh()
        if len(self._started) < (MOST_ON_A_CLUSTER if self._ray else 1):
            self._start_another()

    def _refresh(self) -> None:
        refresh(self._database, self._home.settings, is_thorough=not self._refresh_at_s)
        self._refresh_at_s = time.monotonic() + _REFRESH_S

    def _start_another(self) -> None:
        """While a pass waits for a node, more algorithms gather for the next one over its run."""
        started = self._started.values()
        taken_runs = {each.job.run_id for each in started if not (each.folder / PLACED).exists()}
        if self._idle_at == (self._database.changes(), taken_runs):
            return
        with self._database.writing() as session:
            ours = [each.job.id for each in started]
            left = select(Job).where(Job.state == "running", Job.id.not_in(ours)).order_by(Job.id)
            if job := session.scalar(left.limit(1)):
                if answer := self._answer(job):
                    record(session, job, answer)
                    return
                if job.crashes >= MOST_CRASHES:
                    record(session, job, {"error": f"the server died {job.crashes} times in it"})
                    return
                shutil.rmtree(self._home.job_folder(job.folder_name), ignore_errors=True)
            settings = self._home.settings
            job = job or next_job(session, settings, taken_runs, has_sandbox=self._has_sandbox)
            if job is None:
                self._idle_at = change_count(session), taken_runs
                return
            job.starts += 1
            order = job.order | {
                "kind": job.kind,
                "settings": settings.model_dump(),
                "ray": self._ray,
            }
        self._start(job, order)

    def _start(self, job: Job, order: Document) -> None:
        (folder := self._home.job_folder(job.folder_name)).mkdir(exist_ok=True)
        (folder / ANSWER).unlink(missing_ok=True)  # of a database that was restored from a backup
        shutil.rmtree(folder / "out", ignore_errors=True)
        replace_file(folder / ORDER, json.dumps(order), sync=False)
        module = "reeds_ros.service.jobs.work"
        pid = self._children.start(module, (), [str(folder)], folder / LOG, os.environ)
        self._started[pid] = _Started(job, folder, pid, time.monotonic())
        _log.info("job %d: %s %s", job.id, job.kind, job.summary)

    def _answer(self, job: Job) -> Document | None:
        path = self._home.job_folder(job.folder_name) / ANSWER
        return dict(json.loads(path.read_bytes())) if path.exists() else None

    def _record(self, job_id: int, answer: Document) -> None:
        with self._database.writing() as session:
            record(session, job := session.get_one(Job, job_id), answer)
        _log.info("job %d: %s", job.id, f"failed: {job.reason}" if job.reason else "done")
