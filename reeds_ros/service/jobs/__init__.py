"""The work that is missing: how it is found, grouped, done and recorded."""
