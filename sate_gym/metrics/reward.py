"""The step penalty that every environment's reward shares."""

import math

STEP_PENALTY = 0.1


def penalised(score: float, steps: int, step_penalty: float = STEP_PENALTY) -> float:
    """`score × exp(−step_penalty × steps)`, where an immediate answer takes one step.

    >>> round(penalised(1.0, 1), 4)
    0.9048
    """
    return float(score) * math.exp(-step_penalty * steps)
