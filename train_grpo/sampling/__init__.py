"""Play episodes with the model under training."""
