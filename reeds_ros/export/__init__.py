"""Writes part of a run in the formats that other tools read."""
