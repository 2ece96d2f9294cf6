"""Runs algorithms over runs and scores them."""

from reeds_ros.evaluation.api import evaluate

__all__ = ["evaluate"]
