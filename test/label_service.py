"""A service in this process with one run to label, and a client for each of its people."""

import shutil
from contextlib import contextmanager
from types import SimpleNamespace

from fastapi.testclient import TestClient
from filled_service import opened
from labelled import START_MS, labels_of, true_tracks
from services import add_account, bearer

from reeds_ros.annotation.store import add_labels
from reeds_ros.log import open_run
from reeds_ros.service.runs import ingest
from reeds_ros.service.web.app import create_app
from reeds_ros.service.web.context import LOGIN_COOKIE, Service
from reeds_ros.service.web.guards import FORM_COOKIE

RUN = "/api/runs/1"
FORM_TOKEN = "a" * 32
WHOLE = {"left": 0, "top": 0, "scale": 1, "width": 800, "height": 550}
# All but the last three have accepted the agreement.
PEOPLE = {
    "ada": "annotator",
    "bo": "annotator",
    "admin": "admin",
    "newcomer": "annotator",
    "auditor": "admin",
    "author": "submitter",
}


def at(seconds):
    return START_MS + round(1000 * seconds)


def fine(response):
    assert response.is_success, response.text
    return response.json() if response.content else None


@contextmanager
def label_service(folder, source, url=None, key_seconds=(0, 4)):
    """The run's labels are the simulator's vessels."""
    with (
        open_run(shutil.copytree(source, folder / "run")) as run,
        opened(folder / "data", url) as (home, database),
    ):
        add_labels(run.path, labels_of(run, true_tracks(run, key_seconds)))
        ingest(database, home.settings, run.path, is_demonstration=False)
        app = create_app(Service(home, database))
        clients = {"stranger": TestClient(app, follow_redirects=False)}
        for name, role in PEOPLE.items():
            token = add_account(database, name, role)
            cookies = {LOGIN_COOKIE: token, FORM_COOKIE: FORM_TOKEN}
            clients[name] = TestClient(
                app, headers=bearer(token), cookies=cookies, follow_redirects=False
            )
        for name in list(PEOPLE)[:3]:
            sha256 = fine(clients[name].get("/api/agreement"))["sha256"]
            fine(clients[name].post("/api/agreement/acceptances", json={"sha256": sha256}))
        yield SimpleNamespace(run=run, home=home, database=database, app=app, **clients)


def review(client, first_s, last_s, **more):
    change = fine(client.get(f"{RUN}/labels"))["change"]
    span = {"first_s": at(first_s) // 1000, "last_s": at(last_s) // 1000}
    return client.put(f"{RUN}/labels/reviews", json=span | {"change": change} | more)
