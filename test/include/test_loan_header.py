"""include/reeds_ros/loan.h, in probe.c: under real evaluations, then under a scripted lender."""

import json
import math
import random
import re
import socket
import struct
import subprocess
import zlib
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
from boats import PATIENCE_S, REEDS, wait_for
from hypothesis import given
from hypothesis import strategies as st
from small_runs import START_NS, TOPIC, Evaluation, camera_run, cloud, imu, pinhole, samples

from reeds_ros.codec import FrameFormat
from reeds_ros.evaluation import evaluate
from reeds_ros.lending import protocol, rendezvous
from reeds_ros.lending.channel import PACKET_BYTES, Channel, socket_pair
from reeds_ros.lending.pool import Pool
from reeds_ros.lending.protocol import Kind
from reeds_ros.log import Calibration, open_run
from reeds_ros.log.messages import POINT_CLOUD, header_message, message_class, serialize
from reeds_ros.log.run_writer import create_run

ROOT = Path(__file__).parents[2]
CREATE, INPUT, TIMER, RUN_END = range(4)
BROKEN = "error: the lender broke the loan protocol\n"
FRAMES = 24
PRESETS = ["source@native", "80x60@10"]
FAULTS = {
    "fail": ("crashed", 'no "boat"\\\nå\ufffd\ufffd\ufffd\ufffd'),
    "hoard": ("crashed", "more than 8 loans"),
    "publish_early": ("crashed", "only in a step"),
    "subscribe_late": ("crashed", "only in REEDS_CREATE"),
    "garbage": ("invalid_output", "PoseStamped"),
    "flood": ("invalid_output", "over 64 MiB"),
}


def compiled(compiler, source, target, *flags):
    warnings = ("-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Werror")
    command = [compiler, *warnings, f"-I{ROOT / 'include'}", *flags, source, "-o", target]
    built = subprocess.run(command, capture_output=True, text=True, check=False)
    assert built.returncode == 0, built.stderr
    return target


@pytest.fixture(scope="module")
def probe(program, tmp_path_factory):
    flags = ("-std=c11", "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all")
    target = tmp_path_factory.mktemp("probe") / "probe"
    return compiled(program("cc"), Path(__file__).with_name("probe.c"), target, *flags)


class Probes(Evaluation):
    """Evaluates the probe once for each set of parameters."""

    def __init__(self, probe, run, parameters, **options):
        self.out, spec = run.with_name("out"), run.with_name("probe.yaml")
        spec.write_text(json.dumps({"transport": "loan", "command": [str(probe), "{socket}"]}))
        specs = dict.fromkeys(parameters, spec)
        self.result = evaluate(run, specs, out=self.out, parameters=parameters, **options)

    def events(self, name, kind, preset="source@native"):
        return [note for note in self.notes(name, preset) if note["kind"] == kind]

    def loans(self, name, preset="source@native"):
        return [loan for event in self.events(name, INPUT, preset) for loan in event["loans"]]


def doubles(hexadecimal):
    return tuple(np.frombuffer(bytes.fromhex(hexadecimal)))


def mono8(index):
    return (samples(index) >> 2).astype(np.uint8)


@pytest.fixture(scope="module")
def cameras(probe, tmp_path_factory):
    parameters = {
        "plain": {},
        "deep": {"encoding": "rgb16"},
        "holder": {"hold": 8},
        "timed": {"period_ns": 400_000_000},
        "wordy": {"t": "sjö 🚤" * 20_000, "pad": 200_000},
        "misspelt": {"nomber": 3},
        "mistyped": {"number": "three"},
        **{fault: {"fault": fault, "faulty_width": 160} for fault in FAULTS},
    }
    run = camera_run(tmp_path_factory.mktemp("cameras") / "run", FRAMES)
    return Probes(probe, run, parameters, presets=PRESETS)


def test_the_header_is_clean_as_cpp_and_may_be_included_twice(program, tmp_path):
    (source := tmp_path / "twice.cpp").write_text("#include <reeds_ros/loan.h>\n" * 2)
    flags = ("-std=c++17", "-O2", "-fkeep-inline-functions", "-c")
    assert compiled(program("c++"), source, tmp_path / "twice.o", *flags).exists()


