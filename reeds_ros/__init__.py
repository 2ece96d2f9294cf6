"""Records a boat's sensors and benchmarks perception algorithms on the recordings."""

__version__ = "0.1.0"
