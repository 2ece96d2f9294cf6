"""Algorithms that borrow frames in CUDA's memory, with CuPy."""

import os
import signal
import time
from pathlib import Path

import cupy
import numpy as np
import probes
from probes import digest, stamp_ns

from reeds_ros.algorithm import AlgorithmNode


class Reader(probes.Probe):
    device = "cuda"

    def __init__(self, **options):
        AlgorithmNode.__init__(self, "probe", **options)
        wanted = {"encoding": self.declare_parameter("encoding", "mono8").value}
        self.create_loaned_subscription(self.role, self.on_frame, device=self.device, **wanted)
        self.answers, self.kept = self.create_result_publisher(), []
        self.set_up()

    def on_frame(self, frame):
        pixels = self.fetched(frame.pixels)
        self.note(stamp_ns=stamp_ns(frame), digest=digest(pixels), shape=pixels.shape)

    def fetched(self, pixels):
        array = cupy.from_dlpack(pixels)
        assert array.data.ptr == pixels._address
        return array.get()


class Keeper(Reader):
    """It keeps only views of arrays."""

    def on_frame(self, frame):
        view = cupy.from_dlpack(frame.pixels)[1:]
        self.kept = [*self.kept[-7:], (view, view.get())]
        self.note(unchanged=all(np.array_equal(now.get(), then) for now, then in self.kept))


class Dies(Reader):
    def on_frame(self, frame):
        self.kept.append(cupy.from_dlpack(frame.pixels))
        if len(self.kept) == 6:
            os.kill(os.getpid(), signal.SIGKILL)


class Scribbles(Reader):
    def on_frame(self, frame):
        cupy.from_dlpack(frame.pixels)[...] -= 1


class LeavesWork(Reader):
    """It returns while a stream of its own has at least 20 ms of work left."""

    def set_up(self):
        self.stream = cupy.cuda.Stream(non_blocking=True)

    def on_frame(self, frame):
        self.note(had_ended=self.stream.done)
        self.stream.launch_host_func(time.sleep, 0.02)


class Saves(Reader):
    def set_up(self):
        self.folder = Path(self.declare_parameter("folder", "").value)

    def on_frame(self, frame):
        self.folder.mkdir(exist_ok=True)
        np.save(self.folder / f"{self.preset} {stamp_ns(frame)}.npy", self.fetched(frame.pixels))


class SavesOnCpu(Saves):
    device, fetched = "cpu", staticmethod(np.asarray)


class OnCpu(probes.Watcher):
    pass