def test_one_process_serves_every_preset_with_its_size_and_intrinsics(cameras):
    assert [(row["status"], row["frames_answered"]) for row in cameras.rows("plain")] == [
        ("ok", row["frames_offered"]) for row in cameras.rows("plain")
    ]
    whole = pinhole("camera_optical")
    for preset, camera in zip(
        PRESETS, (whole, whole.resampled((80, 60), (0, 0), 0.5)), strict=True
    ):
        (created,) = cameras.events("plain", CREATE, preset)
        loan = cameras.loans("plain", preset)[0]
        assert (created["width"], created["height"]) == (camera.width, camera.height)
        assert loan["shape"] == [camera.height, camera.width, 1]
        assert [doubles(loan[key]) for key in "krpd"] == [getattr(camera, key) for key in "krpd"]
        assert bytes.fromhex(loan["frame_id"]) == b"camera_optical"
        assert loan["distortion_model"] == "plumb_bob"
        assert doubles(loan["exposure_s"]) == pytest.approx([0.002])
        assert len(cameras.events("plain", RUN_END, preset)) == 1


def test_it_gets_the_pixels_in_the_encoding_that_it_asks_for(cameras):
    plain, deep = cameras.loans("plain"), cameras.loans("deep")
    assert [loan["adler32"] for loan in plain] == [zlib.adler32(mono8(n)) for n in range(FRAMES)]
    assert (deep[1]["shape"], deep[1]["bit_depth"]) == ([120, 160, 6], 10)
    assert deep[1]["adler32"] == zlib.adler32(np.repeat(samples(1) << 6, 3))


def test_it_gets_the_static_transforms(cameras):
    run = open_run(cameras.out.with_name("run"))
    assert cameras.events("plain", CREATE)[0]["tf_static"] == run.calibration.tf_static().hex()


def test_a_held_loan_keeps_its_pixels_until_it_is_released(cameras):
    assert cameras.row("holder")["status"] == "ok"
    oldest = [event["oldest"] for event in cameras.events("holder", INPUT)[8:]]
    assert oldest == [zlib.adler32(mono8(index)) for index in range(FRAMES - 8)]


def test_timers_fire_on_the_runs_clock(cameras):
    fired_ns = [event["clock_ns"] - START_NS for event in cameras.events("timed", TIMER)]
    assert fired_ns == [400_000_000, 800_000_000]


def test_messages_of_several_packets_pass_both_ways(cameras):
    assert bytes.fromhex(cameras.events("wordy", CREATE)[0]["text"]).decode() == "sjö 🚤" * 20_000
    outputs = open_run(cameras.out / cameras.row("wordy")["outputs"])
    poses = [outputs.deserialize(message) for message in outputs.messages(["/step/output"])]
    assert [(each.header.frame_id, each.pose.position.x) for each in poses] == [
        ("a" * 200_000, index) for index in range(FRAMES)
    ]


@pytest.mark.parametrize("fault", FAULTS)
def test_an_instance_that_fails_says_why_and_the_others_go_on(cameras, fault):
    row, (status, reason) = cameras.row(fault), FAULTS[fault]
    assert row["status"] == status
    assert reason in row["reason"]
    assert cameras.row(fault, PRESETS[1])["status"] == "ok"


def test_a_parameter_that_is_misspelt_or_of_another_type_fails(cameras):
    assert "the parameter 'nomber' is never read" in cameras.row("misspelt")["reason"]
    assert "the parameter 'number' must be a number" in cameras.row("mistyped")["reason"]


def test_the_sanitizers_find_nothing_in_any_of_them(cameras):
    for name in {row["algorithm"] for row in cameras.result["results"]}:
        assert not re.search("Sanitizer|runtime error", cameras.log(name)), name


def radar_scan(echoes):
    spokes = np.zeros(len(echoes), np.float32)
    fields = (spokes, spokes, spokes, echoes.shape[1], 0, [], echoes.ravel())
    return serialize(
        message_class("reeds_ros/msg/RadarScan")(header_message(START_NS, "r"), *fields)
    )


