"""The boat's devices as their cables show them. They share no code with the decoders."""
