"""Policies for `SVAG-Grounding-v0`."""
