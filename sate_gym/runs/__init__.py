"""A run on disk: its settings, its log, and the results made from them."""
