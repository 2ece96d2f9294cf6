"""The lens that a frame came through."""

from reeds_ros.algorithm import Frame
from reeds_ros.geometry import Camera


def camera_of(frame: Frame) -> Camera:
    info = frame.camera_info
    return Camera(
        frame.header.frame_id,
        info.width,
        info.height,
        k=tuple(info.k),
        d=tuple(info.d),
        distortion_model=info.distortion_model,
    )
