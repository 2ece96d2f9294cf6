"""Turns public data sets into runs."""
