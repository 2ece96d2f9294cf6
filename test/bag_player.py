"""Publishes a run's stored bytes with its stored QoS through rclpy, at the pace of its log times.

    python test/bag_player.py RUN [--rate R]

Like rosbag2's player it offers the recorded reliability and durability with a history of ten, and
waits for no subscriber unless asked. The bags are read with rosbags, not with this package.
"""

import argparse
import heapq
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import rclpy
from rclpy.duration import Duration
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rosbags.rosbag2 import Reader
from type_description_interfaces.srv import GetTypeDescription

from reeds_ros.algorithm.fields import ros_class
from reeds_ros.lending.middleware import stop_discovery
from reeds_ros.nodes.context import ros_running

_PATIENCE_S = 120
_QUESTION = GetTypeDescription.Request(type_hash="RIHS01_" + "0" * 64)


@contextmanager
def playing(run, *options):
    """Runs the player as a process, which is interrupted if it is still there at the end."""
    process = subprocess.Popen([sys.executable, __file__, str(run), *map(str, options)])
    try:
        yield process
    finally:
        process.terminate()
        process.wait(_PATIENCE_S)


def _arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="a run, or a rosbag2 folder")
    parser.add_argument("--rate", type=float, default=1.0)
    parser.add_argument("--delay", type=float, default=0.0, help="seconds before the first message")
    parser.add_argument("--start-offset", type=float, default=0.0)
    parser.add_argument("--playback-duration", type=float, default=float("inf"))
    parser.add_argument("--loop", action="store_true")
    parser.add_argument("--topics", nargs="+")
    parser.add_argument("--remap", nargs="+", default=[], metavar="OLD:=NEW")
    tests = parser.add_argument_group("for tests; rosbag2 has none of these")
    tests.add_argument("--wait-for", nargs="+", default=[], metavar="TOPIC", help="a subscriber")
    tests.add_argument("--skip", nargs="+", default=[], metavar="TOPIC:N", help="lose message N")
    tests.add_argument("--best-effort", action="store_true", help="in place of the stored QoS")
    tests.add_argument("--linger", action="store_true", help="stay, silent, after the end")
    return parser.parse_args()


def _stored_qos(connection, best_effort):
    qos = QoSProfile(depth=10)
    for offered in connection.ext.offered_qos_profiles[:1]:
        qos.reliability = ReliabilityPolicy[offered.reliability.name]
        qos.durability = DurabilityPolicy[offered.durability.name]
    if best_effort:
        qos.reliability = ReliabilityPolicy.BEST_EFFORT
    return qos


def _publishers(node, readers, arguments):
    names = dict(each.split(":=") for each in arguments.remap)
    publishers = {}
    for connection in (each for reader in readers for each in reader.connections):
        topic = connection.topic
        if topic not in publishers and topic in (arguments.topics or [topic]):
            qos = _stored_qos(connection, arguments.best_effort)
            kind = ros_class(connection.msgtype)
            publishers[topic] = node.create_publisher(kind, names.get(topic, topic), qos)
    return publishers


def _meet_subscribers(node, publisher):
    """Until there is one, and it has found the publisher in turn. A node learns of publishers in
    order, and cannot answer a call before it has learnt of the client's, which is newer."""
    deadline_s, calls, clients = time.monotonic() + _PATIENCE_S, [], {}
    while not (any(call.done() for call in calls) and publisher.get_subscription_count()):
        assert time.monotonic() < deadline_s, "nobody subscribed"
        for end in node.get_subscriptions_info_by_topic(publisher.topic_name):
            name = f"{end.node_namespace.rstrip('/')}/{end.node_name}/get_type_description"
            if name[0] == "/" and "_UNKNOWN_" not in name:
                if name not in clients:
                    clients[name] = node.create_client(GetTypeDescription, name)
                calls.append(clients[name].call_async(_QUESTION))
        until_s = time.monotonic() + 0.1
        while (left_s := until_s - time.monotonic()) > 0:
            rclpy.spin_once(node, timeout_sec=left_s)


def _play(readers, publishers, arguments):
    from_ns = min(reader.start_time for reader in readers) + round(arguments.start_offset * 1e9)
    counts = dict.fromkeys(publishers, -1)
    time.sleep(arguments.delay)
    started_s = time.monotonic()
    merged = heapq.merge(*(reader.messages() for reader in readers), key=lambda each: each[1])
    for connection, log_ns, data in merged:
        if (topic := connection.topic) not in publishers:
            continue
        counts[topic] += 1
        if (at_s := (log_ns - from_ns) / 1e9) > arguments.playback_duration:
            break
        if at_s >= 0 and f"{topic}:{counts[topic]}" not in arguments.skip:
            time.sleep(max(0.0, started_s + at_s / arguments.rate - time.monotonic()))
            publishers[topic].publish(bytes(data))


def _main():
    arguments = _arguments()
    bags = sorted(arguments.run.glob("bags/*/")) or [arguments.run]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ros_running(), ExitStack() as stack, suppress(KeyboardInterrupt):
        node = rclpy.create_node("bag_player")
        stack.callback(node.destroy_node)
        stack.callback(stop_discovery)
        readers = [stack.enter_context(Reader(bag)) for bag in bags]
        publishers = _publishers(node, readers, arguments)
        for topic in arguments.wait_for:
            _meet_subscribers(node, publishers[topic])
        _play(readers, publishers, arguments)
        while arguments.loop:
            _play(readers, publishers, arguments)
        for publisher in publishers.values():
            publisher.wait_for_all_acked(Duration(seconds=10))
        time.sleep(_PATIENCE_S if arguments.linger else 0)


if __name__ == "__main__":
    _main()