def test_it_gets_pairs_clouds_turns_and_small_messages(probe, tmp_path):
    points = np.random.default_rng(0).random((9000, 4), np.float32) / 10
    echoes = np.arange(35, dtype=np.uint8).reshape(5, 7)
    roles = {"left": TOPIC, "right": "/right/image"}
    eyes = {TOPIC: pinhole("l"), "/right/image": pinhole("r", baseline_m=0.5)}
    with create_run(tmp_path / "run", roles=roles, calibration=Calibration(eyes)) as run:
        for index, topic in enumerate(eyes):
            run.camera(topic, FrameFormat(160, 120, 10, "mono")).write(START_NS, samples(index))
        bag = run.bag("others")
        bag.write("/imu", "sensor_msgs/msg/Imu", START_NS, imu(START_NS))
        bag.write("/points", POINT_CLOUD, START_NS, cloud(START_NS, points))
        bag.write("/radar", "reeds_ros/msg/RadarScan", START_NS, radar_scan(echoes))
    parameters = {"pair": {"roles": "left, right", "also": "imu"}}
    parameters |= {role: {"roles": role, "hold": 1} for role in ("lidar", "radar")}
    seen = Probes(probe, tmp_path / "run", parameters, presets=PRESETS[:1])
    assert {row["status"] for row in seen.result["results"]} == {"ok"}

    left, right, motion = sorted(seen.loans("pair"), key=lambda loan: loan["role"] == "imu")
    assert [left["adler32"], right["adler32"]] == [zlib.adler32(mono8(n)) for n in range(2)]
    assert doubles(right["p"]) == eyes["/right/image"].p
    assert doubles(motion["upward"]) == (9.8,)
    assert (motion["failed_within"], motion["failed_beyond"]) == (0, 1)
    (sweep,), (turn,) = seen.loans("lidar", None), seen.loans("radar", None)
    assert (sweep["shape"], sweep["time"], sweep["absent_field"]) == ([1, 9000, 20], [12, 7, 1], 0)
    assert sweep["adler32"] == zlib.adler32(np.pad(points, ((0, 0), (0, 1))))
    assert (bytes.fromhex(sweep["frame_id"]), sweep["stamp_ns"]) == (b"lidar", START_NS)
    assert (turn["shape"], turn["adler32"]) == ([5, 7, 1], zlib.adler32(echoes))


def test_started_by_hand_it_borrows_from_a_replay_or_learns_why_not(probe, tmp_path, own_network):
    def by_hand(stream, preset):
        words = [probe, stream, preset, "camera"]
        return subprocess.run(
            words, capture_output=True, text=True, check=False, timeout=PATIENCE_S
        )

    assert "nobody lends camera in ROS domain" in by_hand("camera", "source@native").stderr
    words = [*REEDS, "replay", camera_run(tmp_path / "run", FRAMES), "--lock-step"]
    with subprocess.Popen(words) as replay:
        try:
            wait_for(lambda: {"camera", TOPIC} <= set(rendezvous.lent_names()), "the replay")
            refused, served = by_hand("camera", "999x999@10"), by_hand(TOPIC, "source@native")
            assert replay.wait(PATIENCE_S) == 0
        finally:
            replay.kill()
    assert (refused.returncode, "999x999" in refused.stderr) == (3, True)
    assert (served.returncode, served.stderr) == (0, "")
    notes = [json.loads(line[5:]) for line in served.stdout.splitlines()]
    assert [note["kind"] for note in notes] == [CREATE, *[INPUT] * FRAMES, RUN_END]
    assert notes[-2]["loans"][0]["adler32"] == zlib.adler32(mono8(FRAMES - 1))


# A scripted lender, for what the real one could send but seldom does, and for what it never would.


@contextmanager
def started(probe):
    ours, theirs = socket_pair()
    with theirs:
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen(
            [probe, str(theirs.fileno())], pass_fds=[theirs.fileno()], **options
        )
    with process, ours:
        channel = Channel(ours, 60)
        assert json.loads(channel.receive().body) == {"version": 1, "task": "odometry", "cores": 1}
        yield ours, channel, process


def ask(channel, process, kind, body):
    """The probe's note of the event, and its reply."""
    channel.send(kind, body)
    return json.loads(process.stdout.readline()[5:]), channel.receive()


@pytest.fixture(scope="module")
def create(probe):
    with started(probe) as (_, channel, process):
        yield lambda text: ask(channel, process, Kind.CREATE, text.encode())


TEXTS = st.text(st.characters(min_codepoint=1, codec="utf-8") | st.sampled_from('"\\/\b\n{}[],:u'))
VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=8,
)
NUMBERS = st.floats() | st.integers(-(10**300), 10**300) | st.booleans()


