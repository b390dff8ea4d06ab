"""`python -m train_grpo.check`."""

import typer

from sate_gym.core.errors import plain_errors
from train_grpo.check.command import check

if __name__ == "__main__":
    with plain_errors():
        typer.run(check)
