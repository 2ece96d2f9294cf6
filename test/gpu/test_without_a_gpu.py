"""The parts of the CUDA path that need no GPU: DLPack's tensor, a sandbox's devices, the meter."""

import ctypes
import gc
import re
import sys
import weakref
from operator import length_hint
from pathlib import Path

import numpy as np
import pytest
from boats import wait_for
from on_gpus import make_up_gpus
from small_runs import camera_run

from reeds_ros.algorithm.loans import Frame
from reeds_ros.algorithm.model_cost import _unlent
from reeds_ros.cli.dispatch import main
from reeds_ros.errors import ReedsError, UsageError
from reeds_ros.gpu import meter, nvdec
from reeds_ros.gpu.dlpack import CPU, CUDA, DevicePixels, _capsule_address
from reeds_ros.gpu.meter import Use
from reeds_ros.sandbox import gpus
from reeds_ros.sandbox.box import Box
from reeds_ros.sandbox.limits import Limits
from reeds_ros.sandbox.warden import Warden


def test_a_tensor_is_the_same_memory_and_keeps_its_loan_until_its_last_view_goes():
    memory = np.arange(24, dtype=np.uint16).reshape(2, 4, 3)
    pixels = DevicePixels(memory.ctypes.data, memory.shape, memory.dtype, (CPU, 0), memory)
    loan, view = weakref.ref(pixels), np.from_dlpack(pixels)[1:]
    assert (np.shares_memory(view, memory), view.tolist()) == (True, memory[1:].tolist())
    with pytest.raises(TypeError, match="on a GPU"):
        np.asarray(pixels)
    del pixels
    gc.collect()
    assert loan() is not None
    del view
    assert loan() is None


def test_the_frame_that_is_kept_to_count_a_model_has_its_pixels_and_no_loan():
    memory = np.arange(6, dtype=np.uint8)
    pixels = DevicePixels(memory.ctypes.data, memory.shape, memory.dtype, (CPU, 0), memory)
    loan, kept = weakref.ref(pixels), _unlent(Frame(pixels, "mono8", 8, 0, 0, 0, None, None))
    del pixels
    assert (loan(), np.from_dlpack(kept.pixels).tolist()) == (None, memory.tolist())


def test_a_tensor_names_its_gpu_and_its_address_is_never_read():
    pixels = DevicePixels(0x7000_0000_0000, (2200, 3208), np.dtype(np.uint8), (CUDA, 3), None)
    capsule = pixels.__dlpack__(stream=1, max_version=(1, 0))
    address = _capsule_address(capsule, b"dltensor")
    assert ctypes.c_uint64.from_address(address).value == 0x7000_0000_0000
    assert list((ctypes.c_int32 * 3).from_address(address + 8)) == [CUDA, 3, 2]  # and its rank
    with pytest.raises(RuntimeError, match="device"):
        np.from_dlpack(pixels)


@pytest.fixture
def two_gpus(tmp_path, monkeypatch):
    make_up_gpus(tmp_path, monkeypatch, "1a" * 16, "0b" * 16)


@pytest.mark.usefixtures("two_gpus")
def test_gpus_are_given_in_turn_from_those_that_we_were_left(monkeypatch):
    def given():
        return [Path(next(iter(gpus.assigned_gpu(turn).devices))).name for turn in range(3)]

    assert given() == ["nvidia1", "nvidia0", "nvidia1"]
    assert gpus.assigned_gpu(1).uuid == "0b" * 16
    for listed in ("1", "GPU-0b0b0b0b-0b0b-0b0b-0b0b-0b0b0b0b0b0b", "GPU-0b0b"):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", listed)
        assert given() == ["nvidia0"] * 3
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(ReedsError, match="no NVIDIA GPU"):
        given()


@pytest.mark.usefixtures("two_gpus", "sandbox")
@pytest.mark.parametrize("has_gpu", [True, False])
def test_a_sandbox_has_the_files_of_its_gpu_and_of_no_other(tmp_path, has_gpu):
    devices = gpus.assigned_gpu(1).devices if has_gpu else {}
    with Warden() as warden:
        box = Box(["/bin/ls", "/dev"], Limits(), devices=devices)
        assert warden.start(box, tmp_path / "log").process.wait(60) == 0
    names = {name for name in (tmp_path / "log").read_text().split() if "nvidia" in name}
    assert names == ({"nvidia0", "nvidiactl", "nvidia-uvm"} if has_gpu else set())


def test_the_meter_keeps_each_owner_s_peak_over_its_processes_and_gpus(monkeypatch):
    looks = iter([[Use(1, "A", 5), Use(2, "B", 7), Use(9, "C", 99)], [Use(1, "A", 6)]])
    monkeypatch.setattr(meter, "_DRIVER", Path("/dev/null"))
    monkeypatch.setattr(meter, "_EVERY_S", 0.001)
    monkeypatch.setattr(meter, "uses", lambda: next(looks, []))
    with meter.Meter({"busy": lambda: [1, 2], "idle": lambda: [3]}) as watch:
        wait_for(lambda: not length_hint(looks))
    assert (watch.peak_bytes, watch.gpu_names["busy"]) == ({"busy": 12, "idle": 0}, {"A", "B"})


def test_nvdec_is_refused_without_a_gpu_even_if_nobody_borrows_on_one(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    run, out = camera_run(tmp_path / "run", 3, codec="hevc"), tmp_path / "out"
    words = "evaluate", run, "--algorithm", "water_detector", "--nvdec", "--out", out
    assert main(list(map(str, words))) == 2
    assert re.search("--nvdec cannot run: CUDA (needs|has no GPU)", capsys.readouterr().err)


def test_a_cupy_that_cannot_load_is_named_with_its_cause(tmp_path, monkeypatch):
    (tmp_path / "cupy.py").write_text("raise ImportError('libcudart.so.12 is missing')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "cupy", raising=False)
    monkeypatch.setattr(nvdec, "count_gpus", lambda: 1)
    with pytest.raises(UsageError, match=r"needs CuPy.*libcudart"):
        nvdec.check_nvdec()
