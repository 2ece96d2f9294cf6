"""The RTSP driver on mediamtx, and on the simulated camera for faults on the wire."""

import base64
import hashlib
import json
import socket
import subprocess
import threading
import time
import traceback
from contextlib import contextmanager, suppress
from itertools import count, pairwise

import av
import pytest
import videos
from listening import Listener, poll_until

from reeds_ros.drivers import rtsp_link
from reeds_ros.drivers.driver import Context, LinkError
from reeds_ros.drivers.rtsp import Rtsp
from reeds_ros.drivers.rtsp_settings import RtspSettings
from reeds_ros.drivers.sink import ClockSource
from reeds_ros.log.messages import nanoseconds
from reeds_ros.simulation.live.rtsp_camera import RtspCamera

URL = "rtsp://127.0.0.1:8554/axis-media/media.amp?videocodec=h264"
PASSWORD = "s3cr@t/#?% é\\'"  # mediamtx takes none with a colon.
VIDEO = "/deck/video"
RATE_HZ = 50
PERIOD_NS = 10**9 // RATE_HZ

pytestmark = pytest.mark.usefixtures("own_network")


class Viewer(Listener):
    def __init__(self, **keys):
        super().__init__()
        settings = RtspSettings(**{"url": URL, "user": "viewer", "password": PASSWORD, **keys})
        self.driver = Rtsp("deck", settings, self, Context())
        self.frames, self.keys = self.messages[VIDEO], []

    def write(self, output, stamp_ns, data, *, key_frame=True, packets=0):
        super().write(output, stamp_ns, data)
        self.keys.append(key_frame)

    def stamps_ns(self):
        return [nanoseconds(frame.timestamp) for frame in self.frames]

    def losses(self):
        return [(gap.count, gap.cause, gap.estimated) for gap in self.gaps]

    def connect(self):
        deadline_s = time.monotonic() + 30
        while True:
            try:
                return self.driver.connect()
            except LinkError:
                if time.monotonic() > deadline_s:
                    raise
                time.sleep(0.05)

    def poll_to_the_end(self):
        with pytest.raises(LinkError):
            poll_until(self.driver, lambda: False)
        self.driver.disconnect()


@contextmanager
def background(work):
    stopping = threading.Event()
    thread = threading.Thread(target=work, args=(stopping,))
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()


@pytest.fixture
def mediamtx(program, tmp_path):
    hashed = base64.b64encode(hashlib.sha256(PASSWORD.encode()).digest()).decode()
    settings = {
        **dict.fromkeys(["rtmp", "hls", "webrtc", "srt", "api", "metrics", "playback"], False),
        "logLevel": "error",
        "rtspAddress": "127.0.0.1:8554",
        "rtspTransports": ["tcp"],
        "authInternalUsers": [
            {"user": "any", "permissions": [{"action": "publish"}]},
            {"user": "viewer", "pass": f"sha256:{hashed}", "permissions": [{"action": "read"}]},
        ],
        "paths": {"all_others": {}},
    }
    (tmp_path / "mediamtx.yml").write_text(json.dumps(settings))

    @contextmanager
    def serving(codec, packets):
        """Publishes the packets over and over, in real time."""

        def publish(stopping):
            while not stopping.wait(0.05):
                with suppress(av.FFmpegError):
                    _publish(codec, packets, stopping)

        command = [program("mediamtx"), "mediamtx.yml"]
        with background(publish), subprocess.Popen(command, cwd=tmp_path) as server:
            try:
                yield
            finally:
                server.kill()

    return serving


def _publish(codec, packets, stopping):
    with av.open(URL, "w", "rtsp", options={"rtsp_transport": "tcp"}, timeout=10) as output:
        stream = output.add_stream(codec.name, RATE_HZ, options=dict(codec.options))
        stream.width, stream.height = videos.SIZE
        stream.codec_context.options.update(tune="zerolatency", preset="ultrafast")
        stream.codec_context.options["x265-params"] = "log-level=none:pools=none:scenecut=0"
        stream.codec_context.gop_size = 10
        began_s = time.monotonic()
        for index in count():
            packet = av.Packet(bytes(packets[index % len(packets)]))
            packet.stream, packet.time_base = stream, codec.time_base
            packet.pts = packet.dts = index
            output.mux(packet)
            if stopping.wait(began_s + index / RATE_HZ - time.monotonic()):
                return


