"""Algorithms that a YAML file describes: unmodified nodes, and borrowers in other languages."""
