"""Algorithms that borrow frames in CUDA's memory, with PyTorch."""

import os
import signal
from pathlib import Path

import cuda_probes
import torch
from probes import digest


class Reader(cuda_probes.Reader):
    def fetched(self, pixels):
        tensor = torch.from_dlpack(pixels)
        assert tensor.is_cuda
        assert tensor.data_ptr() == pixels._address
        return tensor.cpu().numpy()


class Keeper(Reader):
    """It keeps only views of tensors."""

    def on_frame(self, frame):
        view = torch.from_dlpack(frame.pixels)[1:]
        self.kept = [*self.kept[-7:], (view, view.clone())]
        self.note(unchanged=all(torch.equal(*each) for each in self.kept))


class Dies(Reader):
    """While the GPU is still at its work."""

    def on_frame(self, frame):
        self.kept.append(torch.from_dlpack(frame.pixels))
        if len(self.kept) == 6:
            torch.cuda._sleep(10**8)
            os.kill(os.getpid(), signal.SIGKILL)


class LeavesWork(Reader):
    """It returns while a stream of its own is busy, and notes how long the last one's work took."""

    def set_up(self):
        self.stream, self.events = torch.cuda.Stream(), None

    def on_frame(self, frame):
        if self.events:
            self.note(
                had_ended=self.events[1].query(), ms=torch.cuda.Event.elapsed_time(*self.events)
            )
        self.events = [torch.cuda.Event(enable_timing=True) for _ in range(2)]
        with torch.cuda.stream(self.stream):
            self.events[0].record()
            torch.cuda._sleep(10**8)
            self.events[1].record()


class Scribbles(Reader):
    def on_frame(self, frame):
        torch.from_dlpack(frame.pixels).sub_(1)


class Convolves(Reader):
    def set_up(self):
        self.model = torch.nn.Conv2d(1, 4, 3, padding=1).cuda().half()

    def on_frame(self, frame):
        self.model(torch.from_dlpack(frame.pixels)[None, None].half())


class Uploads(Reader):
    device = "cpu"

    def set_up(self):
        self.ballast = torch.ones(self.declare_parameter("mb", 1).value * 10**6, dtype=torch.uint8)
        self.ballast = self.ballast.cuda()

    def fetched(self, pixels):
        return torch.tensor(pixels).cuda().cpu().numpy()


class Counts(Reader):
    def on_frame(self, frame):
        files = sorted(each.name for each in Path("/dev").glob("nvidia*"))
        digested = digest(self.fetched(frame.pixels))
        self.note(gpus=torch.cuda.device_count(), files=files, digest=digested)


class OnCpu(cuda_probes.OnCpu):
    pass