@pytest.mark.parametrize("video_format", ["h264", "h265"])
def test_stored_video_decodes_to_the_frames_sent_from_any_key_frame(mediamtx, video_format):
    codec = videos.encoder(video_format)
    packets = videos.coded(codec, 30)
    sent, viewer = videos.decoded(video_format, packets), Viewer()
    with mediamtx(codec, packets):
        viewer.connect()
        poll_until(viewer.driver, lambda: sum(viewer.keys) >= 4)
        viewer.driver.disconnect()
    assert not viewer.gaps
    assert {(frame.format, frame.frame_id) for frame in viewer.frames} == {(video_format, "deck")}
    starts = [index for index, is_key in enumerate(viewer.keys) if is_key]
    assert {later - earlier for earlier, later in pairwise(starts)} == {10}
    for start in starts:
        stored = videos.decoded(video_format, [frame.data for frame in viewer.frames[start:]])
        first = sent.index(stored[0])
        assert stored == [sent[(first + n) % 30] for n in range(len(viewer.frames) - start)]


def test_a_server_that_restarts_leaves_a_gap_and_stamps_become_ntp(mediamtx):
    codec, viewer = videos.encoder("h264"), Viewer()
    packets = videos.coded(codec, 10)
    with mediamtx(codec, packets):
        viewer.connect()
        poll_until(viewer.driver, lambda: viewer.clocks and viewer.clocks[-1][1].locked)
        poll_until(viewer.driver, lambda: len(viewer.frames) > 10)
    viewer.poll_to_the_end()
    assert viewer.clocks[-1][1].source == ClockSource.NTP
    with pytest.raises(LinkError, match="refused"):
        viewer.driver.connect()
    viewer.driver.disconnect()
    before = len(viewer.frames)
    with mediamtx(codec, packets):
        viewer.connect()
        poll_until(viewer.driver, lambda: len(viewer.frames) > before)
        viewer.driver.disconnect()
    last_ns, first_ns = viewer.stamps_ns()[before - 1 : before + 1]
    assert viewer.losses() == [(round((first_ns - last_ns) / PERIOD_NS) - 1, "not connected", True)]


def test_a_wrong_password_is_named_and_shown_nowhere(mediamtx, caplog, capfd):
    codec, right, wrong = videos.encoder("h264"), Viewer(), Viewer(password="hunter2")
    caplog.set_level(1, "libav")
    with mediamtx(codec, videos.coded(codec, 10)):
        right.connect()
        right.driver.disconnect()
        av.logging.set_level(av.logging.TRACE)
        try:
            with pytest.raises(LinkError, match="refuses the user or the password") as refusal:
                wrong.driver.connect()
            assert av.logging.get_level() == av.logging.TRACE
        finally:
            av.logging.set_level(None)
    assert refusal.value.__context__ is None
    trace = traceback.TracebackException.from_exception(refusal.value, capture_locals=True)
    seen = [*trace.format(), caplog.text, *capfd.readouterr(), str(wrong.driver.status())]
    assert "hunter2" not in "".join(seen)
    assert base64.b64encode(b"viewer:hunter2").decode()[:-2] not in "".join(seen)


def play(script, *, ahead_ns=0, reporting_from=0, **keys):
    """`script` has an entry for each period: None for a pause, or else the packets to lose."""
    viewer = Viewer(**keys)
    camera = RtspCamera(URL, videos.SIZE, RATE_HZ, user="viewer", password=PASSWORD)
    camera.reporting = False

    def send(stopping):
        with camera:
            for index, lost in enumerate(script):
                camera.reporting = index >= reporting_from
                while lost is not None and not stopping.is_set():
                    if index == 0:
                        viewer.start_ns = time.time_ns() + ahead_ns - len(script) * PERIOD_NS
                    stamp_ns = viewer.start_ns + index * PERIOD_NS
                    if camera.send(videos.picture(index), stamp_ns, lost_packets=lost):
                        break
                    time.sleep(0.01)
            stopping.wait(0.2)

    with background(send):
        viewer.connect()
        viewer.poll_to_the_end()
    viewer.indices = [round((each - viewer.start_ns) / PERIOD_NS) for each in viewer.stamps_ns()]
    return viewer


def test_frames_carry_the_cameras_time_and_parameter_sets_that_came_apart():
    viewer = play([()] * 12)
    assert viewer.stamps_ns() == pytest.approx(
        [viewer.start_ns + index * PERIOD_NS for index in range(12)], rel=0, abs=15_000
    )
    assert [(clock.source, clock.locked) for _, clock in viewer.clocks] == [(ClockSource.NTP, True)]
    assert viewer.keys == [True] + [False] * 11
    assert len(videos.decoded("h264", [frame.data for frame in viewer.frames])) == 12
    assert not viewer.gaps
    assert not viewer.rejected


