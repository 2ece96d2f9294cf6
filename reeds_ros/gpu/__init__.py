"""Frames in a GPU's memory. Each library is imported only when it is asked for."""
