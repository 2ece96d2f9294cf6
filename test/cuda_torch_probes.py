"""Algorithms that borrow frames in CUDA's memory, with PyTorch."""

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
