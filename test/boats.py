"""Runs the real `reeds` command on rigs of a test's own, and watches it as a ROS user would."""

import json
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, nullcontext, suppress
from functools import reduce
from operator import xor
from pathlib import Path

import psutil
import yaml

from reeds_ros.log import open_run
from reeds_ros.log.recovery import stored_so_far
from reeds_ros.log.verify import verify_run
from reeds_ros.recording.health import reports_in

REEDS = [sys.executable, "-m", "reeds_ros.cli"]
PATIENCE_S = 120


def wait_for(condition, what="it"):
    deadline_s = time.monotonic() + PATIENCE_S
    while not (found := condition()):
        assert time.monotonic() < deadline_s, f"waited in vain for {what}"
        time.sleep(0.1)
    return found


def write_rig(folder, devices, hosts=("boat",), host_settings=None, **top):
    path = Path(folder, "rig.yaml")
    settings = host_settings or {"reserve_gb": 0.01, "warn_minutes": 0.01}
    content = {"name": "test", **top, "hosts": {host: dict(settings) for host in hosts}}
    path.write_text(yaml.safe_dump({**content, "devices": devices}, sort_keys=False))
    return path


def reeds(*arguments, environment=None):
    return subprocess.run(
        [*REEDS, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=3 * PATIENCE_S,
        env=environment,
        check=False,
    )


def status(rig):
    """The reports of `reeds rig status`, by device or host."""
    done = reeds("rig", "status", "--config", rig, "--json", "--timeout", 30)
    return {each["device"] or each["host"]: each for each in json.loads(done.stdout)["reports"]}


class Running:
    """A `reeds` command in the background, with its output in a file."""

    def __init__(self, log, *arguments, namespace=None, environment=None, prefix=()):
        self._log = log
        with namespace.entered() if namespace else nullcontext(), log.open("w") as output:
            self.process = subprocess.Popen(
                [*prefix, *REEDS, *map(str, arguments)],
                stdout=output,
                stderr=output,
                env=environment,
            )

    @property
    def output(self):
        return self._log.read_text()

    def wait_to_say(self, text, times=1):
        def has_said():
            ended = self.process.poll() is not None
            said = self.output.count(text) >= times
            assert said or not ended, self.output
            return said

        wait_for(has_said, f"{text!r} in {self._log}")

    def drivers(self):
        """A recorder's processes, by device."""
        family = {}
        for child in psutil.Process(self.process.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                family[child.name()] = child
        return {name[6:]: child for name, child in family.items() if name.startswith("reeds:")}

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        return self.process.wait(PATIENCE_S)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self.stop()
        finally:
            self.process.kill()
            print(self.output)


def stored(run, bag, topic):
    """So far, in a run that is being recorded."""
    folder = run / "bags" / bag
    streams = stored_so_far(folder) if folder.is_dir() else {}
    return streams[topic].messages if topic in streams else 0


def last_reports(run, end_ns=None):
    """By device or host, from the stored diagnostics."""
    *_, last = run.messages(["/diagnostics"], end_ns=end_ns)
    rig_name = run.deserialize(last).status[0].hardware_id
    return {each.device or each.host: each for each in reports_in(bytes(last.data), rig_name)}


def wait_for_more(run, bag, topic, count=5):
    before = stored(run, bag, topic)
    wait_for(lambda: stored(run, bag, topic) >= before + count, f"{topic} in {bag}")


@contextmanager
def verified(path):
    with open_run(path) as run:
        assert verify_run(run) == []
        yield run


def read(run, topic):
    return [run.deserialize(message) for message in run.messages([topic])]


class Anemometer:
    """A weather station on a TCP port, whose wind speed counts its sentences.

    `sent_s` has the time at which each was sent. While `plugged_in` is clear, its port is shut.
    """

    def __init__(self, rate_hz=50):
        self.sent_s, self.plugged_in = [], threading.Event()
        self._period_s, self._ending = 1 / rate_hz, False
        self._server = socket.create_server(("127.0.0.1", 0))
        self._address = self._server.getsockname()
        self.device = {"driver": "airmar", "tcp": f"127.0.0.1:{self._address[1]}"}
        self.plugged_in.set()
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()

    def _serve(self):
        while not self._ending:
            if not self.plugged_in.is_set():
                self._server.close()
                self.plugged_in.wait(PATIENCE_S)
                self._server = socket.create_server(self._address)
            self._server.settimeout(0.1)
            with suppress(OSError), self._server.accept()[0] as client:
                while self.plugged_in.is_set() and not self._ending:
                    body = f"WIMWV,10.0,R,{len(self.sent_s) / 100:.2f},M,A".encode()
                    client.sendall(b"$%s*%02X\r\n" % (body, reduce(xor, body)))
                    self.sent_s.append(time.time())
                    time.sleep(self._period_s)
        self._server.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._ending = True
        self.plugged_in.set()
        self._thread.join(PATIENCE_S)


def counts(run, device):
    """The numbers of an Anemometer's sentences that the run holds."""
    return [round(wind.speed_m_s * 100) for wind in read(run, f"/{device}/wind")]
