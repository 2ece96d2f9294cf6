import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import yaml
from anavs_frames import AIS, NOON_NS, gga, solution
from kvh_frames import Unit
from listening import poll_until
from ptp_clocks import master_and_follower

from reeds_ros.cli import main
from reeds_ros.drivers.driver import Check, Context
from reeds_ros.drivers.kvh import Kvh
from reeds_ros.drivers.ptp import Ptp, PtpSettings
from reeds_ros.drivers.rig_file import read_rig
from reeds_ros.drivers.tally import TallySink
from reeds_ros.recording.doctor import Patience, examine

QUICK = Patience(listen_s=1.0)
# For what will never come.
BRIEF = Patience(listen_s=0.5, answer_s=5.0)


def rig_file(folder, devices, reserve_gb=0.01, **top):
    content = {"name": "boat", "hosts": {"aft": {"reserve_gb": reserve_gb}}, "devices": devices}
    (path := folder / "rig.yaml").write_text(yaml.safe_dump(content | top))
    return path


def examined(folder, devices, *, top=None, patience=QUICK, **options):
    rig = read_rig(rig_file(folder, devices, **top or {}))
    options.setdefault("minutes", 0.01)
    findings = examine(rig, "aft", folder / "run", patience=patience, **options)
    assert all(bool(each.fix) == (each.verdict != "ok") for each in findings)
    return {(each.subject.split()[0], each.name): each for each in findings}


def failed(findings):
    return {key for key, each in findings.items() if each.verdict == "failed"}


@contextmanager
def sending(make):
    """Yields the address of a server that sends its first client `make()` fifty times a second."""
    stopping = threading.Event()

    def serve():
        with suppress(OSError), server.accept()[0] as connection:
            while not stopping.wait(0.02):
                connection.sendall(make())

    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(30)
        (thread := threading.Thread(target=serve)).start()
        try:
            yield f"127.0.0.1:{server.getsockname()[1]}"
        finally:
            stopping.set()
            thread.join()


def live_solution(ahead_s=0):
    weeks, after_s = divmod((time.time_ns() - NOON_NS) / 1e9 + ahead_s + 6.5 * 86400 + 18, 604800)
    return solution(after_s - 6.5 * 86400 - 18, week=2318 + int(weeks))


def test_a_sound_host_passes_and_no_file_is_left(program, tmp_path, monkeypatch):
    program("pmc")
    seen, poll = [], Kvh.poll
    monkeypatch.setattr(
        Kvh, "poll", lambda self: seen.append(self.context.host_clock()) or poll(self)
    )
    with (
        master_and_follower() as (_, follower),
        Unit() as unit,
        sending(live_solution) as gnss,
        sending(bytes) as ais,
        sending(gga) as transponder,
    ):
        ptp = {"socket": str(follower.socket), "free_running": True, "max_offset_s": 0.1}
        watcher = Ptp("ptp", PtpSettings(**ptp), sink := TallySink(), Context())
        watcher.connect()
        poll_until(watcher, lambda: sink.last_clock.locked)
        devices = {
            "ptp": {"driver": "ptp", **ptp},
            "imu": {"driver": "kvh", "serial": unit.path, "cpus": [min(os.sched_getaffinity(0))]},
            "gnss": {"driver": "anavs", "tcp": gnss},
            "ais": {"driver": "ais", "tcp": ais},
            "transponder": {"driver": "ais", "tcp": transponder},
        }
        findings = examined(tmp_path, devices)
    assert not failed(findings)
    assert float(findings["imu", "answer"].finding.split()[-2]) == pytest.approx(1000, rel=0.5)
    assert findings["ptp", "clock"].finding == "PTP, locked (UNCALIBRATED)"
    assert "silent" in findings["ais", "answer"].finding
    assert ("transponder", "rejected") not in findings
    assert {("imu", "self-test"), ("imu", "cpus"), ("disk", "speed")} <= findings.keys()
    assert ("rig", "clock") not in findings
    assert any(clock.locked for clock in seen)
    assert [path.name for path in tmp_path.iterdir()] == ["rig.yaml"]


def test_each_faulty_device_fails_for_its_own_cause(tmp_path):
    with (
        sending(lambda: AIS) as wrong,
        sending(bytes) as silent,
        sending(lambda: live_solution(18)) as early,
        Unit(self_test=bytes.fromhex("FE8100AA 7F7E7F7F7F7F 22")) as unit,
    ):
        devices = {
            "wrong": {"driver": "anavs", "tcp": wrong},
            "silent": {"driver": "anavs", "tcp": silent},
            "early": {"driver": "anavs", "tcp": early},
            "absent": {"driver": "kvh", "serial": "none"},
            "broken": {"driver": "kvh", "serial": unit.path, "cpus": [99999]},
            "ptp": {"driver": "ptp", "socket": "none"},
        }
        findings = examined(tmp_path, devices, patience=BRIEF)
    unanswered = {(name, "answer") for name in ("wrong", "silent", "absent", "ptp")}
    faults = {("early", "clock"), ("broken", "self-test"), ("broken", "cpus")}
    assert failed(findings) == unanswered | faults
    assert findings["wrong", "answer"].finding == "it sends nothing usable"
    assert findings["wrong", "rejected"].finding.startswith("not a GNSS sentence (")
    assert findings["silent", "answer"].finding == "nothing came"
    assert "dialout" in findings["absent", "answer"].fix


