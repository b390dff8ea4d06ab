"""SATE: questions about a scene that is seen from a ring of cameras."""
