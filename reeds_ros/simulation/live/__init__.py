"""Simulated devices that speak their wire formats."""
