"""Depth, disparity, flow and a surface, derived from a run's lidars and its true poses."""
