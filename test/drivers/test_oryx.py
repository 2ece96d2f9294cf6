"""The Oryx driver through Aravis, on the simulated camera and on Aravis' own fake one."""

import gzip
import math
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest
from listening import Listener, poll_until

from reeds_ros.codec import create_decoder
from reeds_ros.drivers import oryx, oryx_aravis
from reeds_ros.drivers.bag_sink import BagSink
from reeds_ros.drivers.driver import Context, LinkError
from reeds_ros.drivers.oryx import Oryx
from reeds_ros.drivers.oryx_settings import OryxSettings
from reeds_ros.drivers.sink import Clock, ClockSource
from reeds_ros.log import Stream
from reeds_ros.log.bag_writer import BagWriter
from reeds_ros.log.messages import nanoseconds
from reeds_ros.sensors import packed10
from reeds_ros.simulation.live.gige_camera import GigeCamera
from reeds_ros.simulation.live.gige_camera_features import camera_features

ADDRESS = "127.0.0.2"
IMAGE = "/bow/image"
SECOND_NS = 10**9


class Bench:
    """A driver on a simulated camera, whose frame `index` has a known picture and stamp."""

    def __init__(self, sink=None, host_clock=Clock, **keys):
        keys = {"address": ADDRESS, "width": 64, "height": 48, "packet_bytes": 1000, **keys}
        self.settings = OryxSettings(**keys)
        self.sink = sink or Listener()
        self.driver = Oryx("bow", self.settings, self.sink, Context(host_clock, simulated=True))
        self.camera = GigeCamera(ADDRESS, self.settings.frame_format, serial="17")
        self.frames = self.sink.messages[IMAGE]
        self.start_ns, self.index = time.time_ns(), 0

    def samples(self, index):
        shape = self.settings.frame_format.shape
        return np.random.default_rng(index).integers(0, 1024, shape, np.uint16)

    def stamp_ns(self, index):
        return self.start_ns + round(index * 1e9 / self.settings.rate_hz)

    def send(self, count=1, **faults):
        for _ in range(count):
            stamp_ns = self.stamp_ns(self.index)
            assert self.camera.send(self.samples(self.index), stamp_ns, 0.002, 6.0, **faults)
            self.index += 1

    def send_now(self, count=1):
        """With stamps that keep up with the host's clock. Returns them."""
        stamps_ns = []
        for _ in range(count):
            stamps_ns.append(time.time_ns())
            assert self.camera.send(self.samples(self.index), stamps_ns[-1], 0.002, 6.0)
            self.index += 1
        self.wait()
        return stamps_ns

    def skip(self, count, **how):
        for _ in range(count):
            self.camera.skip(**how)
        self.index += count

    def wait(self):
        poll_until(self.driver, lambda: len(self.frames) + self.sink.lost(IMAGE) >= self.index)
        assert len(self.frames) + self.sink.lost(IMAGE) == self.index

    def wait_for_state(self, state):
        poll_until(self.driver, lambda: state in self.check("PTP").finding)

    def check(self, name):
        return next(check for check in self.driver.checks() if check.name == name)

    def decoded(self, frame):
        out = np.empty(self.settings.frame_format.shape, np.uint16)
        create_decoder(frame.codec, self.settings.frame_format, b"").decode(frame.data.data, out)
        return out >> 6

    def assert_stored_as_sent(self):
        assert self.frames
        for frame in self.frames:
            assert nanoseconds(frame.header.stamp) == self.stamp_ns(frame.sequence)
            assert (self.decoded(frame) == self.samples(frame.sequence)).all()

    def gaps(self):
        return [(gap.count, gap.cause, gap.estimated) for gap in self.sink.gaps]


@pytest.fixture
def start(aravis):
    with ExitStack() as stack:

        def started(connect=True, **keys):
            bench = Bench(**keys)
            stack.enter_context(bench.camera)
            stack.callback(bench.driver.disconnect)
            if connect:
                bench.driver.connect()
                bench.driver.poll()
            return bench

        yield started


