"""Where `sate-gym` and `python -m sate_gym` start. The commands are in `sate_cli`, above all three packages."""

from sate_cli import app, main

__all__ = ["app", "main"]
