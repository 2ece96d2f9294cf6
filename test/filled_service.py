"""A service in this process, whose jobs are done when the test says so."""

import json
from contextlib import ExitStack, contextmanager

from sqlalchemy import select

from reeds_ros.log.files import replace_file
from reeds_ros.service.database import Database
from reeds_ros.service.jobs.folders import ANSWER, ORDER
from reeds_ros.service.jobs.outcomes import record
from reeds_ros.service.jobs.schedule import next_job
from reeds_ros.service.jobs.work import work_in
from reeds_ros.service.settings import Home
from reeds_ros.service.tables import Job


@contextmanager
def opened(folder, url, settings=""):
    folder.mkdir(exist_ok=True)
    (folder / "settings.yaml").write_text(settings)
    with ExitStack() as stack:
        yield (home := Home.open(folder)), stack.enter_context(Database(home, url))


def choose(home, database):
    with database.writing() as session:
        if job := next_job(session, home.settings, (), has_sandbox=True):
            job.starts += 1
            assert job.order
        return job


def answer(database, job, given):
    with database.writing() as session:
        record(session, session.get_one(Job, job.id), given)


def work_off(home, database):
    """Gives the kinds of the jobs."""
    kinds = []
    while job := choose(home, database):
        (folder := home.job_folder(job.folder_name)).mkdir()
        order = job.order | {"kind": job.kind, "settings": home.settings.model_dump(), "ray": None}
        replace_file(folder / ORDER, json.dumps(order))
        work_in(folder)
        answer(database, job, json.loads((folder / ANSWER).read_bytes()))
        kinds.append(job.kind)
    return kinds


def rows(database, table):
    with database.reading() as session:
        return session.scalars(select(table).order_by(table.id)).all()
