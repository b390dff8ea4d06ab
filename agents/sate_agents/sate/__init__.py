"""Policies for the two SATE environments."""
