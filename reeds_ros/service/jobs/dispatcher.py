"""The server's thread that starts jobs, each in a process of its own, and records their ends."""

import json
import logging
import os
import shutil
import signal
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from sqlalchemy import select, union

from reeds_ros.evaluation.children import Children
from reeds_ros.log.files import replace_file
from reeds_ros.replay.borrower import describe_exit
from reeds_ros.service.database import Database, change_count
from reeds_ros.service.document import Document
from reeds_ros.service.jobs.folders import ANSWER, LOG, ORDER, PLACED
from reeds_ros.service.jobs.outcomes import record
from reeds_ros.service.jobs.schedule import next_job
from reeds_ros.service.runs import refresh
from reeds_ros.service.settings import Home
from reeds_ros.service.tables import Evaluation, Job, Submission

MOST_CRASHES = 10
MOST_ON_A_CLUSTER = 16

_TICK_S, _REFRESH_S, _AFTER_A_FAULT_S = 0.2, 3.0, 5.0
_MOST_JOB_S = 60 * 86_400
_LOOK_AGAIN_S = 60  # for what has paused
_ASKED_TO_END = (-signal.SIGTERM, -signal.SIGINT, -signal.SIGHUP)
_ALL = range(2**31)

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

    def stop(self) -> None:
        """Its jobs end, and begin again at the next start."""
        self._is_over.set()

    def __exit__(self, *_: object) -> None:
        self.stop()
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
        unwanted = self._unwanted() if self._started else set()
        for started in list(self._started.values()):
            if started.job.id in unwanted:
                self._end(started, {"error": "an admin stopped a submission in it", "pause_s": 0})
            elif time.monotonic() > started.at_s + _MOST_JOB_S:
                self._end(started, {"error": "it ran for 60 days"})
            elif self._children.has_ended(started.pid):
                self._end(started, self._answer(started.job))
        if time.monotonic() > self._refresh_at_s:
            # The settings may have changed since the last start.
            refresh(self._database, self._home.settings, () if self._refresh_at_s else _ALL)
            self._refresh_at_s = time.monotonic() + _REFRESH_S
        if len(self._started) < (MOST_ON_A_CLUSTER if self._ray else 1):
            self._start_another()

    def _unwanted(self) -> set[int | None]:
        stopped = Submission.state == "stopped"
        of_runs = select(Evaluation.job_id).join(Submission, Evaluation.submission)
        of_runs = of_runs.where(stopped, Evaluation.job_id.is_not(None))
        with self._database.reading() as session:
            return set(session.scalars(union(select(Submission.job_id).where(stopped), of_runs)))

    def _end(self, started: _Started, answer: Document | None) -> None:
        exit_code = self._children.stop(started.pid, 0)
        # It may have met a version, or a fault, that we have not yet seen.
        refresh(self._database, self._home.settings, [started.job.run_id])
        with self._database.writing() as session:
            job = session.get_one(Job, started.job.id)
            if answer is None and exit_code in _ASKED_TO_END:  # as when the machine shuts down
                job.crashes += 1
            else:
                record(session, job, answer or {"error": f"its process {describe_exit(exit_code)}"})
        del self._started[started.pid]
        _log.info("job %d: %s", job.id, f"failed: {job.reason}" if job.reason else job.state)

    def _start_another(self) -> None:
        """While a pass waits for a node, more algorithms gather for the next one over its run."""
        started = self._started.values()
        taken_runs = {each.job.run_id for each in started if not (each.folder / PLACED).exists()}
        minute = time.time() // _LOOK_AGAIN_S if self._ray else 0
        if self._idle_at == (self._database.changes(), taken_runs, minute):
            return
        with self._database.writing() as session:
            ours = [each.job.id for each in started]
            left = select(Job).where(Job.state == "running", Job.id.not_in(ours)).order_by(Job.id)
            if job := session.scalar(left.limit(1)):
                if answer := self._answer(job):
                    record(session, job, answer)
                    return
                if job.crashes >= MOST_CRASHES:
                    record(session, job, {"error": f"it was cut off {job.crashes} times"})
                    return
                shutil.rmtree(self._home.job_folder(job.folder_name), ignore_errors=True)
            settings = self._home.settings
            job = job or next_job(session, settings, taken_runs, has_sandbox=self._has_sandbox)
            if job is None:
                self._idle_at = change_count(session), taken_runs, minute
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
