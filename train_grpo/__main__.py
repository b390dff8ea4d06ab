"""`python -m train_grpo` and `accelerate launch -m train_grpo`."""

import typer

from sate_gym.core.errors import plain_errors
from train_grpo.command import train

# Tracebacks stay plain: pretty ones print local variables, and those may hold keys.
app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
app.command()(train)

if __name__ == "__main__":
    with plain_errors():
        app(prog_name="python -m train_grpo")
