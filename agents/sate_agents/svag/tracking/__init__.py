"""Candidate tracks for a video. Start at `candidates`.

They come from a `detector` and a `tracker`, or from the user's `track_files`, and are kept in the `cache`.
"""
