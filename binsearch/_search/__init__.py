"""Keys, the proof of their order, and the searches that answer questions."""
