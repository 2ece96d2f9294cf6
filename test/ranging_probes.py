"""Algorithms that report the sweeps and turns that they are given."""

from geometry_msgs.msg import PoseStamped
from probes import Probe, digest, stamp_ns


class Sweeps(Probe):
    task = "odometry"
    role = "lidar"

    def on_frame(self, cloud):
        points = cloud.points
        self.note(
            stamp_ns=stamp_ns(cloud),
            clock_ns=self.now_ns(),
            names=points.dtype.names,
            points=len(points),
            intensity=float(points["intensity"].sum(dtype=float)),
            last_s=float(points["time"].max(initial=0)),
            digest=digest(points),
        )
        self.answers.publish(PoseStamped(header=cloud.header))


class Turns(Probe):
    role = "radar"

    def on_frame(self, turn):
        self.note(
            stamp_ns=stamp_ns(turn),
            clock_ns=self.now_ns(),
            frame_id=turn.header.frame_id,
            shape=turn.echoes.shape,
            is_lent=not (turn.echoes.flags.writeable or turn.echoes.flags.owndata),
            strength=int(turn.echoes.sum(dtype=int)),
            last=[float(each[-1]) for each in (turn.azimuth_rad, turn.time_s, turn.range_m)],
            doppler_mode=turn.doppler_mode,
        )
        self.answer(turn)


class TurnsAndImu(Turns):
    def set_up(self):
        self.create_loaned_subscription("imu", lambda _: self.note(clock_ns=self.now_ns()))
