"""Starts probes as a user starts a node, and listens to a replay as any ROS program does."""

import json
import signal
import subprocess
import sys
import threading
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import rclpy
from boats import PATIENCE_S, Running, wait_for
from rcl_interfaces.srv import ListParameters
from rclpy.executors import SingleThreadedExecutor

from reeds_ros.lending.middleware import stop_discovery

_MAIN = "import {0}; from reeds_ros.algorithm import main; main({0}.{1})"


class HandNode(Running):
    """`probe` is module.Class, of this folder."""

    def __init__(self, log, probe, **parameters):
        self._log = log
        settings = [word for pair in parameters.items() for word in ("-p", ":=".join(pair))]
        command = [sys.executable, "-u", "-c", _MAIN.format(*probe.split("."))]
        with log.open("w") as output:
            self.process = subprocess.Popen(
                [*command, "--ros-args", *settings],
                stdout=output,
                stderr=output,
                cwd=Path(__file__).parent,
            )

    def notes(self, *keys):
        lines = [line for line in self.output.splitlines(keepends=True) if line.endswith("\n")]
        notes = [json.loads(line[5:]) for line in lines if line.startswith("NOTE ")]
        return picked(notes, *keys)

    def __exit__(self, *_):
        self.process.send_signal(signal.SIGCONT)
        super().__exit__()


def picked(notes, *keys):
    return [tuple(map(note.get, keys)) if len(keys) > 1 else note[keys[0]] for note in notes]


class Onlooker:
    def __init__(self, node):
        self.node, self.heard, self.clients = node, defaultdict(list), {}

    def listen(self, kind, topic, qos=100):
        self.node.create_subscription(kind, topic, self.heard[topic].append, qos)
        return self.heard[topic]

    def meet(self, node_name):
        """Until that node knows all our subscriptions. It learns of them in order, and it cannot
        answer before it has learnt of this client."""
        client, calls = self.node.create_client(ListParameters, f"{node_name}/list_parameters"), []

        def has_answered():
            calls.append(client.call_async(ListParameters.Request()))
            return any(each.done() for each in calls)

        wait_for(has_answered, node_name)

    def call(self, kind, service, **fields):
        if service not in self.clients:
            self.clients[service] = self.node.create_client(kind, f"/reeds/replay/{service}")
            self.meet("/reeds/replay")  # or rclpy's own services may drop their answer
        client = self.clients[service]
        assert client.wait_for_service(PATIENCE_S)
        answer = client.call_async(kind.Request(**fields))
        wait_for(answer.done, service)
        return answer.result()


@contextmanager
def onlooker():
    """Use it only with `own_network`. Fast DDS works out once for each process which host it is on,
    from the interfaces, and would take nodes in a different network for another host's."""
    context, ending = rclpy.Context(), threading.Event()
    rclpy.init(context=context)
    node = rclpy.create_node("onlooker", context=context)
    executor = SingleThreadedExecutor(context=context)
    executor.add_node(node)

    def spin():
        while not ending.is_set():
            executor.spin_once(0.05)

    (thread := threading.Thread(target=spin)).start()
    try:
        yield Onlooker(node)
    finally:
        ending.set()
        thread.join(PATIENCE_S)
        stop_discovery()
        node.destroy_node()
        rclpy.shutdown(context=context)
