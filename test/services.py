"""Real servers for the tests: the service, PostgreSQL and Ray."""

import hashlib
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import psutil
import psycopg
from submitted import tar_of

from reeds_ros.service import accounts
from reeds_ros.service.database import Database
from reeds_ros.service.settings import Home

PASSWORD = "a long password"
REEDS = [sys.executable, "-m", "reeds_ros.cli"]


def until(found, what, timeout_s=240):
    """Asking a server is work for both, so it asks less and less often."""
    deadline_s, pause_s = time.monotonic() + timeout_s, 0.05
    while not (value := found()):
        assert time.monotonic() < deadline_s, f"{what} did not come"
        time.sleep(pause_s := min(1.5 * pause_s, 1))
    return value


def keep_picture(page, name, **options):
    """Set REEDS_SCREENSHOTS to a folder to get the browser tests' pictures."""
    if folder := os.environ.get("REEDS_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"), **options)


def add_account(database, name, role, password_hash="none"):
    """Gives its token."""
    with database.writing() as session:
        account = accounts.add_account(session, name, password_hash, role)
        return accounts.add_token(session, account.id, "tests")


def bearer(token):
    return {"Authorization": f"Bearer {token}"} if token else {}


def upload(client, token, data):
    sha256 = hashlib.sha256(data).hexdigest()
    response = client.put(f"/api/files/{sha256}", content=data, headers=bearer(token))
    assert response.status_code == 204, response.text
    return sha256


def send(client, token, files):
    body = {"upload": upload(client, token, tar_of(files)), "upload_name": "source.tgz"}
    return client.post("/api/submissions", json=body, headers=bearer(token))


class Server:
    """`reeds serve`, with an admin and a submitter."""

    def __init__(self, folder, settings="", database=None, words=(), has_accounts=True):
        folder.mkdir(exist_ok=True)
        (folder / "settings.yaml").write_text(settings)
        self.folder, self.log, self._words = folder, folder.parent / "server.log", words
        self.port, self.process = 0, None
        with Database(Home.open(folder), database) as opened:
            if has_accounts:
                self.admin = add_account(opened, "operator", "admin")
                self.author = add_account(opened, "author", "submitter")

    def start(self, **options):
        words = ["serve", "--data", self.folder, "--port", self.port, *self._words]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [*REEDS, *map(str, words)], stdout=log, stderr=log, **options
            )

        def url():
            assert self.process.poll() is None, self.log.read_text()
            return re.search(r"Serving .* at (.*:(\d+))", self.log.read_text())

        self.url, self.port = until(url, "the server").groups()
        self.client = httpx.Client(base_url=self.url, timeout=60, trust_env=False)
        return self

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process and self.process.poll() is None:
            self.process.terminate()
            assert self.process.wait(60) == 0
        print(self.log.read_text())
        assert "Traceback" not in self.log.read_text()

    def get(self, path, token=None):
        response = self.client.get(f"/api/{path}", headers=bearer(token or self.admin))
        assert response.is_success, response.text
        return response.json()

    def reeds(self, *words):
        from reeds_ros.cli.dispatch import main

        assert main([*map(str, words), "--data", str(self.folder)]) == 0

    def submit(self, files):
        response = send(self.client, self.author, files)
        assert response.status_code == 201, response.text
        return response.json()["id"]

    def approve(self, number):
        path, body = f"/api/submissions/{number}/approval", {"approved": True}
        assert self.client.put(path, json=body, headers=bearer(self.admin)).is_success

    def settled(self, number, runs=1):
        def view():
            it = self.get(f"submissions/{number}")
            return (
                it["is_settled"] and len({each["run"] for each in it["evaluations"]}) == runs and it
            )

        return until(view, f"the end of submission {number}")

    def jobs(self, *kinds):
        jobs = sorted(self.get("jobs"), key=lambda job: job["id"])
        return [job for job in jobs if job["kind"] in kinds]


