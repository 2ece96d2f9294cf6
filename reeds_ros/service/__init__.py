"""The benchmark service: its database, its jobs and its pages."""
