"""Accuracy and robustness, told apart by time and condition, and the ranks on all three axes.

A run is cut into *stretches* of time. The frames of one instance that share a stretch and the
data's labels are a *piece*. Every figure here is the main metric of some pieces, pooled.
"""