@pytest.mark.parametrize(("colour", "pattern", "rate_hz"), [(False, "", 91), (True, "rggb", 40)])
def test_frames_are_stored_bit_for_bit_at_mid_exposure_in_utc(start, colour, pattern, rate_hz):
    bench = start(colour=colour)
    bench.send(10)
    bench.wait()
    bench.assert_stored_as_sent()
    assert not bench.gaps()
    assert not bench.sink.rejected
    frame = bench.frames[-1]
    assert (frame.header.frame_id, frame.bit_depth) == ("bow_optical", 10)
    assert (frame.bayer_pattern, frame.exposure_s) == (pattern, 0.002)
    assert frame.gain_db == pytest.approx(6, abs=1e-3)
    assert (frame.clock_source, frame.clock_locked) == (ClockSource.PTP, True)
    assert bench.camera.registers.number("AcquisitionFrameRate") == rate_hz
    assert "goes_without" not in bench.driver.status()
    assert not [check for check in bench.driver.checks() if check.fix]


def test_full_size_frames_come_whole_through_a_small_socket_buffer(start, monkeypatch, aravis):
    """As for a user without CAP_NET_RAW: each frame overruns the buffer, and is resent."""
    open_stream = oryx_aravis.Device.open_stream

    def without_packet_socket(device, *arguments):
        device._device.set_stream_options(aravis.GvStreamOption.PACKET_SOCKET_DISABLED)
        return open_stream(device, *arguments)

    monkeypatch.setattr(oryx_aravis.Device, "open_stream", without_packet_socket)
    monkeypatch.setattr(oryx_aravis, "SOCKET_BUFFER_BYTES", 212_992)
    bench = start(width=3208, height=2200, rate_hz=10, packet_bytes=None)
    for _ in range(3):
        bench.send()
        bench.wait()
    assert len(bench.frames) == 3
    bench.assert_stored_as_sent()


def test_the_camera_is_set_up_as_the_rig_says(start):
    registers = start(exposure_s=0.004, gain_db=3, rate_hz=20).camera.registers
    assert [registers.number(name) for name in ("ExposureTime", "Gain")] == [4000, 3]
    assert [registers.entry(name) for name in ("ExposureAuto", "GainAuto")] == ["Off", "Off"]
    assert registers.entry("GevIEEE1588Mode") == "SlaveOnly"
    assert registers.entry("AdcBitDepth") == "Bit10"
    assert registers.entry("TriggerMode", "FrameStart") == "Off"
    assert registers.number("AcquisitionFrameRateEnable")
    assert not registers.number("GammaEnable")
    assert registers.number("GevSCPSPacketSize") == 1000


def test_automatic_exposure_cannot_slow_the_camera(start):
    bench = start(connect=False)
    registers = bench.camera.registers
    registers.set("ExposureTime", 20_000)
    bench.driver.connect()
    assert not bench.check("rate").fix
    assert registers.entry("ExposureAuto") == registers.entry("GainAuto") == "Continuous"
    assert 5000 < registers.number("AutoExposureExposureTimeUpperLimit") < 1e6 / 91


def test_a_leader_drives_its_line(start):
    registers = start(trigger={"role": "leader", "line": 2}).camera.registers
    assert registers.entry("LineMode", "Line2") == "Output"
    assert registers.entry("LineSource", "Line2") == "ExposureActive"
    assert registers.entry("TriggerMode", "FrameStart") == "Off"


def test_a_follower_exposes_at_its_line(start):
    registers = start(trigger={"role": "follower", "line": 3}).camera.registers
    assert registers.entry("TriggerMode", "FrameStart") == "On"
    wanted = {"TriggerSource": "Line3", "TriggerActivation": "RisingEdge"}
    assert {name: registers.entry(name) for name in wanted} == wanted
    assert registers.entry("TriggerOverlap") == "ReadOut"
    assert not registers.number("AcquisitionFrameRateEnable")


def test_a_camera_may_stamp_the_start_of_its_exposure(start):
    bench = start(stamped_at="exposure_start")
    bench.send()
    bench.wait()
    assert nanoseconds(bench.frames[0].header.stamp) == bench.stamp_ns(0) + 2_000_000


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"width": 128}, "Width cannot be 128, only 64 to 64"),
        ({"colour": True}, "BayerRG10p.*key colour"),
        ({"gain_db": 60}, "Gain cannot be 60, only 0 to 48"),
    ],
)
def test_what_the_camera_cannot_do_is_refused_and_leaves_it_free(start, keys, words):
    bench = start(connect=False)
    wrong = Bench(**keys).driver
    with pytest.raises(LinkError, match=words):
        wrong.connect()
    wrong.disconnect()
    assert bench.camera.registers.controller is None


