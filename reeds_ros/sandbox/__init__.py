"""Runs a stranger's program in bubblewrap. docs/operating.md says what that promises."""