def test_arrival_time_is_used_and_marked_until_the_first_report():
    viewer = play([()] * 6, reporting_from=4)
    changes = [(since_ns, clock.source, clock.locked) for since_ns, clock in viewer.clocks]
    stamps_ns = viewer.stamps_ns()
    assert changes == [
        (stamps_ns[0], ClockSource.HOST, False),
        (stamps_ns[4], ClockSource.NTP, True),
    ]
    assert min(viewer.indices[:4]) >= 6
    assert viewer.indices[4:] == [4, 5]


@pytest.mark.parametrize("ahead_s", [-3600, 3600])
def test_a_camera_whose_clock_is_wrong_is_stamped_on_arrival(ahead_s):
    began_ns = time.time_ns()
    viewer = play([()] * 3, ahead_ns=ahead_s * 10**9)
    assert all(began_ns < stamp_ns < time.time_ns() for stamp_ns in viewer.stamps_ns())
    assert [clock.source for _, clock in viewer.clocks] == [ClockSource.HOST]
    assert "NTP client" in next(viewer.driver.checks()).fix


ALL = range(99)


@pytest.mark.parametrize(
    ("faults", "lost"),
    [
        ({5: [1]}, [5]),
        ({5: [0]}, [4, 5]),
        ({5: ALL, 6: ALL}, [4, 5, 6]),
        ({3: [1], 4: [1], 8: ALL}, [3, 4, 7, 8]),
    ],
)
def test_lost_packets_become_gaps_for_every_frame_that_they_may_touch(faults, lost):
    viewer = play([faults.get(index, ()) for index in range(12)])
    assert viewer.indices == [index for index in range(12) if index not in lost]
    assert viewer.lost(VIDEO) == len(lost)
    assert sum(gap.packets for gap in viewer.gaps) >= len(faults)


def test_a_camera_that_slows_down_has_lost_nothing():
    viewer = play([(), (), (), (), None, (), None, None, ()])
    assert viewer.indices == [0, 1, 2, 3, 5, 8]
    assert not viewer.gaps


def test_frames_dropped_before_they_were_numbered_are_found_in_the_video():
    viewer = Viewer()
    for index, packet in enumerate(videos.coded(videos.encoder("h264"), 30)):
        if index not in (4, 5, 9, 19, 20):
            viewer.driver.feed(bytes(packet), index * PERIOD_NS)
    viewer.driver.feed(b"no video", 0)
    viewer.driver.disconnect()
    assert [(number, estimated) for number, _, estimated in viewer.losses()] == [
        (2, False),
        (1, True),
        (2, True),
    ]
    assert viewer.gaps[0].span_ns == (4 * PERIOD_NS, 5 * PERIOD_NS)
    assert viewer.rejected == {"not a frame": 1}


@pytest.mark.parametrize(
    ("keys", "words"),
    [({"password": "wrong"}, "refuses the user"), ({"url": f"{URL[:22]}other"}, "no stream at")],
)
def test_the_simulated_camera_refuses_a_wrong_password_or_path(keys, words):
    with (
        RtspCamera(URL, videos.SIZE, RATE_HZ, user="viewer", password=PASSWORD),
        pytest.raises(LinkError, match=words),
    ):
        Viewer(**keys).driver.connect()


def test_a_server_that_says_nothing_is_given_up(monkeypatch):
    monkeypatch.setattr(rtsp_link, "OPEN_S", 0.3)
    with socket.create_server(("127.0.0.1", 8554)), pytest.raises(LinkError, match="not answer"):
        Viewer().driver.connect()


def test_a_camera_that_falls_silent_is_given_up_with_its_last_frame_kept(monkeypatch):
    monkeypatch.setattr(rtsp_link, "READ_S", 0.5)
    viewer = Viewer()

    def send_one(stopping):
        while not (camera.send(videos.picture(0), time.time_ns()) or stopping.wait(0.01)):
            pass

    with RtspCamera(URL, videos.SIZE, RATE_HZ) as camera, background(send_one):
        viewer.connect()
        viewer.poll_to_the_end()
    assert len(videos.decoded("h264", [frame.data for frame in viewer.frames])) == 1
