"""`reeds simulate --live`, heard by the real drivers, in a network of its own."""

import os
import re
import select
import shutil
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import pytest
from conftest import missing
from listening import Listener, poll_until

from reeds_ros.cli import main, simulate_command
from reeds_ros.drivers.bag_sink import BagSink
from reeds_ros.drivers.catalogue import driver_class
from reeds_ros.drivers.driver import Context, LinkError
from reeds_ros.drivers.rig_file import read_rig
from reeds_ros.log import open_run
from reeds_ros.log.run_writer import create_run
from reeds_ros.simulation.instruments.instrument import Instrument, Sent
from reeds_ros.simulation.live.players import InstrumentPlayer, Showtime
from reeds_ros.simulation.live.ports import TcpPort, UdpPort
from reeds_ros.simulation.live.terminals import SerialPort

PACKAGED = Path(__file__).parents[2] / "config/simulated.yaml"
PATIENCE_S = 180

pytestmark = pytest.mark.usefixtures("own_network")


@pytest.fixture
def rig(tmp_path):
    path = tmp_path / "rig.yaml"
    path.write_text(PACKAGED.read_text().replace("/tmp/reeds-simulated", "ports"))
    return read_rig(path)


@contextmanager
def simulator(rig, *options):
    command = [sys.executable, "-m", "reeds_ros.cli", "simulate", "--live", "--config", rig.path]
    with subprocess.Popen([*command, *options], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert select.select([process.stdout], [], [], PATIENCE_S)[0]
            assert process.stdout.readline().startswith("Ready: ")
            yield process
        finally:
            process.kill()


def finish(process, number):
    process.send_signal(number)
    text = process.communicate(timeout=PATIENCE_S)[0]
    assert process.returncode == 0
    return {name: int(sent) for name, sent in re.findall(r"(\w+): (\d+) sent", text)}


def hear(driver, enough):
    """One visit. On a busy machine a device may answer too late, so it is tried again."""
    deadline_s = time.monotonic() + PATIENCE_S
    while True:
        try:
            driver.connect()
            return poll_until(driver, enough, PATIENCE_S)
        except LinkError:
            if time.monotonic() > deadline_s:
                raise
        finally:
            driver.disconnect()


def make_driver(rig, name, sink):
    settings = rig.devices[name]
    return driver_class(settings.driver)(name, settings, sink, Context(simulated=True))


def test_every_driver_hears_its_device_and_hears_it_again_after_a_break(rig):
    text = rig.text.replace("serial: ports/weather", "udp: 0.0.0.0:10110")
    rig.path.write_text(text.replace("rtsp://", "rtsp://viewer:p%40ss@"))
    rig = read_rig(rig.path)
    names = [name for name, device in rig.devices.items() if device.driver != "oryx"]

    def visit_twice(name):
        driver = make_driver(rig, name, sink := Listener())
        heard = sink.messages[driver.outputs[0].topic]
        for _ in range(2):
            hear(driver, lambda before=len(heard): len(heard) > before + 2)  # noqa: B008
        stamp = heard[-1].timestamp if name == "video" else heard[-1].header.stamp
        assert began_s - 2 < stamp.sec <= time.time()

    began_s = time.time()
    with simulator(rig, "--sensors", ",".join(names)) as process, ThreadPoolExecutor(8) as pool:
        list(pool.map(visit_twice, names))
        sent = finish(process, signal.SIGINT)
    assert list(sent) == names
    assert min(sent.values()) >= 6
    assert not list((rig.path.parent / "ports").iterdir())


def test_the_run_holds_the_very_frames_that_the_driver_got_and_their_truth(rig, tmp_path):
    try:
        import gi  # noqa: F401
    except ImportError:
        missing("PyGObject")
    with simulator(rig, tmp_path / "sent", "--sensors", "left") as process:
        with create_run(tmp_path / "got", calibration=rig.calibration()) as writer:
            sink = BagSink("left", lambda: writer.bag("left"), rig.calibration())
            driver = make_driver(rig, "left", sink)
            hear(driver, lambda: sum(each.stored for each in sink.accounts.values()) > 3)
        count = finish(process, signal.SIGTERM)["left"]
    with open_run(tmp_path / "sent") as sent, open_run(tmp_path / "got") as got:
        frames, received = (
            dict(
                zip(
                    run.stamps("/left/image"),
                    (p for _, p in run.frames("/left/image")),
                    strict=True,
                )
            )
            for run in (sent, got)
        )
        truth = sent.truth()
        assert (sent.simulated, sent.roles["camera"]) == (True, "/left/image")
    assert len(frames) == count >= len(received) > 3
    assert all(np.array_equal(frames[stamp_ns], pixels) for stamp_ns, pixels in received.items())
    assert truth.boxes_2d["/left/image"].stamps_ns.tolist() == list(frames)
    assert set(frames) <= set(truth.poses.trajectory.stamps_ns.tolist())


def test_a_killed_simulator_leaves_no_process_and_the_next_takes_over_its_link(rig, capsys):
    link = rig.devices["imu"].serial
    again = [
        "simulate",
        "--live",
        "--config",
        str(rig.path),
        "--sensors",
        "imu",
        "--seconds",
        "0.2",
    ]
    with simulator(rig, "--sensors", "imu,weather") as process:
        children, target = psutil.Process(process.pid).children(), link.readlink()
        assert main(again) == 1
        assert "another simulator is playing there" in capsys.readouterr().err
        assert link.readlink() == target
    deadline_s = time.monotonic() + PATIENCE_S
    assert len(children) == 2
    while any(is_alive(child) for child in children):
        assert time.monotonic() < deadline_s
        time.sleep(0.05)
    assert link.is_symlink()
    assert main(again) == 0
    assert "imu: 0 sent" in capsys.readouterr().out
    assert not link.is_symlink()


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("make", [Path.touch, lambda path: path.symlink_to("elsewhere")])
def test_nothing_else_at_a_serial_path_is_replaced(rig, capsys, make):
    (path := rig.devices["weather"].serial).parent.mkdir()
    make(path)
    before = path.lstat().st_ino
    assert main(["simulate", "--live", "--config", str(rig.path), "--sensors", "imu,weather"]) == 1
    assert "devices.weather.serial: cannot be played: it already exists" in capsys.readouterr().err
    assert (list(path.parent.iterdir()), path.lstat().st_ino) == ([path], before)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("127.0.0.11", "192.0.2.1", "left.address: 192.0.2.1 is not on loopback"),
        ("127.0.0.13", "camera.invalid", "video.url: camera.invalid is not on loopback"),
        ("127.0.0.14", "192.0.2.1", "lidar.address: 192.0.2.1 is not on loopback"),
        ("listen: 127.0.0.1", "listen: 192.0.2.1", "lidar.listen: 192.0.2.1 is not on"),
        ("interface: 127.0.0.1", "interface: 192.0.2.1", "radar.interface: 192.0.2.1 is not on"),
        ("127.0.0.15", "192.0.2.1", "gnss.tcp: 192.0.2.1 is not on loopback"),
        ("serial: ports/ais", "udp: 192.0.2.1:10110", "ais.udp: 192.0.2.1 is not on loopback"),
        ("interface: slcan", "interface: socketcan", "needs interface: slcan"),
        ("\nsimulated: true", "", "only a rig with simulated: true"),
        ("[0, 5, 180]", "[0, 80, 180]", "video.mount: a simulated camera sees 70 degrees"),
        ("320x180", "321x180", "video.url: give a resolution of even sides"),
    ],
)
def test_a_rig_that_cannot_be_played_is_refused_with_its_key(rig, capsys, old, new, message):
    rig.path.write_text(rig.text.replace(old, new))
    run = rig.path.with_name("run")
    assert main(["simulate", str(run), "--live", "--config", str(rig.path), "--seconds", "1"]) == 1
    assert message in capsys.readouterr().err
    assert list(rig.path.parent.iterdir()) == [rig.path]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "name the RUN to write, or add --live"),
        (["run", "--config", "rig.yaml"], "add --live"),
        (["--live", "--sensors", "lider"], "did you mean 'lidar'"),
        (["--live", "--sensors", "colour"], "no simulated sensor 'colour'"),
    ],
)
def test_wrong_use_is_explained(capsys, arguments, message):
    assert main(["simulate", *arguments]) == 2
    assert message in capsys.readouterr().err


