"""The steps of `reeds calibrate`."""
