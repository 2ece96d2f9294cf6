"""Harbour traffic for the annotator: ships of all sizes, a lidar, and AIS with its faults."""
