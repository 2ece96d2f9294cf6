"""A service in this process, whose jobs are done when the test says so."""

import json
import shutil
from contextlib import contextmanager

from sqlalchemy import delete, select, update

from reeds_ros.log.files import replace_file
from reeds_ros.service.database import Database
from reeds_ros.service.jobs.folders import ANSWER, ORDER
from reeds_ros.service.jobs.outcomes import record
from reeds_ros.service.jobs.schedule import next_job
from reeds_ros.service.jobs.work import work_in
from reeds_ros.service.settings import Home
from reeds_ros.service.submissions import add_baselines
from reeds_ros.service.tables import Job, Submission

_PASSES = ("trial", "pass")


@contextmanager
def opened(folder, url, settings=""):
    folder.mkdir(exist_ok=True)
    (folder / "settings.yaml").write_text(settings)
    with Database(home := Home.open(folder), url) as database:
        yield home, database


def choose(home, database):
    with database.writing() as session:
        if job := next_job(session, home.settings, (), has_sandbox=True):
            job.starts += 1
            assert job.order
        return job


def answer(database, job, given):
    with database.writing() as session:
        record(session, session.get_one(Job, job.id), given)


def work_off(home, database, passes=None):
    """Gives the kinds of the jobs.

    A job never sees the database. So a test of both kinds keeps its trials and passes in the folder
    `passes`, and the second database records the answers that the first one got.
    """
    kinds = []
    while job := choose(home, database):
        folder, is_shared = home.job_folder(job.folder_name), passes and job.kind in _PASSES
        kept = is_shared and passes / f"{job.kind} {job.folder_name} of {job.summary}"
        if kept and kept.exists():
            shutil.copytree(kept, folder)
        else:
            folder.mkdir()
            own = {"kind": job.kind, "settings": home.settings.model_dump(), "ray": None}
            replace_file(folder / ORDER, json.dumps(job.order | own))
            work_in(folder)
            if kept:
                shutil.copytree(folder, kept)
        answer(database, job, json.loads((folder / ANSWER).read_bytes()))
        kinds.append(job.kind)
    return kinds


def only_baselines(database, *names, **columns):
    """Those that are given a `load` need no trial."""
    add_baselines(database)
    with database.writing() as session:
        session.execute(delete(Submission).where(Submission.name.not_in(names)))
        if columns:
            session.execute(update(Submission).values(**columns))


def rows(database, table):
    with database.reading() as session:
        return session.scalars(select(table).order_by(table.id)).all()