def test_a_driver_that_hangs_or_breaks_fails_alone(tmp_path, monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(Kvh, "connect", lambda self: released.wait() if self.name == "a" else 1 / 0)
    devices = {name: {"driver": "kvh", "serial": name} for name in "ab"}
    try:
        findings = examined(tmp_path, devices, patience=Patience(0.1, 1.0, 0.5))
    finally:
        released.set()
    assert "stuck" in findings["a", "answer"].finding
    assert "ZeroDivisionError" in findings["b", "answer"].finding


def topics(megabytes_per_s=0.1, topic="/depth", **keys):
    return {"driver": "topics", "topics": [topic], "megabytes_per_s": megabytes_per_s, **keys}


def answering(name, settings):
    return [Check(settings.topics[0], f"{name} gives messages")]


def test_space_is_held_against_all_devices_for_the_whole_trip(small_disk):
    disk = Path("/proc/{}/root{}".format(*small_disk))  # which nothing else fills or frees
    minutes = shutil.disk_usage(disk).free / 1e6 / 60
    devices = {"one": topics(0.6), "two": topics(0.6, "/other", disk=".")}
    findings = examined(disk, devices, minutes=minutes, probe_topics=answering)
    assert failed(findings) == {("disk", "space")}
    assert findings["two", "/other"].finding == "two gives messages"
    del devices["two"]
    assert not failed(examined(disk, devices, minutes=minutes, probe_topics=answering))


def test_a_disk_that_syncs_slowly_fails(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fdatasync", lambda _: time.sleep(3))
    findings = examined(tmp_path, {"a": topics(10)}, probe_topics=answering)
    assert failed(findings) == {("disk", "speed")}


@pytest.mark.parametrize(
    ("keys", "top", "words"),
    [
        ({"disk": "unmounted"}, {}, "no such folder"),
        ({}, {"reserve_gb": 1e9}, "under 16 MiB beyond"),
    ],
)
def test_a_disk_that_is_missing_or_full_fails(tmp_path, keys, top, words):
    findings = examined(tmp_path, {"a": topics(**keys)}, top=top, probe_topics=answering)
    assert failed(findings) == {("disk", "space")}
    assert words in findings["disk", "space"].finding


@pytest.mark.parametrize(
    ("top", "warned"),
    [({"placeholder_mounts": True}, {"mounts", "clock"}), ({"simulated": True}, set())],
)
def test_placeholders_and_a_real_rig_without_ptp_are_warnings(tmp_path, top, warned):
    findings = examined(tmp_path, {"a": topics()}, top=top, probe_topics=answering)
    assert {name for subject, name in findings if subject == "rig"} == warned
    assert not failed(findings)


def test_the_command_passes_a_sound_host_with_json(tmp_path, capsys):
    with Unit() as unit:
        path = rig_file(tmp_path, {"imu": {"driver": "kvh", "serial": unit.path}})
        assert main(["doctor", "--config", str(path), str(tmp_path), "--minutes=1", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["format"], report["host"], report["ready"]) == (1, "aft", True)
    assert report["checks"][0].keys() == {"subject", "name", "verdict", "finding", "fix"}


def test_the_command_fails_with_cures_and_prints_no_control_characters(program, tmp_path):
    path = rig_file(tmp_path, {"imu": {"driver": "kvh", "serial": "\x1b[2J[red]", "priority": 40}})
    unprivileged = [program("prlimit"), "--rtprio=0"]
    if os.geteuid() == 0:
        rights = "-sys_nice,-dac_override"
        unprivileged += [program("setpriv"), f"--bounding-set={rights}", f"--inh-caps={rights}"]
    (folder := tmp_path / "read_only").mkdir(0o555)
    command = [*unprivileged, sys.executable, "-m", "reeds_ros.cli", "doctor", "--config", path]
    done = subprocess.run(
        command, capture_output=True, text=True, cwd=folder, timeout=120, check=False
    )
    assert (done.returncode, done.stderr) == (1, "")
    assert "FAIL  priority: real-time priority 40 is refused\n        to fix: " in done.stdout
    assert "\\x1b[2J[red]" in done.stdout
    assert "FAIL  speed: it cannot be written: Permission denied" in done.stdout
    assert "aft is NOT ready" in done.stdout
