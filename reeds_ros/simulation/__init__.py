"""A seeded voyage with exact truth."""

from reeds_ros.simulation.sensor_names import SENSORS
from reeds_ros.simulation.voyage import DEMO_SECONDS, simulate

__all__ = ["DEMO_SECONDS", "SENSORS", "simulate"]
