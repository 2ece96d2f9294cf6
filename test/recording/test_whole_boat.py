"""From the wire to the algorithm, through the real commands."""

import json
import socket
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from boats import Running, stored, verified, wait_for, write_rig
from identities import find_identities, find_in_folder, identities
from probes import digest

from reeds_ros.codec import FrameFormat
from reeds_ros.drivers.rig_file import read_rig
from reeds_ros.evaluation import evaluate
from reeds_ros.log import open_run
from reeds_ros.simulation.live.gige_camera import GigeCamera
from reeds_ros.simulation.live.rtsp_camera import RtspCamera

pytestmark = pytest.mark.usefixtures("own_network")

ROOT = Path(__file__).parents[2]
MAIN_STREAMS = {
    "left": "image",
    "right": "image",
    "video": "video",
    "lidar": "packets",
    "radar": "spokes",
    "gnss": "fix",
    "imu": "data_raw",
    "ais": "vessels",
    "weather": "wind",
    "engine": "engine",
}


def seen_by_an_algorithm(run, out):
    """The digest of each frame as mono16, by stamp."""
    result = evaluate(
        run,
        {"watcher": f"{ROOT}/test/probes.py:Watcher"},
        out=out,
        presets=["source@native"],
        parameters={"watcher": {"encoding": "mono16"}},
    )
    assert [row["status"] for row in result["results"]] == ["ok"]
    lines = "".join(log.read_text() for log in out.glob("logs/watcher*")).splitlines()
    notes = [json.loads(line[5:]) for line in lines if line.startswith("NOTE ")]
    return {note["stamp_ns"]: note["digest"] for note in notes}


def test_simulate_live_record_and_evaluate(tmp_path, aravis):
    rig, trip = tmp_path / "rig.yaml", tmp_path / "trip"
    shipped = (ROOT / "config/simulated.yaml").read_text()
    rig.write_text(shipped.replace("/tmp/reeds-simulated", str(tmp_path)))
    assert read_rig(rig).devices.keys() == MAIN_STREAMS.keys()
    playing = ("simulate", tmp_path / "sent", "--live", "--config", rig)
    with Running(tmp_path / "simulate.log", *playing) as simulator:
        simulator.wait_to_say("Ready")
        with Running(tmp_path / "record.log", "record", trip, "--config", rig) as recorder:
            for name, leaf in MAIN_STREAMS.items():
                wait_for(lambda: stored(trip, name, f"/{name}/{leaf}") > 9, name)  # noqa: B023
            assert recorder.stop() == 0
        assert simulator.stop() == 0
    with verified(trip) as run, open_run(tmp_path / "sent") as sent:
        assert run.simulated
        assert len(list((trip / "bags").iterdir())) == len(MAIN_STREAMS) + 1
        digests = {frame.stamp_ns: digest(pixels) for frame, pixels in sent.frames("/left/image")}
        count = run.streams["/left/image"].messages
    seen = seen_by_an_algorithm(trip, tmp_path / "results")
    assert len(set(seen.values())) == count > 9
    assert seen.items() <= digests.items()


def test_an_algorithm_gets_every_bit_that_a_camera_sent(tmp_path, aravis):
    size, trip, sent = {"width": 328, "height": 220}, tmp_path / "trip", {}
    device = {"driver": "oryx", "address": "127.0.0.2", "rate_hz": 20, **size}
    rig = write_rig(tmp_path, {"bow": device}, roles={"camera": "/bow/image"})
    rng = np.random.default_rng(0)
    with (
        GigeCamera("127.0.0.2", FrameFormat(**size, bit_depth=10)) as camera,
        Running(tmp_path / "record.log", "record", trip, "--config", rig),
    ):

        def send_one():
            samples, stamp_ns = rng.integers(0, 1024, (220, 328), np.uint16), time.time_ns()
            if camera.send(samples, stamp_ns, 0.001, 0.0):
                sent[stamp_ns] = digest(samples << 6)
            return len(sent) == 30

        wait_for(send_one)
        wait_for(lambda: stored(trip, "bow", "/bow/image") == 30)
    assert list(seen_by_an_algorithm(trip, tmp_path / "results").values()) == list(sent.values())


def test_no_identity_reaches_the_run_or_the_terminal_by_any_port(tmp_path, captures):
    logs, trip = sorted(captures.glob("ais/*.nmea")), tmp_path / "trip"
    with ExitStack() as stack:
        servers = {
            kind: stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            for kind in ("ais", "airmar", "anavs")
        }
        devices = {
            kind: {"driver": kind, "tcp": f"127.0.0.1:{server.getsockname()[1]}"}
            for kind, server in servers.items()
        }
        arguments = ("record", trip, "--config", write_rig(tmp_path, devices))
        recorder = stack.enter_context(Running(tmp_path / "record.log", *arguments))

        def play(kind):
            servers[kind].settimeout(120)
            client = stack.enter_context(servers[kind].accept()[0])
            client.settimeout(120)
            client.sendall(b"".join(log.read_bytes() for log in logs))
            client.shutdown(socket.SHUT_WR)
            assert client.recv(1) == b""  # the driver has read it all, and hung up

        for kind in ("anavs", "airmar", "ais"):  # only the last may be silent for long
            play(kind)
        servers["ais"].accept()[0].close()
        stack.enter_context(servers["ais"].accept()[0])  # two retries later, all is flushed
        recorder.drivers()["ais"].kill()
        play("ais")
    for log in logs:
        assert find_in_folder(trip, ships := identities(log)) == []
        assert find_identities(recorder.output.encode(), ships) == []
    with verified(trip) as run:
        names = {"ais": set(), "ais.2": set()}
        for message in run.messages(["/ais/vessels"]):
            names[message.path.parent.name].add(run.deserialize(message).pseudonym)
        assert names["ais"] == names["ais.2"]  # they outlive their driver
        assert len(names["ais"]) > 50


def test_a_camera_s_password_reaches_neither_the_run_nor_any_list_of_processes(tmp_path):
    trip, url, password = tmp_path / "trip", "rtsp://127.0.0.1:8554/deck", "h@rb/our 7"
    devices = {
        "deck": {"driver": "rtsp", "url": url, "user": "crew", "password": password},
        "wrong": {"driver": "rtsp", "url": url.replace("//", "//crew:harbour8@")},
    }
    arguments = ("record", trip, "--config", write_rig(tmp_path, devices))
    with (
        RtspCamera(url, (64, 48), 10, user="crew", password=password) as camera,
        Running(tmp_path / "record.log", *arguments) as recorder,
    ):

        def film():
            camera.send(np.zeros((48, 64), np.uint8), time.time_ns())
            return stored(trip, "deck", "/deck/video") > 5

        wait_for(film)
        recorder.wait_to_say("ERROR wrong: ")
        shown = str([(each.cmdline(), each.environ()) for each in recorder.drivers().values()])
    files = [path.read_bytes() for path in trip.rglob("*") if path.is_file()]
    for text in (shown.encode(), recorder.output.encode(), *files):
        assert not any(secret in text for secret in (b"h@rb", b"h%40rb", b"harbour8"))
