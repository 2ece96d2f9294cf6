"""From the wire to the algorithm, through the real commands."""

import json
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from boats import Running, last_reports, stored, verified, wait_for, wait_for_more, write_rig
from by_hand import HandNode
from identities import find_identities, find_in_folder, identities
from marine import heard
from probes import digest

from reeds_ros.codec import FrameFormat
from reeds_ros.drivers.rig_file import read_rig
from reeds_ros.evaluation import evaluate
from reeds_ros.log import open_run
from reeds_ros.simulation.live.gige_camera import GigeCamera
from reeds_ros.simulation.live.rtsp_camera import RtspCamera

pytestmark = pytest.mark.usefixtures("own_network")

ROOT = Path(__file__).parents[2]
SIZE = {"width": 328, "height": 220}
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
        # A device gets a second bag if its stamps step back, as when a late simulator catches up.
        bags = {bag.name.partition(".")[0] for bag in (trip / "bags").iterdir()}
        assert bags == {*MAIN_STREAMS, f"host-{next(iter(read_rig(rig).hosts))}"}
        assert {each.values.get("restarts", "0") for each in last_reports(run).values()} == {"0"}
        digests = {frame.stamp_ns: digest(pixels) for frame, pixels in sent.frames("/left/image")}
        count = run.streams["/left/image"].messages
    seen = seen_by_an_algorithm(trip, tmp_path / "results")
    assert len(set(seen.values())) == count > 9
    assert seen.items() <= digests.items()


def test_every_bit_is_lent_and_stored_and_a_stalled_node_costs_nothing(tmp_path, aravis):
    addresses, trip, sent = {"left": "127.0.0.2", "right": "127.0.0.3"}, tmp_path / "trip", {}
    devices = {
        name: {"driver": "oryx", "address": address, "rate_hz": 20, **SIZE}
        for name, address in addresses.items()
    }
    roles = {"camera": "/left/image", **{name: f"/{name}/image" for name in devices}}
    rig = write_rig(tmp_path, devices, roles=roles)
    rng, taken = np.random.default_rng(0), {name: [] for name in devices}
    with (
        GigeCamera(addresses["left"], FrameFormat(**SIZE, bit_depth=10)) as left,
        GigeCamera(addresses["right"], FrameFormat(**SIZE, bit_depth=10)) as right,
        Running(tmp_path / "record.log", "record", trip, "--config", rig),
        HandNode(tmp_path / "stereo.log", "probes.Stereo", encoding="mono16") as stereo,
        HandNode(tmp_path / "stalled.log", "probes.RightOnly") as stalled,
    ):

        def film_until(condition):
            def film():
                stamp_ns = time.time_ns()
                for name, camera in (("left", left), ("right", right)):
                    samples = rng.integers(0, 1024, (220, 328), np.uint16)
                    sent.setdefault(stamp_ns, []).append(digest(samples << 6))
                    if camera.send(samples, stamp_ns, 0.001, 0.0):
                        taken[name].append(sent[stamp_ns][-1])
                return condition()

            time.sleep(0.1)  # as between any two frames, or a pair could take its neighbour's
            wait_for(film)

        film_until(lambda: stereo.notes("digests") and stalled.notes("digest"))
        stalled.process.send_signal(signal.SIGSTOP)
        pairs = len(stereo.notes("digests"))
        film_until(lambda: len(stereo.notes("digests")) > pairs + 20)
        counts = {name: len(digests) for name, digests in taken.items()}
        wait_for(lambda: all(stored(trip, n, f"/{n}/image") == counts[n] for n in devices))
        wait_for_more(trip, "host-boat", "/diagnostics", 2)
        filmed_ns = time.time_ns()
    for (left_ns, right_ns), digests in stereo.notes("stamps_ns", "digests"):
        assert (right_ns, digests) == (left_ns, sent[left_ns])
    with verified(trip) as run:
        assert {name: run.streams[f"/{name}/image"].messages for name in devices} == counts
        assert int(last_reports(run, filmed_ns)["right"].values["missed_by_borrowers"]) >= 18
    assert list(seen_by_an_algorithm(trip, tmp_path / "results").values()) == taken["left"]


def test_no_identity_reaches_the_run_or_the_terminal_by_any_port(tmp_path, captures):
    logs, trip = sorted(captures.glob("ais/*.nmea")), tmp_path / "trip"
    data = b"".join(log.read_bytes() for log in logs)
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
            client.sendall(data)
            client.shutdown(socket.SHUT_WR)
            assert client.recv(1) == b""  # the driver has read it all, and hung up

        with ThreadPoolExecutor(len(servers)) as pool:  # a driver that is kept waiting hangs up
            list(pool.map(play, servers))
        stack.enter_context(servers["ais"].accept()[0])  # or the next `play` would get this one
        reports = len(heard("ais", data).messages["/boat/vessels"])
        wait_for(lambda: stored(trip, "ais", "/ais/vessels") == reports)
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
