"""Hands a full-size frame to 16 processes: by loan, by iceoryx2, and by bare Unix sockets.

Ours is fanout.py's, with the scheduler, the timing of each step and the ROS nodes. The peers have
none of those. They send four frames at a time, as far as a loan looks ahead, and wait without
spinning. Each borrower reads one pixel.
"""

import ctypes
import mmap
import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from multiprocessing import get_context
from statistics import median
from typing import Any

import iceoryx2 as iox
from fanout import SUBSCRIBERS, lent_frames_per_second
from figures import Figure, report
from made_runs import FULL_SIZE

SIZE_BYTES, AHEAD, BATCHES, ROUNDS = 2 * FULL_SIZE[0] * FULL_SIZE[1], 4, 750, 3
_PATIENCE_S, _TURN = 60, iox.Duration.from_millis(5)


def frame_ms(send_batch: Callable[[], None], ahead: int = AHEAD) -> float:
    for _ in range(20):
        send_batch()
    began_s = time.monotonic()
    for _ in range(BATCHES):
        send_batch()
    return 1e3 * (time.monotonic() - began_s) / (BATCHES * ahead)


def start(stack: ExitStack, method: str, work: Callable[..., None], *arguments: object) -> None:
    (process := get_context(method).Process(target=work, args=arguments)).start()
    stack.callback(process.join, _PATIENCE_S)
    stack.callback(process.kill if method == "fork" else lambda: None)


def _socket_borrower(connection: socket.socket, memory: mmap.mmap) -> None:
    while slot := connection.recv(1):
        connection.send(bytes([memory[(slot[0] + 1) * SIZE_BYTES - 1]]))


def socket_ms() -> float:
    with ExitStack() as stack:
        memory, connections = stack.enter_context(mmap.mmap(-1, AHEAD * SIZE_BYTES)), []
        for _ in range(SUBSCRIBERS):
            ours, theirs = map(stack.enter_context, socket.socketpair(type=socket.SOCK_SEQPACKET))
            start(stack, "fork", _socket_borrower, theirs, memory)
            connections.append(ours)

        def send_batch() -> None:
            for slot in range(AHEAD):
                for each in connections:
                    each.send(bytes([slot]))
            for each in connections * AHEAD:
                each.recv(1)

        return frame_ms(send_batch)


def _services(name: str) -> tuple[Any, ...]:
    iox.set_log_level(iox.LogLevel.Error)
    node, most = iox.NodeBuilder.new().create(iox.ServiceType.Ipc), SUBSCRIBERS + 1
    frames, sent, read = (
        node.service_builder(iox.ServiceName.new(f"{name}/{each}"))
        for each in ("frames", "sent", "read")
    )
    frames = frames.publish_subscribe(iox.Slice[ctypes.c_uint8]).max_subscribers(SUBSCRIBERS)
    frames = frames.subscriber_max_buffer_size(AHEAD).subscriber_max_borrowed_samples(1)
    events = (each.event().max_listeners(most).max_notifiers(most) for each in (sent, read))
    return node, *(each.max_nodes(most).open_or_create() for each in (frames, *events))


def _events(listener: Any) -> int:  # noqa: ANN401
    """It waits in short turns, since iceoryx2 0.10 now and then misses a wake-up."""
    for _ in range(200 * _PATIENCE_S):
        if events := listener.timed_wait(_TURN) or listener.try_wait():
            return len(events)
    raise TimeoutError("iceoryx2 fell silent")


def _iceoryx_borrower(name: str, number: int, ahead: int) -> None:
    _node, frames, sent, read = _services(name)
    subscriber, listener = frames.subscriber_builder().create(), sent.listener_builder().create()
    notifier = read.notifier_builder().default_event_id(iox.EventId.new(number)).create()
    notifier.notify()
    for _ in range(20 + BATCHES):
        for _ in range(ahead):
            while (sample := subscriber.receive()) is None:
                _events(listener)
            sample.payload()[SIZE_BYTES - 1]
            sample.delete()
        notifier.notify()


def iceoryx_ms(ahead: int = AHEAD) -> float:
    _node, frames, sent, read = _services(name := f"reeds-bench-{os.getpid()}-{time.time_ns()}")
    publisher = frames.publisher_builder().initial_max_slice_len(SIZE_BYTES).create()
    notifier, listener = sent.notifier_builder().create(), read.listener_builder().create()

    def hear_all() -> None:
        heard = 0
        while heard < SUBSCRIBERS:
            heard += _events(listener)

    def send_batch() -> None:
        for _ in range(ahead):
            publisher.loan_slice_uninit(SIZE_BYTES).assume_init().send()
            notifier.notify()
        hear_all()

    with ExitStack() as stack:
        for number in range(SUBSCRIBERS):
            start(stack, "spawn", _iceoryx_borrower, name, number, ahead)
        hear_all()
        return frame_ms(send_batch, ahead)


def measure(seed: int) -> Iterator[Figure]:
    rounds = [
        (1e3 / lent_frames_per_second(FULL_SIZE, seed), iceoryx_ms(), socket_ms())
        for _ in range(ROUNDS)
    ]
    ours_ms, peer_ms, bare_ms = map(median, zip(*rounds, strict=True))
    title = f"a frame to {SUBSCRIBERS} borrowers"
    yield Figure(f"{title}: loans to ROS nodes", ours_ms, "ms")
    yield Figure(f"{title}: iceoryx2", peer_ms, "ms")
    yield Figure(f"{title}: iceoryx2, waiting after each frame", iceoryx_ms(ahead=1), "ms")
    yield Figure(f"{title}: bare Unix sockets", bare_ms, "ms")
    yield Figure(f"{title}: time against iceoryx2", ours_ms / peer_ms, "x", at_most=2)


if __name__ == "__main__":
    report(__doc__, measure)
