"""The queue and the accounts: whatever happens, produced = stored + gaps."""

import threading
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from boats import read, verified, wait_for
from hypothesis import given, settings
from hypothesis import strategies as st
from mcap.reader import make_reader

from reeds_ros.codec import FrameFormat, create_encoder
from reeds_ros.drivers.bag_sink import BagSink
from reeds_ros.drivers.gnss_streams import Epochs, Rank
from reeds_ros.drivers.raw_frame import PackedStream, RawFrame
from reeds_ros.drivers.sink import Clock, ClockSource, Output
from reeds_ros.errors import DataError
from reeds_ros.geometry import Camera
from reeds_ros.log import Calibration, Transform, messages
from reeds_ros.log.bag_writer import BagWriter
from reeds_ros.log.parts import begin_part, new_bag_folder
from reeds_ros.log.recovery import stored_so_far
from reeds_ros.recording import recorder as recorder_module
from reeds_ros.recording.audience import Audience
from reeds_ros.recording.recorder import QUEUE_FULL, Recorder

FORMAT = FrameFormat(64, 48, 10)
IMAGE = Output("/bow/image", messages.ENCODED_FRAME, steady=True)
NUMBERS = Output("/bow/numbers", "std_msgs/msg/Int64", steady=True)
CALIBRATION = Calibration(
    {IMAGE.topic: Camera("bow_optical", 64, 48)}, [Transform("base_link", "bow", np.eye(4))]
)
START_NS, PERIOD_NS = 1_700_000_000 * 10**9, 10**7