def test_a_slow_camera_a_slow_link_and_a_small_mtu_fail_their_checks(start, own_network):
    own_network.ip("link set lo mtu 1500")
    bench = start(connect=False, packet_bytes=None)
    bench.camera.registers.set("DeviceLinkSpeed", 125_000)
    bench.driver.connect()
    bench.send(2)
    bench.wait()
    failed = {check.name: check for check in bench.driver.checks() if check.fix}
    assert set(failed) == {"MTU", "rate", "link of the camera"}
    assert failed["MTU"].fix == "ip link set lo mtu 9000"
    assert "32.05 Hz" in failed["rate"].finding
    assert bench.driver.status()["packet_bytes"] == "1500"


def test_a_camera_with_no_route_is_an_error_with_a_fix(own_network):
    driver = Bench(address="192.0.2.2").driver  # The namespace has only its loopback.
    with pytest.raises(OSError, match="unreachable"):
        driver.connect()
    assert [check.name for check in driver.checks() if check.fix] == ["route"]


def test_every_loss_becomes_an_exact_gap_across_the_wrap_of_the_ids(start):
    bench = start()
    bench.camera.block_id = 65_530
    bench.send(3)
    bench.skip(4)
    bench.send()
    bench.send(lost_packets=[2])
    bench.send(late_packets=[0, 3])
    bench.send(lost_packets=[0])
    bench.send()
    bench.skip(2, on_the_wire=False)
    bench.send()
    bench.wait()
    assert bench.camera.block_id == 8
    assert bench.gaps() == [
        (4, "frame never came", False),
        (1, "incomplete frame", False),
        (1, "incomplete frame", False),
        (2, "frame never came", False),
    ]
    assert [frame.sequence for frame in bench.frames] == [0, 1, 2, 7, 9, 11, 14]
    assert bench.sink.gaps[0].span_ns == pytest.approx(
        (bench.stamp_ns(3), bench.stamp_ns(6)), abs=9
    )
    bench.assert_stored_as_sent()


def test_cut_repeated_and_stray_packets_are_survived(start, monkeypatch):
    bench = start()
    bench.send()
    first = bench.camera._kept[1]
    bench.camera._transmit(first, range(len(first.packets)))
    stray_leader = bytes.fromhex("0000 7000 01000000 0000 0001") + b"\x7f" * 32
    for stray in (b"\x00\x00\x00", stray_leader):
        bench.camera._socket.sendto(stray, first.receiver)
    packets = bench.camera._packets
    with monkeypatch.context() as patch:

        def with_one_cut(*arguments):
            leader, cut, *rest = packets(*arguments)
            return [leader, cut[:100], *rest]

        patch.setattr(bench.camera, "_packets", with_one_cut)
        bench.send()
    bench.send()
    bench.wait()
    assert bench.gaps() == [(1, "incomplete frame", False)]
    assert bench.sink.rejected["packets of no known frame"]
    bench.assert_stored_as_sent()


class Hoarder(Listener):
    """A sink that leaves the frames in their buffers."""

    def __init__(self):
        super().__init__()
        self.waiting = []

    def write(self, output, stamp_ns, data, **_):
        self.waiting.append((output, stamp_ns, data))


def test_a_frame_s_buffer_outlives_the_link(start):
    sink = Hoarder()
    bench = start(sink=sink, rate_hz=40)
    bench.send(5)
    poll_until(bench.driver, lambda: len(sink.waiting) == 5)
    bench.driver.disconnect()
    bench.driver.connect()
    sink.gaps.clear()
    for each in sink.waiting:
        Listener.write(sink, *each)
    bench.assert_stored_as_sent()


def test_frames_that_found_no_buffer_while_nobody_polled_are_counted(start):
    bench = start(rate_hz=10)
    bench.send(25)
    stream = bench.driver._link.stream
    deadline_s = time.monotonic() + 30
    while stream.count("n_underruns") < 9 * len(bench.camera._kept[1].packets):
        assert time.monotonic() < deadline_s
        time.sleep(0.01)
    poll_until(bench.driver, lambda: len(bench.frames) == 16)
    bench.send()
    bench.wait()
    assert bench.gaps() == [(9, "no free buffer", False)]
    bench.assert_stored_as_sent()


def test_the_gap_of_a_reconnection_is_reckoned_from_the_stamps(start):
    bench = start()
    bench.send(2)
    bench.wait()
    bench.driver.disconnect()
    assert not bench.camera.send(bench.samples(0), 0, 0.001, 0)
    bench.index += 70_000
    bench.driver.connect()
    bench.send()
    bench.wait()
    assert bench.gaps() == [(70_000, "camera was not acquiring", True)]
    bench.assert_stored_as_sent()