@given(TEXTS, TEXTS, NUMBERS, VALUES, st.booleans(), st.sampled_from([None, 0, "\t"]))
def test_any_json_is_read_as_python_reads_it(create, key, text, number, unknown, escaped, indent):
    fields = {
        "newer": {"instance": 9, "parameters": unknown, "size": [1, 1]},
        "parameters\0": unknown,
        "parameters": {"key": f"_{key}", f"_{key}": text, "number": number},
        "size": [640, 480],
        "instance": 1,
    }
    note, reply = create(json.dumps(fields, ensure_ascii=escaped, indent=indent))
    assert bytes.fromhex(note["text"]).decode() == text
    (read,) = doubles(note["number"])
    assert read == float(number) or (math.isnan(read) and math.isnan(number))
    assert (note["width"], note["height"], reply.kind) == (640, 480, Kind.CREATED)


@pytest.mark.parametrize("value", [[1.5, -2], ["a]", 'b"'], [], 7, True])
def test_a_list_or_a_number_is_its_json_as_text(create, value):
    note, _ = create(json.dumps({"instance": 0, "parameters": {"t": value}}))
    assert json.loads(bytes.fromhex(note["text"])) == value


@pytest.mark.parametrize("extra_bytes", [-1, 0, 1, PACKET_BYTES])
def test_a_message_may_end_at_the_end_of_a_packet(create, extra_bytes):
    body = '{"instance": 0, "size": [3, 4]}'.rjust(PACKET_BYTES - 8 + extra_bytes)
    assert create(body)[0]["height"] == 4


def test_numbers_are_read_under_a_locale_with_a_decimal_comma(probe, tmp_path, monkeypatch):
    source = 'LC_NUMERIC\ndecimal_point ","\nthousands_sep ""\ngrouping -1\nEND LC_NUMERIC\n'
    subprocess.run(["localedef", "-c", tmp_path / "comma"], input=source, text=True, check=False)
    if not (tmp_path / "comma/LC_NUMERIC").exists():
        pytest.skip("this machine cannot compile a locale")
    monkeypatch.setenv("LOCPATH", str(tmp_path))
    monkeypatch.setenv("LC_NUMERIC", "comma")
    monkeypatch.delenv("LC_ALL", raising=False)
    with started(probe) as (_, channel, process):
        body = b'{"instance": 0, "parameters": {"number": 0.125}}'
        note, _ = ask(channel, process, Kind.CREATE, body)
    assert (note["decimal_point"], doubles(note["number"])) == (",", (0.125,))


def session(pool):
    """Well-formed requests of every kind."""
    camera = {"frame_id": "c", "width": 8, "height": 4, "k": [1.5] * 9, "d": [math.nan, -1e-9]}
    inputs = [
        [{"role": "camera", "pool": 0, "encoding": "mono8", "camera": camera}],
        [{"role": "lidar", "pool": 0, "type": POINT_CLOUD}],
        [{"role": "radar", "pool": 0, "type": "reeds_ros/msg/RadarScan"}],
        [{"role": "imu", "type": "sensor_msgs/msg/Imu"}],
    ]
    parameters = {"t": '🚤"\\', "number": -1.25e-3, "hold": 1, "also": "imu"}
    set_up = [
        (Kind.WELCOME, {"version": 1, "start_ns": 5, "tf_static": "00010000"}),
        (Kind.CREATE, {"instance": 0, "preset": "8x4@1", "size": [8, 4], "parameters": parameters}),
        (Kind.POOL, {"pool": 0, "slot_bytes": pool.slot_bytes}),
        (Kind.CONNECT, {"instance": 0, "subscriptions": inputs}),
    ]
    sweep, turn = cloud(0, np.zeros((2, 4), np.float32)), radar_scan(np.zeros((2, 3), np.uint8))
    steps = [
        protocol.STEP.pack(0, 0, number, 9)
        + protocol.DESCRIPTOR.pack(number % 3, len(message), lent_bytes, 7, 0, 0, 0)
        + bytes(message)
        for number, (message, lent_bytes) in enumerate(
            [(b"", 32), (sweep, 40), (turn, 6), (imu(0), 0)]
        )
    ]
    return [
        *((kind, json.dumps(fields).encode()) for kind, fields in set_up),
        (Kind.TOUCH, protocol.TOUCH.pack(0, 1, pool.slot_bytes)),
        *((Kind.STEP, step) for step in steps),
        (Kind.STEP, protocol.STEP.pack(0, 2, 0, 9)),
    ]


