"""A pass whose messages come from a player, which waits for nobody."""
