"""Training on SATE: its rules, the single-turn reward of its paper, and its demonstrations."""
