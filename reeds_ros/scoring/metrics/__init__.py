"""The arithmetic of the metrics, on arrays. Scorers share it."""
