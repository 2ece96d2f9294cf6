"""Algorithms that borrow frames in a GPU's memory."""

import os
import signal

import numpy as np
import probes
import psutil
from probes import digest, stamp_ns

from reeds_ros.algorithm import AlgorithmNode
from reeds_ros.gpu.copier import copier_of


def fetched(pixels):
    size_bytes = int(np.prod(pixels.shape)) * pixels.dtype.itemsize
    return copier_of(pixels.gpu).read(pixels._imported, [(0, size_bytes)])


class Reader(probes.Probe):
    def __init__(self, **options):
        AlgorithmNode.__init__(self, "probe", **options)
        encoding = self.declare_parameter("encoding", "mono8").value
        device = self.declare_parameter("device", "vulkan").value
        self.create_loaned_subscription(self.role, self.on_frame, encoding=encoding, device=device)
        self.answers, self.kept = self.create_result_publisher(), []

    def on_frame(self, frame):
        pixels = frame.pixels
        self.note(stamp_ns=stamp_ns(frame), digest=digest(fetched(pixels)), shape=pixels.shape)


class Keeper(Reader):
    """It also counts what its lender has open."""

    def on_frame(self, frame):
        self.kept = [*self.kept[-7:], (frame.pixels, fetched(frame.pixels))]
        family = psutil.Process().parent().children()
        lender = next(each for each in family if "reeds_ros.nodes.replay" in each.cmdline())
        unchanged = all(fetched(pixels) == then for pixels, then in self.kept)
        self.note(unchanged=unchanged, own_fds=psutil.Process().num_fds(), fds=lender.num_fds())


class Dies(Reader):
    def on_frame(self, frame):
        self.kept.append(frame.pixels)
        if len(self.kept) == 6:
            os.kill(os.getpid(), signal.SIGKILL)


class Hoards(Reader):
    def on_frame(self, frame):
        self.kept.append(frame.pixels)


class Scribbles(Reader):
    def on_frame(self, frame):
        buffer = frame.pixels._imported
        copier_of(buffer.gpu).upload(np.zeros(buffer.size_bytes, np.uint8), buffer)


class Overreads(Reader):
    """Once, it copies a byte past its frame's end."""

    def on_frame(self, frame):
        buffer = frame.pixels._imported
        if str(self.preset).startswith("81") and not self.kept:
            self.kept.append(copier_of(buffer.gpu).read(buffer, [(buffer.size_bytes - 1, 2)]))


class Inertial(Reader):
    task, role = "odometry", "imu"


class OnCpu(probes.Watcher):
    pass
