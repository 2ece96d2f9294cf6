"""Records full-size packed frames from memory, and a lidar over loopback, into a run on tmpfs.

Each device has a process, with the real queue, codec, hashes, checksums and writer. The peer is the
same recorder with ffvhuff, which gets its frames already unpacked and in its fastest form. The
lidar goes through the real driver and socket, and its sender runs on the same cores. Receiving the
frames from a camera is not included.
"""

import ctypes
import fcntl
import mmap
import os
import socket
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import psutil
from codec import CAMERA, FRAMES, Ffvhuff, expose, scene
from figures import Figure, report

from reeds_ros.codec import Packet
from reeds_ros.codec.bitplane import BitplaneEncoder
from reeds_ros.drivers.bag_sink import Account, BagSink
from reeds_ros.drivers.raw_frame import PackedStream, RawFrame
from reeds_ros.drivers.rig_file import parse_rig
from reeds_ros.drivers.sink import Clock, Output
from reeds_ros.log import Calibration, open_run
from reeds_ros.log.bag_writer import BagWriter
from reeds_ros.log.messages import ENCODED_FRAME
from reeds_ros.log.parts import begin_part, new_bag_folder
from reeds_ros.log.verify import verify_run
from reeds_ros.recording.device_recording import DeviceRecording
from reeds_ros.recording.recorder import QUEUE_BYTES, Recorder
from reeds_ros.recording.status import ClockSince
from reeds_ros.sensors import packed10

TMPFS = "/dev/shm"
RATE_HZ = 91
# Dual return, the lidar's heaviest mode: 4.6 million points a second.
PACKET_US, AZIMUTH_STEP = 55.3, 20
SERVER_S, CAMERA_S = 6, 15
LEAD_S = 4.0  # for the processes to get ready
ROUNDS = 3
WARM_BYTES, KEPT_EVERY_BYTES, PIPE_PAGES = 10 << 30, 1 << 20, 256

frames: list[np.ndarray] = []  # made before the processes are forked, so that they share them
packed: list[memoryview] = []


@dataclass(frozen=True)
class Effort:
    """Of one process. `memory_bytes` is taken after a tenth of the frames, and at the end."""

    sent: int
    wall_s: float
    cpu_s: float
    queue_bytes: int = 0
    memory_bytes: Sequence[int] = ()


class Peer:
    capacity_bytes = 1

    def __init__(self) -> None:
        self._ffvhuff = Ffvhuff(frames, CAMERA, "4:2:2")

    def encode_packed10(self, data: memoryview, out: memoryview) -> Packet:
        index = next(index for index, each in enumerate(packed) if each is data)
        return Packet(memoryview(self._ffvhuff.encode(index)), key_frame=True, config=b"")


