"""Sealed shared memory, and the socket protocol that lends it."""
