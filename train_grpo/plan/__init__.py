"""What a training will need, worked out without its weights."""
