"""Boxes in a picture."""

import math


def upright(
    centre_x: float, centre_y: float, theta_rad: float, size_x: float, size_y: float
) -> tuple[float, float, float, float]:
    """x, y, width and height of the upright box round a turned one."""
    cos, sin = abs(math.cos(theta_rad)), abs(math.sin(theta_rad))
    width, height = size_x * cos + size_y * sin, size_x * sin + size_y * cos
    return centre_x - width / 2, centre_y - height / 2, width, height