def play(probe, pool, packets):
    """The exit code, what it wrote to stderr, and how many events it had."""
    with started(probe) as (ours, _, process):
        with suppress(ConnectionError):
            for packet in packets:
                socket.send_fds(ours, [packet], [pool.fd] if packet[0] == Kind.POOL else [])
            ours.shutdown(socket.SHUT_WR)
        notes, errors = process.communicate(timeout=60)
    return process.returncode, errors.decode(errors="replace"), notes.count(b"NOTE ")


def framed(kind, body):
    return struct.pack("<II", kind, len(body)) + body


@pytest.fixture
def pool():
    made = Pool("test", 4096, 3)
    yield made
    made.close()


def damaged(chance, body):
    at = chance.randrange(len(body) + 1)
    pieces = [b"", b'"', b"\\", b"\\ud83d", b"\\u", b"[", b"}", b"-", b"9" * 500, b"e999", b"\0"]
    pieces += [b"null", b"\xff" * 4, b"\xff\xff\xff\x7f", b"[" * 5000, chance.randbytes(1)]
    piece = chance.choice(pieces)
    return body[:at] + piece + body[at + chance.choice([0, 1, len(piece), len(piece), len(body)]) :]


def fuzz(probe, pool, seeds):
    """Returns the exit codes met."""
    codes = set()
    for seed in seeds:
        chance, requests = random.Random(seed), session(pool)
        for index in chance.choices(range(len(requests)), k=chance.randint(1, 2)):
            kind, body = requests[index]
            requests[index] = kind, damaged(chance, body)
        if chance.random() < 0.3:
            requests.insert(chance.randrange(len(requests)), chance.choice(requests))
        packets = [framed(kind, body) for kind, body in requests]
        code, errors, _ = play(probe, pool, packets)
        assert (code, errors) == (0, "") or (code == 3 and errors.startswith("error: ")), seed
        codes.add(code)
    return codes


def test_damaged_requests_end_in_an_error_or_pass_but_never_trip_the_sanitizers(probe, pool):
    assert play(probe, pool, [framed(*request) for request in session(pool)]) == (0, "", 6)
    assert fuzz(probe, pool, range(150)) == {0, 3}


@pytest.mark.parametrize(
    "packet",
    [
        b"\x15\0\0",
        struct.pack("<II", Kind.CREATE, 2**31),
        struct.pack("<II", Kind.CREATE, 10) + b"{}",
        framed(Kind.CREATE, bytes(PACKET_BYTES)),
        framed(Kind.STEP, protocol.STEP.pack(1, 2, 0, 0)),
        framed(Kind.TOUCH, protocol.TOUCH.pack(0, 3, 1)),
    ],
    ids=["short", "huge", "cut", "oversized", "no such instance", "beyond the pool"],
)
def test_a_breach_of_the_protocol_is_an_error(probe, pool, packet):
    packets = [*(framed(*request) for request in session(pool)[:4]), packet]
    assert play(probe, pool, packets) == (3, BROKEN, 1)


def test_another_version_and_a_refusal_are_named(probe, pool):
    assert "another version" in play(probe, pool, [framed(Kind.WELCOME, b'{"version": 2}')])[1]
    assert play(probe, pool, [framed(Kind.FAILED, b'{"reason": "full"}')])[1] == "error: full\n"


def test_a_big_endian_message_is_read_too_and_ready_cdr_is_published_as_it_is(probe, pool):
    message = b"\0\0\0\0" + struct.pack(">iII4s37d", 1, 2, 4, b"imu", *[0] * 27, 9.8, *[0] * 9)
    step = protocol.STEP.pack(0, 0, 3, 0) + protocol.DESCRIPTOR.pack(0, len(message), *[0] * 5)
    with started(probe) as (_, channel, process):
        ask(channel, process, Kind.CREATE, b'{"instance": 0}')
        channel.send(*session(pool)[3])
        channel.receive()
        note, done = ask(channel, process, Kind.STEP, step + message)
    outputs = protocol.unpack_outputs(protocol.unpack_done(done.body)[2])
    assert outputs == (("sensor_msgs/msg/Imu", message),)
    (loan,) = note["loans"]
    assert (bytes.fromhex(loan["frame_id"]), doubles(loan["upward"])) == (b"imu", (9.8,))


def test_a_descriptor_that_is_no_socket_is_named(probe):
    ended = subprocess.run([probe, "99"], capture_output=True, text=True, check=False, timeout=60)
    assert (ended.returncode, "pass the program {socket}" in ended.stderr) == (3, True)
