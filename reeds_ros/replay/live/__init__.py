"""Lends streams to programs that come and go, from a run that is played or from a driver."""