def test_the_packaged_rig_is_the_default(capsys):
    assert main(["simulate", "--live", "--sensors", "gnss", "--seconds", "0.1"]) == 0
    assert "config/simulated.yaml (not left, right," in capsys.readouterr().out


@pytest.mark.parametrize(
    "packages", ["lib/python3.12/site-packages", "local/lib/python3/dist-packages"]
)
def test_an_installation_finds_its_rig_under_its_prefix(tmp_path, monkeypatch, capsys, packages):
    (config := tmp_path / "share/reeds_ros/config").mkdir(parents=True)
    shutil.copy(PACKAGED, config)
    installed = tmp_path / packages / "reeds_ros/cli/simulate_command.py"
    monkeypatch.setattr(simulate_command, "__file__", str(installed))
    assert main(["simulate", "--live", "--sensors", "gnss", "--seconds", "0.1"]) == 0
    assert str(config) in capsys.readouterr().out


@pytest.mark.parametrize("kind", ["serial", "tcp"])
def test_a_reader_that_stalls_loses_whole_messages_and_holds_nothing_up(tmp_path, kind):
    address, message = ("127.0.0.1", 6001), b"<" + bytes(998) + b">"
    with SerialPort(tmp_path / "port") if kind == "serial" else TcpPort(address) as port:
        assert not port.send(Sent(0, message))
        if kind == "serial":
            reader = os.open(tmp_path / "port", os.O_RDWR | os.O_NOCTTY)
        else:
            reader = socket.create_connection(address, PATIENCE_S).detach()
        while not port.has_reader():
            port.receive()
        taken = sum(port.send(Sent(0, message)) for _ in range(20_000))
        assert 0 < taken < 20_000
        data = b""
        while not port.send(Sent(0, b"end")):
            data += os.read(reader, 1 << 20) if select.select([reader], [], [], 0.01)[0] else b""
        while len(data) < 1000 * taken + 3:
            port.send(Sent(0, b""))
            assert select.select([reader], [], [], PATIENCE_S)[0]
            data += os.read(reader, 1 << 20)
        os.close(reader)
    assert data == message * taken + b"end"


def test_a_device_that_falls_behind_skips_and_accounts_for_all_its_time():
    class Slow(Instrument):
        tick_ns = 100_000_000

        def tick(self, index):
            time.sleep(0.3)
            return [Sent(index * self.tick_ns, b"tick")]

    never, kept_open = socket.socketpair()
    with socket.socket(type=socket.SOCK_DGRAM) as reader, never, kept_open:
        reader.bind(("127.0.0.1", 0))
        with UdpPort("127.0.0.1", {"": reader.getsockname()}) as port:
            show = Showtime(time.time_ns(), 0, 10**9)
            tally = InstrumentPlayer(Slow(None), port, show).play(never.fileno())
    assert tally.skipped_s > 0.25
    assert tally.sent / 10 + tally.skipped_s == pytest.approx(1)
