"""What the tests of loans through Vulkan and through CUDA share."""

import json
import re
from pathlib import Path
from uuid import UUID

import numpy as np
from by_hand import picked
from probes import digest
from small_runs import PROBES, samples
from submitted import built

from reeds_ros.evaluation.passes import run_passes
from reeds_ros.log import open_run
from reeds_ros.replay.plan import Plan
from reeds_ros.sandbox import gpus
from reeds_ros.sandbox.limits import Limits
from reeds_ros.scoring.results import write_results

NVIDIA = Path("/dev/nvidiactl")
PRESETS = ["source@native", "81x59@10"]


def make_up_gpus(folder, monkeypatch, *uuids):
    """The driver's files, with device numbers in reverse order. Its devices are /dev/null."""
    for bus, uuid in enumerate(uuids):
        (own := folder / "gpus" / f"0000:{bus:02}:00.0").mkdir(parents=True)
        facts = f"Model: \t\t Quadro\nGPU UUID: \t GPU-{UUID(uuid)}\nBus Location: \t {own.name}\n"
        (own / "information").write_text(f"{facts}Device Minor: \t {len(uuids) - 1 - bus}\n")
    for name in ("ctl", "-uvm", *range(len(uuids))):
        (folder / f"nvidia{name}").symlink_to("/dev/null")
    monkeypatch.setattr(gpus, "_DRIVER", folder / "gpus")
    monkeypatch.setattr(gpus, "_DEVICES", folder)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


def top_bits(count):
    """The digests of a camera_run's first frames, as mono8."""
    return [digest((samples(index) >> 2).astype(np.uint8)) for index in range(count)]


def assert_same_frames(evaluation, name, peer):
    for preset in PRESETS:
        ours, theirs = (
            picked(evaluation.notes(each, preset), "stamp_ns", "digest", "shape")
            for each in (name, peer)
        )
        assert ours == theirs != [], evaluation.log(name)


class Sandboxed:
    """Evaluates classes of a module as submissions. `wishes` says if each asks for a GPU."""

    def __init__(self, run, module, wishes, ray=None, **options):
        files = {each.name: each.read_text() for each in PROBES.parent.glob("*probes.py")}
        algorithms, self._out = [], run.with_name("out")
        for probe, has_gpu in wishes.items():
            manifest = f"name: a\ntask: detection_2d\nentry: {module}.py:{probe}\ngpu: {has_gpu}\n"
            own, store = built(run.parent, files | {"reeds.yaml": manifest})
            algorithms.append(own.algorithm(probe, store, Limits()))
        (self._out / "logs").mkdir(parents=True)
        plan = Plan(str(run), algorithms, [], {}, 0, None, 60, True, **options)
        result = write_results(
            self._out, [open_run(run)], run_passes([plan], self._out, ray, print)
        )
        (self.facts,), self.rows = result["runs"], {r["algorithm"]: r for r in result["results"]}

    def notes(self, name, *keys):
        lines = re.findall("NOTE (.*)", (self._out / f"logs/{name}.log").read_text())
        return picked(map(json.loads, lines), *keys)
