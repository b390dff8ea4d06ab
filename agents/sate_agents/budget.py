"""Stop spending at a limit, however many requests are in flight."""

import math
import threading


class Budget:
    """Lets a turn start only if it, and those in flight, would fit at the price of the dearest turn so far.

    The first turn goes alone, since nothing is known of prices until it returns.
    """

    def __init__(self, allowance: float = math.inf, dearest: float = 0.0) -> None:
        self.allowance = allowance
        self.spent = 0.0
        self._dearest = dearest
        self._in_flight = 0
        self._changed = threading.Condition()

    def admit(self, stop: threading.Event) -> bool:
        """Wait for room for one more turn. False if there will be none; otherwise `settle` must follow."""
        with self._changed:
            while not stop.is_set():
                priced = self._dearest > 0 or self._in_flight == 0 or self.allowance == math.inf
                left = self.allowance - self.spent
                if priced and left > 0 and (self._in_flight + 1) * self._dearest <= left:
                    self._in_flight += 1
                    return True
                if self._in_flight == 0:
                    break
                self._changed.wait(0.2)
            return False

    def settle(self, cost: float) -> None:
        with self._changed:
            self._in_flight -= 1
            self.spent += cost
            self._dearest = max(self._dearest, cost)
            self._changed.notify_all()