class Disk(BagWriter):
    """A real bag on a disk that a test can stall, or fill."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.turning, self.is_full = threading.Event(), False
        self.turning.set()

    def write_parts(self, *arguments, **options):
        assert self.turning.wait(60)
        if self.is_full:
            raise DataError(self.folder, "cannot be written: No space left on device")
        super().write_parts(*arguments, **options)


def begin(run, output=NUMBERS, segment_bytes=1 << 30, **options):
    facts = {"rig_name": "test", "roles": {}, "simulated": True, "description": {}}
    part = {"host": "boat", "hosts": ["boat"], "resume": False}
    begin_part(run, run_id="run", calibration=CALIBRATION, **facts, **part)

    def new_bag():
        folder = new_bag_folder(run, "boat", "bow")
        return Disk(folder, durable=True, segment_bytes=segment_bytes)

    sink = BagSink("bow", new_bag, CALIBRATION)
    sink.declare([output])
    return Recorder(sink, **options)


def at(index):
    return START_NS + index * PERIOD_NS


def write_number(recorder, index, **options):
    data = messages.serialize(messages.message_class(NUMBERS.type)(index))
    recorder.write(NUMBERS, at(index), data, **options)


def numbers(run):
    return [message.data for message in read(run, NUMBERS.topic)]


def gaps(run):
    return read(run, "/gaps") if "/gaps" in run.streams else []


def samples_of(index):
    return np.random.default_rng(index).integers(0, 1024, FORMAT.shape, np.uint16)


class Film:
    """Packed frames that count how often each was given back."""

    def __init__(self):
        self.returned = Counter()
        self._stream = PackedStream("bow_optical", FORMAT, create_encoder("bitplane", FORMAT))

    def frame(self, index):
        bits = np.unpackbits(samples_of(index).view(np.uint8), bitorder="little")
        packed = np.packbits(bits.reshape(-1, 16)[:, :10], bitorder="little").data
        give_back = lambda: self.returned.update([index])  # noqa: E731
        return RawFrame(self._stream, packed, give_back, at(index), Clock())


def test_losses_on_the_wire_and_to_a_stalled_disk_add_up_exactly(tmp_path):
    film = Film()
    recorder = begin(
        tmp_path / "run",
        IMAGE,
        queue_bytes=(room := sum(Film().frame(n).prepare() for n in range(10))),
    )
    recorder.bag.bags[0].turning.clear()
    for index in range(30):
        recorder.write(IMAGE, at(index), film.frame(index))
    recorder.gap(IMAGE, (at(30), at(34)), 5, "lost on the wire")
    assert recorder.peak_bytes == room
    assert len(film.returned) == 30  # the camera's buffers do not wait for the disk
    wait_for(lambda: recorder.backlog_s > 0.05)
    recorder.bag.bags[0].turning.set()
    wait_for(lambda: recorder.backlog_s == 0)
    for index in range(35, 40):
        recorder.write(IMAGE, at(index), film.frame(index))
    recorder.close()

    assert set(film.returned.values()) == {1}
    assert len(film.returned) == 35
    with verified(tmp_path / "run") as run:
        found = [(gap.count, gap.cause, messages.nanoseconds(gap.start)) for gap in gaps(run)]
        assert found == [(20, QUEUE_FULL, at(10)), (5, "lost on the wire", at(30))]
        frames = list(run.frames(IMAGE.topic))
        assert [frame.sequence for frame, _ in frames] == [*range(10), *range(35, 40)]
        assert all((pixels == samples_of(f.sequence) << 6).all() for f, pixels in frames)


@settings(max_examples=25)
@given(st.lists(st.sampled_from(["write"] * 6 + ["lose", "stall", "turn"]), max_size=80))
def test_every_message_is_stored_or_in_a_gap_at_its_place(tmp_path_factory, events):
    path = tmp_path_factory.mktemp("any") / "run"
    recorder, produced = begin(path, queue_bytes=40, segment_bytes=2000), 0
    turning = recorder.bag.bags[0].turning
    for event in ["write", *events]:
        if event == "write":
            write_number(recorder, produced, packets=3)
        elif event == "lose":
            recorder.gap(NUMBERS, (at(produced), at(produced)), 1, "wire", packets=3)
        else:
            turning.set() if event == "turn" else turning.clear()
        produced += event in ("write", "lose")
    turning.set()
    recorder.close()
    with verified(path) as run:
        stream = run.streams[NUMBERS.topic]
        assert (stream.messages + stream.lost, stream.lost_packets) == (produced, 3 * stream.lost)
        # The file's own numbering says which were lost.
        assert [each._sequence - 1 for each in run.messages([NUMBERS.topic])] == numbers(run)


def test_the_queue_is_bounded_in_items_too(tmp_path, monkeypatch):
    monkeypatch.setattr(recorder_module, "QUEUE_ITEMS", 20)
    recorder = begin(tmp_path / "run")
    recorder.bag.bags[0].turning.clear()
    for index in range(0, 10_000, 2):
        write_number(recorder, index)
        recorder.gap(NUMBERS, (at(index + 1), at(index + 1)), 1, "wire")
    assert len(recorder._jobs) <= 22
    recorder.bag.bags[0].turning.set()
    recorder.close()
    with verified(tmp_path / "run") as run:
        assert run.streams[NUMBERS.topic].messages + run.streams[NUMBERS.topic].lost == 10_000


def test_nothing_is_lost_over_a_hundred_segment_changes(tmp_path):
    film, recorder = Film(), begin(tmp_path / "run", IMAGE, segment_bytes=16_000)
    for index in range(400):
        recorder.write(IMAGE, at(index), film.frame(index))
    recorder.close()
    segments = list((tmp_path / "run/bags/bow").glob("*.mcap"))
    assert len(segments) > 100
    with verified(tmp_path / "run") as run:
        assert run.streams[IMAGE.topic].lost == 0
        frames = [pixels for _, pixels in run.frames(IMAGE.topic)]
    assert np.array_equal(frames, [samples_of(index) << 6 for index in range(400)])
    for segment in segments:
        with segment.open("rb") as file:
            topics = {c.topic for _, c, _ in make_reader(file, validate_crcs=True).iter_messages()}
        assert topics == {IMAGE.topic, "/bow/camera_info", "/tf_static"}


def test_an_outage_is_reckoned_from_the_rate_unless_the_driver_counts_it(tmp_path):
    recorder = begin(tmp_path / "run")
    for index in [*range(10), *range(25, 30), *range(40, 45)]:
        if index in (25, 40):
            recorder.note(lambda index=index: recorder.bag.interrupt(at(index), "unplugged"))
        if index == 40:
            recorder.gap(NUMBERS, (at(30), at(39)), 10, "counter jumped")
        write_number(recorder, index)
    recorder.close()
    with verified(tmp_path / "run") as run:
        found = [(gap.count, gap.estimated, gap.cause) for gap in gaps(run)]
        assert found == [(15, True, "unplugged"), (10, False, "unplugged; counter jumped")]
        assert messages.nanoseconds(gaps(run)[0].start) == at(10)


def test_a_restart_does_not_count_an_earlier_gap_again(tmp_path):
    recorder = begin(run := tmp_path / "run")
    for index in range(10):
        write_number(recorder, index)
    recorder.gap(NUMBERS, (at(10), at(19)), 10, "wire")
    recorder.close()
    sink = BagSink("bow", lambda: BagWriter(new_bag_folder(run, "boat", "bow")))
    sink.declare([NUMBERS])
    sink.follow(stored_so_far(run / "bags/bow"), "restart")
    write_number(sink, 25)
    sink.bags[0].close()
    with verified(run) as opened:
        assert [(gap.count, gap.cause) for gap in gaps(opened)] == [(10, "wire"), (5, "restart")]


def test_a_stream_that_comes_in_bursts_has_its_mean_rate(tmp_path):
    recorder = begin(tmp_path / "run")
    for index in range(101):
        write_number(recorder, index // 5 * 100 + index % 5)
    recorder.close()
    with verified(tmp_path / "run") as run:
        assert run.streams[NUMBERS.topic].rate_hz == 5


def test_an_outage_is_on_record_when_the_clock_comes_back_in_the_past(tmp_path):
    recorder = begin(tmp_path / "run")
    for index in range(1000, 1010):
        write_number(recorder, index)
    recorder.note(lambda: recorder.bag.interrupt(at(1009), "reboot"))
    write_number(recorder, 5)
    recorder.close()
    with verified(tmp_path / "run") as run:
        assert [(gap.count, gap.estimated, gap.cause) for gap in gaps(run)] == [(0, True, "reboot")]


def test_a_damaged_first_line_does_not_stand_in_for_an_outage(tmp_path):
    recorder = begin(tmp_path / "run", output := replace(NUMBERS, steady=False))
    recorder.note(lambda: recorder.bag.gap(output, (at(0), at(0)), 1, "wrong checksum"))
    recorder.note(lambda: recorder.bag.interrupt(at(1), "unplugged"))
    recorder.gap(output, (at(900), at(900)), 1, "wrong checksum")
    recorder.close()
    with verified(tmp_path / "run") as run:
        assert (gaps(run)[1].cause, messages.nanoseconds(gaps(run)[1].end)) == (
            "unplugged",
            at(900),
        )


@pytest.mark.parametrize("before", [1, 5, 20])
def test_a_receiver_s_outage_is_counted_once(tmp_path, before):
    recorder = begin(tmp_path / "run")
    epochs = Epochs(recorder, NUMBERS)
    for index in [*range(before), *range(50, 70)]:
        if index == 50:
            epochs.settle()
            recorder.note(lambda: recorder.bag.interrupt(at(before), "unplugged"))
        assert epochs.admit(Rank.BINARY, at(index), at(index))
        write_number(recorder, index)
    recorder.close()
    with verified(tmp_path / "run") as run:
        assert [gap.count for gap in gaps(run)] == [50 - before if before > 1 else 0]


def test_what_needs_a_lost_frame_is_lost_with_it(tmp_path):
    recorder = begin(tmp_path / "run")
    for index in range(1, 20):
        if index == 12:
            recorder.gap(NUMBERS, (at(12), at(12)), 1, "wire")
        else:
            write_number(recorder, index, key_frame=index % 5 == 0)
    recorder.close()
    with verified(tmp_path / "run") as run:
        assert numbers(run) == [*range(5, 12), *range(15, 20)]
        assert run.streams[NUMBERS.topic].lost == 4 + 3


def test_stamps_that_step_back_or_jump_ahead_cost_nothing(tmp_path):
    indices = [1000, 1001, 999, 1002, 10**7, 1003, 1004, 5, 6]
    recorder = begin(tmp_path / "run")
    recorder.clock(at(0), Clock(ClockSource.PTP, locked=True))
    for index in indices:
        write_number(recorder, index)
    write_number(recorder, 10**12)
    recorder.close()
    with verified(tmp_path / "run") as run:
        assert sorted(numbers(run)) == sorted(indices)
        assert list(run.stamps(NUMBERS.topic))[:2] == [at(5), at(6)]
        assert [gap.cause for gap in gaps(run)] == ["impossible stamp"]


def test_a_failed_write_is_raised_and_gives_every_buffer_back(tmp_path):
    film, recorder = Film(), begin(tmp_path / "run", IMAGE)
    disk = recorder.bag.bags[0]
    disk.turning.clear()
    for index in range(5):
        recorder.write(IMAGE, at(index), film.frame(index))
    disk.is_full = True
    disk.turning.set()
    wait_for(lambda: recorder.failure)
    recorder.write(IMAGE, at(5), film.frame(5))
    with pytest.raises(DataError, match="No space left"):
        recorder.close()
    assert film.returned == dict.fromkeys(range(6), 1)


def test_a_stalled_or_failing_subscriber_costs_the_run_nothing(tmp_path):
    released, published = threading.Event(), []
    audience = Audience(lambda topic, data: (released.wait(60), published.append(data)))
    recorder = begin(tmp_path / "run", audience=audience)
    recorder.show(NUMBERS, lambda: pytest.fail("made for nobody"))
    audience.topics = frozenset([NUMBERS.topic, IMAGE.topic])
    recorder.show(IMAGE, lambda: 1 / 0)
    for index in range(1000):
        write_number(recorder, index)
    recorder.close()
    released.set()
    wait_for(lambda: len(published) + audience.dropped == 1000 and audience.failed == 1)
    audience.close()
    assert audience.dropped > 700
    with verified(tmp_path / "run") as run:
        assert numbers(run) == list(range(1000))
