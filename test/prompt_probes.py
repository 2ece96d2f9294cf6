"""Algorithms that report the prompts that they are given, and some with dense outputs."""

from pathlib import Path

import numpy as np
import psutil
from probes import Probe, detection, digest, stamp_ns
from std_msgs.msg import Header
from vision_msgs.msg import Detection2DArray

from reeds_ros.algorithm.messages import image_message, path_message


class Asked(Probe):
    task = "grounding"
    role = "prompt"
    declared = {"parameters_m": 2, "precision": "int8"}  # noqa: RUF012

    def set_up(self):
        self.header = Header()

    def on_frame(self, prompt):
        self.previous = prompt  # so one slot is often on loan twice
        self.note(
            id=prompt.id,
            text=prompt.text,
            pixels=prompt.pixels_px.tolist(),
            stamp=stamp_ns(prompt),
            now=self.now_ns(),
            frames=[[stamp_ns(each), digest(each.pixels)] for each in prompt.frames],
        )
        found = Detection2DArray(header=self.header, detections=[detection(60, 50, 30, 20)])
        self.answers.publish(found, prompt=prompt)
        assert stamp_ns(found) == 0


class Unasked(Asked):
    task = "vqa"


class Unprompted(Probe):
    task = "scene_flow"


class Wiper(Probe):
    task = "restoration"

    def set_up(self):
        self.get_logger().info("ready")


class Boastful(Asked):
    declared = {"flops_g": "many"}  # noqa: RUF012


class Forecaster(Probe):
    task = "forecasting"
    role = "prompt"

    def set_up(self):
        self.ticks = 0
        self.create_timer(0.5, lambda: setattr(self, "ticks", self.ticks + 1))

    def on_frame(self, prompt):
        self.note(id=prompt.id, frames=len(prompt.frames), ticks=self.ticks, **self.more())
        still_m = np.repeat(prompt.past_m[-1:], len(prompt.ahead_s), axis=0)
        self.answers.publish(path_message(prompt.header, prompt.ahead_s, still_m))

    def more(self):
        return {}


class Peeker(Forecaster):
    """Looks at every slot of its pool, lent or not."""

    def set_up(self):
        super().set_up()
        self.create_loaned_subscription("camera", self.on_picture)

    def on_picture(self, frame):
        self.pool, self.size = frame.pixels.base, frame.pixels.size

    def more(self):
        slot_bytes = -(-self.size // 4096) * 4096
        starts = range(0, len(self.pool), slot_bytes)
        return {"pool": [digest(self.pool[each : each + self.size]) for each in starts]}


class Radar(Probe):
    role = "radar"


class Backward(Probe):
    task = "stereo_disparity"
    role = ("right", "left")

    def on_frame(self, right, left):
        self.answers.publish(image_message(left.header, np.ones(left.pixels.shape, np.float32)))


class Flood(Backward):
    """Publishes 8 MB in each of 40 timer steps, all before its second frame."""

    def set_up(self):
        self.timer = self.create_timer(0.001, self.on_timer)
        self.image = image_message(Header(), np.ones((120, 160), np.float32))
        self.image.step *= 105
        self.image.data *= 105
        (self.replay,) = (  # `process_iter` passes over a sibling that has just ended
            each
            for each in psutil.process_iter(["ppid", "cmdline"])
            if each.info["ppid"] == psutil.Process().ppid()
            and "reeds_ros.nodes.replay" in (each.info["cmdline"] or ())
        )

    def on_frame(self, right, left):
        pass

    def on_timer(self):
        status = Path(f"/proc/{self.replay.pid}/status").read_text()
        self.note(peak_mb=int(status.split("VmHWM:")[1].split()[0]) / 1e3)
        self.answers.publish(self.image)
        self.seen += 1
        if self.seen == 40:
            self.timer.cancel()
