"""Runs `reeds export`, and reads what it wrote with libraries that are not ours."""

from collections import defaultdict

from log_fixtures import reeds
from rosbags.highlevel import AnyReader


def export(capsys, run, out, *options):
    """What it printed."""
    code, printed, errors = reeds(capsys, "export", run, out, *options)
    assert (code, errors) == (0, "")
    return printed


def read_bag(path):
    """By topic: each message, as rosbags parses it from the bag's own schemas."""
    found = defaultdict(list)
    with AnyReader([path]) as reader:
        for connection, _, raw in reader.messages():
            found[connection.topic].append(reader.deserialize(raw, connection.msgtype))
    return dict(found)


def header_ns(message):
    return message.header.stamp.sec * 10**9 + message.header.stamp.nanosec
