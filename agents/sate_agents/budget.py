"""Stop spending at a limit, however many requests are in flight."""

import math
import threading


class Budget:
    """Admits episodes and turns while they would fit, with those under way, at the price of the dearest so far.

    Holding new episodes back spends the last of the money on finishing some, rather than on starting many. The first
    episode goes alone, since nothing is known of prices until it ends.
    """

    def __init__(self, allowance: float = math.inf, dearest_turn: float = 0.0) -> None:
        self.allowance = allowance
        self.spent = 0.0
        self._dearest_turn = dearest_turn
        self._dearest_episode = math.inf
        self._turns = self._episodes = 0
        self._changed = threading.Condition()

    def begin_episode(self, stop: threading.Event) -> None:
        """Wait for room for one more episode, or until no other is under way. `end_episode` must follow."""
        with self._changed:
            while self._episodes and not stop.is_set() and not self._fits(self._episodes + 1, self._dearest_episode):
                self._changed.wait(0.2)
            self._episodes += 1

    def end_episode(self, cost: float | None) -> None:
        """`cost` is that of the whole episode, or None if it did not finish."""
        with self._changed:
            self._episodes -= 1
            if cost is not None:
                self._dearest_episode = cost if self._dearest_episode == math.inf else max(self._dearest_episode, cost)
            self._changed.notify_all()

    def admit(self, stop: threading.Event) -> bool:
        """Wait for room for one more turn. False if there will be none; otherwise `settle` must follow."""
        with self._changed:
            while not stop.is_set():
                if self._fits(self._turns + 1, self._dearest_turn):
                    self._turns += 1
                    return True
                if self._turns == 0:
                    break
                self._changed.wait(0.2)
            return False

    def settle(self, cost: float) -> None:
        with self._changed:
            self._turns -= 1
            self.spent += cost
            self._dearest_turn = max(self._dearest_turn, cost)
            self._changed.notify_all()

    def _fits(self, count: int, price: float) -> bool:
        return self.spent < self.allowance and count * price <= self.allowance - self.spent