def test_a_restart_is_accounted_for_even_if_its_first_frame_is_incomplete(start, tmp_path):
    bench = start(connect=False)
    sink = BagSink("bow", lambda: BagWriter(tmp_path / "bag"))
    driver = Oryx("bow", bench.settings, sink, Context(simulated=True))
    sink.declare(driver.outputs)
    earlier = Stream(IMAGE, driver.image.type, 10, 0, bench.stamp_ns(0), bench.stamp_ns(9), 91)
    sink.follow({IMAGE: earlier}, "restarted")
    bench.index = 100
    driver.connect()
    bench.send(lost_packets=[1])
    bench.send()
    poll_until(driver, lambda: sink.accounts[IMAGE].stored == 11)
    driver.disconnect()
    sink.bags[-1].close()
    assert sink.accounts[IMAGE].lost == 91


def test_loss_of_ptp_is_flagged_from_the_first_frame_that_it_touches(start, monkeypatch):
    monkeypatch.setattr(oryx, "_HOLD_S", 30)  # However busy this machine is.
    bench = start()
    sent_ns = bench.send_now(2)
    bench.camera.ptp_status = "Listening"
    sent_ns += bench.send_now(3)  # before the driver can have asked
    assert bench.check("PTP").fix
    bench.camera.ptp_status = "Slave"
    bench.wait_for_state("Slave")
    sent_ns += bench.send_now(2)
    assert [frame.clock_locked for frame in bench.frames] == [1, 1, 0, 0, 0, 1, 1]
    assert [nanoseconds(frame.header.stamp) for frame in bench.frames] == sent_ns
    changes = [(since_ns, clock.locked) for since_ns, clock in bench.sink.clocks]
    assert changes == [(sent_ns[0], True), (sent_ns[2], False), (sent_ns[5], True)]


def test_the_host_stamps_a_camera_until_it_locks(start, monkeypatch):
    monkeypatch.setattr(oryx, "_HOLD_S", 30)
    bench = start(connect=False)
    bench.camera.ptp_status = "Listening"
    bench.camera.clock_ahead_ns = 60 * SECOND_NS - time.time_ns()  # switched on a minute ago
    bench.driver.connect()
    sent_ns = bench.send_now(2)
    bench.camera.ptp_status, bench.camera.clock_ahead_ns = "Slave", 37 * SECOND_NS
    sent_ns += bench.send_now(1)
    sent_ns += bench.send_now(1)
    stamps_ns = [nanoseconds(frame.header.stamp) for frame in bench.frames]
    assert stamps_ns == pytest.approx(sent_ns, abs=SECOND_NS / 2)
    first, *_, last = bench.frames
    assert (first.clock_source, first.clock_locked) == (ClockSource.HOST, False)
    assert int(first.extras[0].value) == pytest.approx(60 * SECOND_NS, abs=30 * SECOND_NS)
    assert (last.clock_locked, stamps_ns[-1]) == (True, sent_ns[-1])
    assert not bench.gaps()


def test_a_ptp_scale_that_the_host_contradicts_is_not_believed(start):
    bench = start(host_clock=lambda: Clock(ClockSource.PTP, True, ptp_minus_utc_s=0))
    (sent_ns,) = bench.send_now()
    assert nanoseconds(bench.frames[0].header.stamp) == pytest.approx(sent_ns, abs=SECOND_NS / 2)
    assert not bench.frames[0].clock_locked
    assert "one PTP master" in bench.check("PTP").fix


def test_the_preview_is_a_small_jpeg_of_the_frame_even_after_its_buffer_is_reused(start):
    makers, sink = [], Listener()
    sink.show = lambda output, make: makers.append((output, make))
    bench = start(sink=sink, width=640, height=400, colour=True, rate_hz=10, packet_bytes=None)
    orange = np.tile(np.array([[1000, 500], [500, 40]], np.uint16), (200, 320))
    bench.camera.send(orange, bench.stamp_ns(0), 0.002, 0)
    bench.index = 1
    began_s = time.monotonic()
    for _ in range(3):
        bench.send(6)
        bench.wait()
    assert len(makers) <= 1 + 4 * (time.monotonic() - began_s)
    Listener.show(sink, *makers[0])
    picture = cv2.imdecode(sink.shown["/bow/preview/compressed"][0].data, cv2.IMREAD_COLOR)
    assert picture.shape == (100, 160, 3)
    assert picture.mean(axis=(0, 1)) == pytest.approx((10, 125, 250), abs=3)


