"""SVAG: find every object that does an action in a video, track each one, and say when."""