def camera(
    name: str, count: int, run: Path, start_s: float, *, paced: bool, peer: bool = False
) -> Effort:
    """Unless it is `paced`, it gives a frame whenever the recorder has room for one."""
    encoder = Peer() if peer else BitplaneEncoder(CAMERA)
    stream = PackedStream(name, CAMERA, encoder, "ffvhuff" if peer else "bitplane")
    output = Output(f"/{name}/image", ENCODED_FRAME, steady=True)
    folder = new_bag_folder(run, "server", name)
    recorder = Recorder(sink := BagSink(name, lambda: BagWriter(folder, durable=True)))
    memory_bytes = []
    sleep_until(start_s)
    began_s, cpu_s = time.monotonic(), time.process_time()
    for index in range(count):
        if paced:
            sleep_until(start_s + index / RATE_HZ)
        while not paced and index - sink.accounts.get(output.topic, Account(output)).stored > 4:
            time.sleep(0.002)
        frame = RawFrame(stream, packed[index % FRAMES], lambda: None, time.time_ns(), Clock())
        recorder.write(output, frame.stamp_ns, frame)
        if index + 1 in (count // 10, count):
            memory_bytes.append(psutil.Process().memory_full_info().uss)
    recorder.close()
    wall_s, cpu_s = time.monotonic() - began_s, time.process_time() - cpu_s
    return Effort(count, wall_s, cpu_s, recorder.peak_bytes, memory_bytes)


def lidar(port: int, seconds: float, run: Path, start_s: float) -> Effort:
    device = f"driver: velodyne, listen: 127.0.0.1, port: {port}, position_port: null"
    rig = parse_rig(f"{{name: bench, hosts: {{server: }}, devices: {{lidar: {{{device}}}}}}}", run)
    clock = ClockSince(since_ns=time.time_ns(), clock=Clock())
    sleep_until(start_s - 1)
    recording = DeviceRecording(rig, "lidar", run, ais_key=b"", host_clock=clock, cause="")
    cpu_s = time.process_time()
    sleep_until(start_s + seconds + 1)
    recording.stop()
    return Effort(0, seconds, time.process_time() - cpu_s)


def lidar_sender(port: int, seconds: float, _: Path, start_s: float) -> Effort:
    turn = np.random.default_rng(0).integers(0, 256, (36000 // AZIMUTH_STEP, 1206), np.uint8)
    blocks = turn[:, :1200].reshape(len(turn), 12, 100).view("<u2")
    blocks[:, :8, 0] = np.repeat([0xEEFF, 0xDDFF, 0xCCFF, 0xBBFF], 2)
    blocks[:, :8, 1] = np.arange(0, 36000, AZIMUTH_STEP)[:, None]
    blocks[:, 8:], turn[:, 1204:] = 0, (0x39, 0xA1)
    packets = [bytearray(packet) for packet in turn]
    count = int(seconds * 1e6 / PACKET_US)
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        sleep_until(start_s)
        first_us, cpu_s = time.time_ns() // 1000, time.process_time()
        for index in range(count):
            if index % 100 == 0:
                sleep_until(start_s + index * PACKET_US / 1e6)
            packet = packets[index % len(packets)]
            stamp_us = (first_us + round(index * PACKET_US)) % 3_600_000_000
            packet[1200:1204] = stamp_us.to_bytes(4, "little")
            sender.sendto(packet, ("127.0.0.1", port))
    return Effort(count, seconds, time.process_time() - cpu_s)


def sleep_until(when_s: float) -> None:
    time.sleep(max(0.0, when_s - time.monotonic()))


@contextmanager
def warm_memory() -> Iterator[None]:
    """Touches enough memory for a run, and frees all but scattered pages of it.

    A virtual machine hands large free blocks back to its host, and the next touch then costs three
    times a write to tmpfs. The scattered pages keep large blocks from forming. They are lent to
    pipes, or the kernel would move them aside.
    """
    with ExitStack() as pipes:
        with mmap.mmap(-1, WARM_BYTES, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS) as memory:
            np.frombuffer(memory, np.uint8)[:: mmap.PAGESIZE] = 1
            start = np.frombuffer(memory, np.uint8).ctypes.data
            pages = [(start + at, 1) for at in range(0, WARM_BYTES, KEPT_EVERY_BYTES)]
            for vectors in np.array(pages, np.uintp).reshape(-1, PIPE_PAGES, 2):
                _, inlet = (pipes.enter_context(os.fdopen(end, "rb")) for end in os.pipe())
                fcntl.fcntl(inlet, fcntl.F_SETPIPE_SZ, PIPE_PAGES * mmap.PAGESIZE)
                ctypes.CDLL(None).vmsplice(inlet.fileno(), vectors.ctypes, PIPE_PAGES, 0)
        yield


@contextmanager
def recorded(*jobs: Callable[[Path, float], Effort]) -> Iterator[tuple[Path, list[Effort]]]:
    with tempfile.TemporaryDirectory(dir=TMPFS) as folder:
        run = Path(folder, "bench")
        facts = {"rig_name": "bench", "roles": {}, "simulated": True, "description": {}}
        part = {"host": "server", "hosts": ["server"], "resume": False}
        begin_part(run, run_id="bench", calibration=Calibration(), **facts, **part)
        start_s = time.monotonic() + LEAD_S
        with ProcessPoolExecutor(len(jobs), get_context("fork")) as pool:
            futures = [pool.submit(job, run, start_s) for job in jobs]
            efforts = [future.result(600) for future in futures]
        yield run, efforts


def flat_out(count: int, *, peer: bool = False) -> float:
    with recorded(partial(camera, "bow", count, paced=False, peer=peer)) as (_, (effort,)):
        return count / effort.wall_s


def with_lidar(cameras: int, seconds: int) -> tuple[list[Effort], int, int]:
    """The efforts of the cameras, the lidar and its sender; frames lost; packets lost."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    count = seconds * RATE_HZ
    jobs = [partial(camera, f"camera{number}", count, paced=True) for number in range(cameras)]
    jobs += [partial(job, port, seconds) for job in (lidar, lidar_sender)]
    with recorded(*jobs) as (path, efforts), open_run(path) as run:
        streams = [run.streams[f"/camera{number}/image"] for number in range(cameras)]
        if verify_run(run) or any(each.messages + each.lost != count for each in streams):
            raise SystemExit("the run does not account for every frame")
        kept = sum(len(run.deserialize(scan).packets) for scan in run.messages(["/lidar/packets"]))
        return efforts, sum(each.lost for each in streams), efforts[-1].sent - kept


def measure(seed: int) -> Iterator[Figure]:
    rng = np.random.default_rng(seed)
    _, brightness = scene(rng)
    frames.extend(expose(brightness, rng) for _ in range(FRAMES))
    packed.extend(packed10.pack(frame) for frame in frames)

    yield Figure("one camera, flat out, into untouched memory: bitplane", flat_out(600), "frames/s")
    with warm_memory():
        yield from loads()


def loads() -> Iterator[Figure]:
    rounds = [(flat_out(600), flat_out(100, peer=True)) for _ in range(ROUNDS)]
    ours, peer = np.max(rounds, axis=0)
    yield Figure("one camera, flat out: bitplane", ours, "frames/s")
    yield Figure("one camera, flat out: ffvhuff", peer, "frames/s")
    yield Figure("bitplane against ffvhuff", ours / peer, "x", at_least=5)

    (bow, spinning, sender), frames_lost, packets_lost = with_lidar(1, CAMERA_S)
    load = "one 91 Hz camera and a lidar"
    yield Figure(f"{load}: frames lost", frames_lost, f"of {bow.sent}", at_most=0)
    yield Figure(f"{load}: packets lost", packets_lost, f"of {sender.sent}", at_most=0)
    yield Figure(f"{load}: the camera takes", bow.cpu_s / CAMERA_S, "cores")
    yield Figure(f"{load}: the lidar takes", spinning.cpu_s / CAMERA_S, "cores")
    yield Figure(f"{load}: the lidar's sender takes", sender.cpu_s / CAMERA_S, "cores")
    growth = bow.memory_bytes[1] / bow.memory_bytes[0]
    yield Figure("the camera's memory, after ten times the frames", growth, "x", at_most=1.1)

    (*cameras, _, sender), frames_lost, packets_lost = with_lidar(3, SERVER_S)
    load, sent = "three 91 Hz cameras and a lidar", sum(each.sent for each in cameras)
    rate_hz = (sent - frames_lost) / max(each.wall_s for each in cameras)
    yield Figure(f"{load}: frames lost", frames_lost, f"of {sent}")
    yield Figure(f"{load}: packets lost", packets_lost, f"of {sender.sent}")
    yield Figure(f"{load}: share of the frame rate kept up", rate_hz / (3 * RATE_HZ), "")
    fullest_mib = max(each.queue_bytes for each in cameras) / 2**20
    bound_mib = (QUEUE_BYTES + len(packed[0])) / 2**20
    yield Figure(f"{load}: fullest queue", fullest_mib, "MiB", at_most=bound_mib)


if __name__ == "__main__":
    report(__doc__, measure)
