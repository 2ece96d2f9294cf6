"""What a callback is given for a camera, a lidar or a radar."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from builtin_interfaces.msg import Time
from numpy.typing import NDArray
from sensor_msgs.msg import CameraInfo
from std_msgs.msg import Header

from reeds_ros.geometry import Camera

if TYPE_CHECKING:
    from reeds_ros.msg import RadarScan


class Frame:
    """One camera frame, lent for as long as `pixels` or any view of it is referenced.

    Attributes:
        pixels: Read-only, (height, width) or (height, width, 3), uint8 or uint16. 16-bit pixels
            fill the range: 10-bit samples are shifted left by six. On the device "cuda" they are
            DevicePixels, and on "vulkan" VulkanPixels.
        encoding: As in sensor_msgs/Image.
        bit_depth: How many of the top bits came from the sensor.
        exposure_s, gain_db: NaN where the run does not say.
    """

    def __init__(
        self,
        pixels: Any,  # noqa: ANN401
        encoding: str,
        bit_depth: int,
        exposure_s: float,
        gain_db: float,
        stamp_ns: int,
        camera: Camera,
        vignette: Callable[[], NDArray[np.float32] | None],
    ) -> None:
        self.pixels = pixels
        self.encoding = encoding
        self.bit_depth = bit_depth
        self.exposure_s = exposure_s
        self.gain_db = gain_db
        self._stamp_ns = stamp_ns
        self._camera = camera
        self._vignette = vignette

    @property
    def vignette(self) -> NDArray[np.float32] | None:
        """Read-only, (height, width): the share of the light that reaches each pixel.

        Divide linear pixels by it. None if the run has no photometric calibration.
        """
        return self._vignette()

    # ROS messages cost more to build than the rest of a delivery, so they wait to be asked for.
    @cached_property
    def header(self) -> Header:
        """The middle of the exposure, and the camera's optical frame."""
        seconds, nanoseconds = divmod(self._stamp_ns, 10**9)
        return Header(stamp=Time(sec=seconds, nanosec=nanoseconds), frame_id=self._camera.frame_id)

    @cached_property
    def camera_info(self) -> CameraInfo:
        """The virtual camera of this preset. `k[0]` is zero if the run has no calibration."""
        camera = self._camera
        return CameraInfo(
            header=self.header,
            width=camera.width,
            height=camera.height,
            distortion_model=camera.distortion_model,
            **{name: [float(x) for x in getattr(camera, name)] for name in "dkrp"},
        )


class Cloud:
    """One lidar sweep, lent for as long as `points` or any view of it is referenced.

    Attributes:
        points: A read-only structured array with the cloud's own fields, such as `points["x"]`.
            An organised cloud is (height, width); any other has one axis.
        header: The start of the sweep, and the lidar's frame.
    """

    def __init__(self, points: NDArray[np.void], header: Header) -> None:
        self.points = points
        self.header = header


class Turn:
    """One turn of a radar, lent for as long as `echoes` or any view of it is referenced.

    Attributes:
        echoes: Read-only uint8, (spokes, samples_per_spoke): a row for each spoke that was
            received, in order of time, with strengths from 0 to 15, nearest first.
        azimuth_rad, time_s, range_m: For each spoke, as float32: its direction anticlockwise from
            x, its time after the stamp, and its length.
        doppler_mode: One of RadarScan's DOPPLER_*, which says what echoes of 14 and 15 mean.
        header: When the first spoke was taken, and the radar's frame.
    """

    def __init__(self, echoes: NDArray[np.uint8], scan: "RadarScan") -> None:
        self.echoes = echoes
        self.azimuth_rad = np.asarray(scan.azimuth_rad, np.float32)
        self.time_s = np.asarray(scan.time_s, np.float32)
        self.range_m = np.asarray(scan.range_m, np.float32)
        self.samples_per_spoke: int = scan.samples_per_spoke
        self.doppler_mode: int = scan.doppler_mode
        self.header: Header = scan.header
