"""How a program started by hand finds whoever lends a stream on this machine.

A lender listens on an abstract Unix socket for each role and each topic that it lends. Such a name
needs no folder, and goes with its process. The ROS domain is part of it, and parts loans as it
parts topics.
"""

import errno
import hashlib
import os
import socket
from pathlib import Path

from reeds_ros.errors import ReedsError

_MAX_NAME_BYTES = 80


def domain_id() -> int:
    return int(os.environ.get("ROS_DOMAIN_ID") or 0)


def topic_name(topic: str) -> str:
    """Its slash tells it from a role. ROS 1 bags may leave that out."""
    return "/" + topic.removeprefix("/")


def listen(name: str) -> socket.socket:
    """`name` is a role, or a `topic_name`."""
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    try:
        listener.bind(_address(name))
    except OSError as error:
        listener.close()
        if error.errno != errno.EADDRINUSE:
            raise
        raise ReedsError(
            f"another replay or recording already lends {name} in ROS domain {domain_id()}; "
            "stop it, or choose another ROS_DOMAIN_ID"
        ) from None
    listener.listen(socket.SOMAXCONN)
    return listener


def connect(name: str) -> socket.socket | None:
    """None if nobody lends it, or can take a connection now."""
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK)
    if connection.connect_ex(_address(name)):
        connection.close()
        return None
    return connection


def lent_names() -> list[str]:
    prefix = b" @" + _address("")[1:]
    lines = Path("/proc/thread-self/net/unix").read_bytes().splitlines()
    names = {line.partition(prefix)[2] for line in lines if prefix in line}
    return sorted(name.decode(errors="replace") for name in names)


def _address(name: str) -> bytes:
    text = name.encode()
    if len(text) > _MAX_NAME_BYTES:
        text = text[:64] + hashlib.sha256(text).hexdigest()[:16].encode()
    return b"\0reeds_ros:%d:%s" % (domain_id(), text)
