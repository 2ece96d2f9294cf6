"""Drivers lend to algorithms on the boat, and never wait for them."""

import signal
import time

import numpy as np
from boats import Running, status, stored, verified, wait_for, write_rig
from by_hand import HandNode
from probes import digest

from reeds_ros.codec import FrameFormat
from reeds_ros.simulation.live.gige_camera import GigeCamera

SIZE = {"width": 328, "height": 220}


def test_two_drivers_lend_every_bit_and_a_stalled_node_costs_them_nothing(tmp_path, aravis):
    addresses, trip, sent = {"left": "127.0.0.2", "right": "127.0.0.3"}, tmp_path / "trip", {}
    devices = {
        name: {"driver": "oryx", "address": address, "rate_hz": 20, **SIZE}
        for name, address in addresses.items()
    }
    rig = write_rig(tmp_path, devices, roles={name: f"/{name}/image" for name in devices})
    rng, counts = np.random.default_rng(0), dict.fromkeys(devices, 0)
    with (
        GigeCamera(addresses["left"], FrameFormat(**SIZE, bit_depth=10)) as left,
        GigeCamera(addresses["right"], FrameFormat(**SIZE, bit_depth=10)) as right,
        Running(tmp_path / "record.log", "record", trip, "--config", rig),
        HandNode(tmp_path / "stereo.log", "probes.Stereo", encoding="mono16") as stereo,
        HandNode(tmp_path / "stalled.log", "probes.RightOnly") as stalled,
    ):

        def film_until(condition):
            def film():
                stamp_ns = time.time_ns()
                for name, camera in (("left", left), ("right", right)):
                    samples = rng.integers(0, 1024, (220, 328), np.uint16)
                    counts[name] += camera.send(samples, stamp_ns, 0.001, 0.0)
                    sent.setdefault(stamp_ns, []).append(digest(samples << 6))
                return condition()

            time.sleep(0.1)  # as between any two frames, or a pair could take its neighbour's
            wait_for(film)

        film_until(lambda: stereo.notes("digests") and stalled.notes("digest"))
        stalled.process.send_signal(signal.SIGSTOP)
        pairs = len(stereo.notes("digests"))
        film_until(lambda: len(stereo.notes("digests")) > pairs + 20)
        wait_for(lambda: all(stored(trip, n, f"/{n}/image") == counts[n] for n in devices))
        assert int(status(rig)["right"]["values"]["missed_by_borrowers"]) >= 18
    for (left_ns, right_ns), digests in stereo.notes("stamps_ns", "digests"):
        assert (right_ns, digests) == (left_ns, sent[left_ns])
    with verified(trip) as run:
        assert {name: run.streams[f"/{name}/image"].messages for name in devices} == counts
