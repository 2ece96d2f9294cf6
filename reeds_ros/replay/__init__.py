"""Reads a run once, and lends it in lock-step to every instance."""
