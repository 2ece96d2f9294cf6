"""A seeded voyage with exact truth."""

from reeds_ros.simulation.voyage import DEMO_SECONDS, SENSORS, simulate

__all__ = ["DEMO_SECONDS", "SENSORS", "simulate"]
