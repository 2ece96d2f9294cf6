"""Finds the mounts and the time offsets of cameras, lidars and radars from a surveyed board."""
