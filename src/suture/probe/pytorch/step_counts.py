"""Counts the steps of all optimisers, and lets a row of like steps pass at the least cost."""

from __future__ import annotations

from typing import Any, Callable

from ..totals import Steps


class StepCounts:
    """`listeners` are called with the optimiser after its first steps and a sample of the rest.

    Each guards its own code.
    """

    # Between two steps the caches are cold, so each object that the hook reads costs time.
    __slots__ = (
        "_credit",
        "_defaults",
        "_granted",
        "_left",
        "_rate",
        "_steps",
        "_total",
        "is_wanted",
        "listeners",
    )

    def __init__(self) -> None:
        self.listeners: list[Callable[[Any], None]] = []
        self.is_wanted = False
        self._steps = self._granted = self._left = 0

    @property
    def steps(self) -> int:
        return self._steps + self._granted - self._left

    def want_next(self) -> None:
        """Have the listeners told of the next step."""
        self.is_wanted = True
        self.settle()

    def tell_listeners(self, optimiser: Any) -> None:
        self.is_wanted = False
        for listener in self.listeners:
            listener(optimiser)

    def let_pass(
        self,
        count: int,
        optimiser: Any,
        rate: Any,
        total: Steps,
        credit: Callable[[int], None],
    ) -> None:
        """Only count the next steps of an optimiser at this rate. `credit` later gets how many."""
        # Its dict of settings tells an optimiser from others, and does not keep its weights alive.
        # To call a weak reference would double the cost of the hook.
        self._defaults = getattr(optimiser, "defaults", None)
        self._rate, self._total, self._credit = rate, total, credit
        self._granted = self._left = count

    def settle(self) -> None:
        """Let no more steps pass."""
        passed, self._granted, self._left = self._granted - self._left, 0, 0
        if passed:
            self._steps += passed
            self._credit(passed)

    def hook(self, is_off: Callable[[], bool], stepped: Callable[[Any], None]) -> Any:
        """The hook after a step. It takes no guard, and so holds nothing that can fail."""

        def after_step(optimiser: Any, args: Any, kwargs: Any) -> None:
            if self._left:
                try:
                    if (
                        optimiser.defaults is self._defaults
                        and optimiser.param_groups[0]["lr"] is self._rate
                    ):
                        self._left -= 1
                        self._total.repeats += 1
                        return
                except (AttributeError, LookupError, TypeError):
                    pass
            self.settle()
            if not is_off():
                self._steps += 1
                stepped(optimiser)

        return after_step
