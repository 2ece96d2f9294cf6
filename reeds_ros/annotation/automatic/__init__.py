"""Boxes that a program makes from AIS and lidar. A place seen from above is `x + 1j * y`."""