class Postgres:
    """It listens only on a Unix socket."""

    def __init__(self, folder):
        self._folder, self._numbers = folder, count()

    @classmethod
    @contextmanager
    def running(cls, programs):
        as_user = {"user": 65534, "group": 65534, "cwd": "/"} if os.geteuid() == 0 else {}
        with TemporaryDirectory(prefix="postgres-") as folder:
            if as_user:
                os.chown(folder, 65534, 65534)
            initdb = [programs / "initdb", "-U", "reeds", "-A", "trust", "-E", "UTF8", "--no-sync"]
            subprocess.run([*initdb, f"{folder}/data"], check=True, timeout=120, **as_user)
            control = [programs / "pg_ctl", "-D", f"{folder}/data", "-l", f"{folder}/log", "-w"]
            options = f"-k {folder} -c listen_addresses= -c fsync=off"
            subprocess.run([*control, "-o", options, "start"], check=True, timeout=120, **as_user)
            try:
                yield cls(folder)
            finally:
                subprocess.run(
                    [*control, "-m", "immediate", "stop"], check=True, timeout=60, **as_user
                )

    def new_database(self):
        name = f"test_{next(self._numbers)}"
        with psycopg.connect(
            host=self._folder, user="reeds", dbname="postgres", autocommit=True
        ) as it:
            it.execute(f"CREATE DATABASE {name}")
        return f"postgresql://reeds@/{name}?host={self._folder}"


class RayCluster:
    """Make it in a network namespace: Ray listens on every interface."""

    ADDRESS = "127.0.0.1:6379"

    def __init__(self):
        self._folder = TemporaryDirectory(prefix="ray-")  # short, for its sockets' names
        self.folder, self.nodes = Path(self._folder.name), []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for number in range(len(self.nodes)):
            self.kill(number)
        shutil.rmtree(self.folder, ignore_errors=True)

    def add_node(self, hidden=(), gpus=0):
        """It cannot see the folders that are `hidden`. The first is the head."""
        number = len(self.nodes)
        words = [str(Path(sys.executable).with_name("ray")), "start", "--block"]
        words += ["--num-cpus=1", "--object-store-memory=200000000", "--disable-usage-stats"]
        words += ["--node-ip-address=127.0.0.1", f"--min-worker-port={20000 + 1000 * number}"]
        words += [f"--max-worker-port={20999 + 1000 * number}"]
        words += ["--include-log-monitor=false", f"--num-gpus={gpus}"]
        head = ["--head", "--no-monitor", "--include-dashboard=false"]
        head += [f"--temp-dir={self.folder}/ray"]
        words += [f"--address={self.ADDRESS}"] if number else head
        script = "".join(f"mount -t tmpfs none '{each}' && " for each in hidden) + 'exec "$@"'
        variables = {"XDG_CACHE_HOME": str(self.cache(number)), "PYTHONUNBUFFERED": "1"}
        with (log := self.folder / f"{number}.log").open("w") as file:
            command = ["unshare", "--mount", "sh", "-c", script, "node", *words]
            node = subprocess.Popen(command, stdout=file, stderr=file, env=os.environ | variables)
        self.nodes.append(node)

        def is_up():
            assert node.poll() is None, log.read_text()
            return "Ray runtime started" in log.read_text()

        until(is_up, "a Ray node")

    def cache(self, number):
        return self.folder / f"cache-{number}"

    def has_stepped(self, number):
        """Whether the node has a pass whose algorithm has begun to print."""
        logs = self.cache(number).glob("reeds_ros/passes/*/out/logs/*.log")
        with suppress(FileNotFoundError):
            return any("step" in each.read_text() for each in logs)
        return False

    def kill(self, number):
        """All its processes at once, as when a machine loses power."""
        if (node := self.nodes[number]).poll() is None:
            for process in [own := psutil.Process(node.pid), *own.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(signal.SIGKILL)
            node.wait(30)
