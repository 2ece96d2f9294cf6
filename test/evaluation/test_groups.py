"""Lock-step over video, whose frames need the ones before them."""

import json
import os
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pytest
from boats import PATIENCE_S
from probes import digest
from small_runs import PROBES, camera_run, samples, stamp_ns

from reeds_ros.evaluation.children import Children
from reeds_ros.evaluation.local_pass import environment_apart
from reeds_ros.lending.channel import socket_pair
from reeds_ros.log import open_run
from reeds_ros.log.frames import FrameDecoder
from reeds_ros.replay.lock_step import LockStepReplay
from reeds_ros.replay.plan import Algorithm, Casting, Plan


def test_groups_of_video_are_decoded_side_by_side_and_delivered_in_order(tmp_path, monkeypatch):
    def decode(decoder, stored, out):
        if stored.stamp_ns == stamp_ns(0):  # as if it were slow
            met.append(later.wait(PATIENCE_S))
        real(decoder, stored, out)
        decoded.append((stored.stamp_ns, digest(out)))
        later.set()

    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("it takes two cores")
    met, decoded, later, real = [], [], threading.Event(), FrameDecoder.decode
    monkeypatch.setattr(FrameDecoder, "decode", decode)
    path = camera_run(tmp_path / "run", codec="hevc")
    plan = Plan(str(path), [Algorithm("w", "")], ["source@native"], {}, 0, None, 60, isolate=False)
    with open_run(path) as run, ThreadPoolExecutor(1) as parent, Children() as children:

        def start(_):
            ours, theirs = socket_pair()
            host = "reeds_ros.algorithm.host", [theirs], [f"{PROBES}:Watcher"], tmp_path / "log"
            return parent.submit(children.start, *host, environment_apart()).result(), ours.detach()

        launcher, scorer = Mock(start=start, stop=children.stop), Mock(score=lambda _: {})
        LockStepReplay(Casting(plan, run), launcher, scorer).run()
    expected = [(stamp_ns(n), digest((samples(n) >> 2).astype(np.uint8))) for n in range(40)]
    notes = [json.loads(line) for line in re.findall("NOTE (.*)", (tmp_path / "log").read_text())]
    assert (met, decoded[0] != expected[0], sorted(decoded)) == ([True], True, expected)
    assert [(note["stamp_ns"], note["digest"]) for note in notes] == expected
