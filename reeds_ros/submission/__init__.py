"""A stranger's algorithm: its manifest, and how it is fetched, built, kept and started."""