def test_no_preview_is_made_without_a_subscriber(monkeypatch):
    bench = Bench()
    bench.sink.wanted = lambda output: False
    monkeypatch.delattr(packed10, "thumbnail")
    bench.driver.feed(bytes(packed10.pack(bench.samples(0))), bench.stamp_ns(0))
    bench.driver.feed(b"cut", bench.stamp_ns(1))
    bench.driver.disconnect()
    bench.assert_stored_as_sent()
    assert bench.sink.rejected == {"frame of another size": 1}


def test_control_comes_back_soon_after_its_holder_is_killed(start):
    bench = start(connect=False)
    script = (
        "from reeds_ros.drivers.oryx_aravis import Device\n"
        f"device = Device('127.0.0.1', '{ADDRESS}')\n"
        "print(flush=True), input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as holder:
        holder.stdout.readline()
        assert bench.camera.registers.number("GevHeartbeatTimeout") == 1500
        with pytest.raises(LinkError, match="another program controls"):
            bench.driver.connect()
        holder.kill()
    bench.driver.connect()
    bench.send()
    bench.wait()
    bench.assert_stored_as_sent()


def test_only_the_camera_is_ever_addressed(start):
    with socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(0x800)) as tap:
        start().driver.disconnect()
        tap.setblocking(False)
        destinations = set()
        with pytest.raises(BlockingIOError):  # noqa: PT012
            while True:
                destinations.add(socket.inet_ntoa(tap.recv(20)[16:]))
    assert destinations == {"127.0.0.1", ADDRESS}


def test_a_missing_aravis_says_what_to_install(own_network, monkeypatch):
    monkeypatch.setitem(sys.modules, "gi", None)
    monkeypatch.setattr(oryx_aravis, "_library", oryx_aravis._library.__wrapped__)
    with pytest.raises(LinkError, match=r"gir1.2-aravis-0.8.*reeds_ros\[cameras\]"):
        Bench().driver.connect()


@pytest.fixture
def real_description(captures):
    return gzip.decompress((captures / "gige-cameras/FLIR_ORX_10G_71S7M.xml.gz").read_bytes())


@pytest.fixture
def used(monkeypatch):
    """Every call that names a feature: the method, the feature, and the value or its type."""
    calls = set()

    def note(method):
        original = getattr(oryx_aravis.Device, method)

        def noted(device, feature, *arguments):
            calls.add((method, feature, *arguments))
            return original(device, feature, *arguments)

        monkeypatch.setattr(oryx_aravis.Device, method, noted)

    for method in ("has", "get", "set", "bounds", "increment", "execute"):
        note(method)
    return calls


def test_every_feature_that_the_driver_uses_is_in_a_real_oryx(aravis, real_description, used):
    nodes = {
        node.get("Name"): node
        for node in ElementTree.fromstring(real_description).iter()
        if not node.tag.endswith(("EnumEntry", "pVariable"))
    }
    for keys in (
        {"trigger": {"role": "leader", "line": 0}, "colour": True},
        {"trigger": {"role": "follower", "line": 6}, "exposure_s": 0.001, "gain_db": 1},
        {"trigger": {"role": "follower", "line": 3, "edge": "falling"}, "ptp": False},
    ):
        bench = Bench(**keys)
        with bench.camera:
            bench.driver.connect()
            bench.driver.disconnect()
    kinds = {
        bool: ["Boolean"],
        int: ["Integer"],
        float: ["Float"],
        str: ["Enumeration", "StringReg"],
    }
    for method, feature, *arguments in used:
        node = nodes[feature]
        kind = node.tag.partition("}")[2]
        if method == "execute":
            assert kind == "Command"
        elif method == "set":
            assert kind in kinds[type(arguments[0])], feature
            assert node.findtext("{*}ImposedAccessMode") != "RO", feature
            if kind == "Enumeration":
                assert arguments[0] in [entry.get("Name") for entry in node], feature
        elif arguments:
            assert kind in kinds[arguments[0]], feature
    simulated = camera_features(bench.settings.frame_format)
    unused = set(simulated) - {feature for _, feature, *_ in used}
    assert unused == {
        "GevHeartbeatTimeout",
        "GevTimestampTickFrequency",
        "GevSCPHostPort",
        "GevSCDA",
    }
    for name, feature in simulated.items():
        assert set(feature.entries) <= {entry.get("Name") for entry in nodes[name]}, name


