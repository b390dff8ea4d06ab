"""Rollouts: run episodes with the model under training, here or with vLLM."""
