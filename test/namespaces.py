"""Network namespaces, so that nothing a test broadcasts or multicasts can leave it."""

import ctypes
import os
import subprocess
from contextlib import contextmanager

from conftest import missing

_CLONE_NEWNET = 0x40000000
_libc = ctypes.CDLL(None, use_errno=True)


def _enter(descriptor):
    if _libc.setns(descriptor, _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "setns")


class Namespace:
    """Has only a loopback interface, which carries multicast. It has no name, so none is left."""

    def __init__(self):
        home = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
        try:
            if _libc.unshare(_CLONE_NEWNET):
                missing("the right to make network namespaces")
            self._descriptor = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
            _enter(home)
        finally:
            os.close(home)
        self.path = f"/proc/{os.getpid()}/fd/{self._descriptor}"
        self.ip("link set lo up multicast on")

    @contextmanager
    def entered(self):
        """Moves this thread inside. Sockets, threads and processes made meanwhile stay there."""
        home = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
        _enter(self._descriptor)
        try:
            yield self
        finally:
            _enter(home)
            os.close(home)

    def ip(self, command):
        with self.entered():
            subprocess.run(["ip", *command.split()], check=True, timeout=30)

    def join(self, interface, other, other_interface):
        """Lays a cable to another namespace."""
        self.ip(f"link add {interface} type veth peer name {other_interface} netns {other.path}")
        self.ip(f"link set {interface} up")
        other.ip(f"link set {other_interface} up")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self._descriptor)