def test_a_real_oryx_description_decodes_the_simulated_chunks(start, aravis, real_description):
    bench = start()
    bench.send()
    arrival = bench.driver._link.stream.take(30)
    parser = aravis.ChunkParser.new(real_description.decode(), len(real_description))
    as_an_oryx = oryx_aravis.Stream(None, parser, 0, 0).chunks(arrival)
    assert as_an_oryx == {
        "ExposureTime": 2000,
        "Gain": pytest.approx(6, abs=1e-3),
        "Timestamp": bench.stamp_ns(0) + 1_000_000 + 37 * SECOND_NS,
        "FrameID": 1,
    }


@pytest.fixture
def fake_camera(aravis, program, tmp_path):
    """Aravis' own, with packed 10-bit added. It has no chunks and no PTP, and gives no picture."""
    entry = '<EnumEntry Name="Mono16"'
    packed = f'<EnumEntry Name="Mono10p"><Value>{0x010A0046}</Value></EnumEntry>'
    text = aravis.FakeCamera.new("0").get_genicam_xml()[0].replace(entry, packed + entry)
    (tmp_path / "fake.xml").write_text(text)

    @contextmanager
    def plugged_in(*options):
        command = [program("arv-fake-gv-camera-0.8"), "-i", "127.0.0.1", "-g", "fake.xml", *options]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, cwd=tmp_path, **quiet) as process:
            try:
                yield
            finally:
                process.kill()

    return plugged_in


def connect(driver):
    deadline_s = time.monotonic() + 60
    while True:
        try:
            return driver.connect()
        except LinkError as error:
            if "does not answer" not in str(error) or time.monotonic() > deadline_s:
                raise


def note_ids(monkeypatch):
    """The block id of each frame that Aravis hands over, and whether it is whole."""
    ids, take = [], oryx_aravis.Stream.take

    def noted(stream, timeout_s):
        if (arrival := take(stream, timeout_s)) and arrival.block_id:
            ids.append((arrival.block_id, bool(arrival.data)))
        return arrival

    monkeypatch.setattr(oryx_aravis.Stream, "take", noted)
    return ids


def test_on_the_fake_camera_dropped_packets_are_counted_across_the_wrap(fake_camera, monkeypatch):
    ids, bench = note_ids(monkeypatch), Bench(address="127.0.0.1", ptp=False)
    with fake_camera("-r", "30"):
        connect(bench.driver)
        poll_until(bench.driver, lambda: ids and 20 < ids[-1][0] < 60_000, 60)
        bench.driver.disconnect()
    produced = (65_535 - ids[0][0]) + 1 + ids[-1][0]
    assert len(bench.frames) + bench.sink.lost(IMAGE) == produced
    assert len(bench.frames) == sum(whole for _, whole in ids) < produced
    assert not any(gap.estimated for gap in bench.sink.gaps)
    assert "ChunkModeActive" in bench.driver.status()["goes_without"]
    assert "TimestampLatch" in bench.check("features").finding
    frame = bench.frames[-1]
    assert (frame.clock_source, frame.clock_locked) == (ClockSource.HOST, False)
    assert math.isnan(frame.exposure_s)
    assert bench.start_ns < nanoseconds(frame.header.stamp) < time.time_ns()


def test_the_fake_camera_is_unplugged_and_comes_back_with_a_gap(fake_camera):
    bench = Bench(address="127.0.0.1", ptp=False, rate_hz=20)
    with fake_camera():
        with pytest.raises(LinkError, match=r"no PTP.*ptp: false"):
            connect(Bench(address="127.0.0.1").driver)
        connect(bench.driver)
        poll_until(bench.driver, lambda: len(bench.frames) > 3)
    with pytest.raises(LinkError, match="does not answer"):
        poll_until(bench.driver, lambda: False)
    bench.driver.disconnect()
    before = len(bench.frames)
    with fake_camera():
        connect(bench.driver)
        poll_until(bench.driver, lambda: len(bench.frames) > before)
        bench.driver.disconnect()
    last, first = bench.frames[before - 1 : before + 1]
    away_ns = nanoseconds(first.header.stamp) - nanoseconds(last.header.stamp)
    assert first.sequence - last.sequence == pytest.approx(away_ns * 20e-9, abs=1)
    assert bench.gaps()[-1][1:] == ("camera was not acquiring", True)
