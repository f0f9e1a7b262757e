"""Lets a watch see the operations that the tracer records, with their real arguments.

Patching `torch.nn.functional` instead would break TorchScript, which compiles it from its source.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Callable

from ..watch import Watch
from .tracer import Operation

if TYPE_CHECKING:
    from ..session import Probe

# Called before an operation. What it returns is called afterwards with the result, or with None if
# the operation raised.
Listener = Callable[[Operation], "Callable[[Any], object] | None"]


def listen(
    probe: Probe, watch: Watch, torch: Any, listener: Listener, in_steps: bool = False
) -> None:
    """Call `listener` for each operation that the tracer records, until `watch` stops.

    With `in_steps` it also gets those that the tracer leaves out of an optimiser's step. They have
    no input nodes, and what it returns for them is not called.
    """
    tracer = probe.tracers["torch"]
    before, after, failed = tracer.before, tracer.after, tracer.failed
    pending: dict[int, Callable[[Any], object]] = {}

    def guarded(function: Callable[[Any], Any], argument: Any) -> Any:
        try:
            with torch._C.DisableTorchFunction():
                return None if watch.off else function(argument)
        except Exception as error:  # it must not stop the tracer's own watch
            watch.fail(error)
            return None

    def on_before(func: Any, args: Any, kwargs: Any) -> Any:
        operation = before(func, args, kwargs)
        if operation is None and in_steps and tracer.stepping:
            guarded(listener, Operation(getattr(func, "__name__", ""), args, kwargs, [], [], False))
        finish = None if operation is None else guarded(listener, operation)
        if finish is not None:
            pending[id(operation)] = finish
        return operation

    def on_after(operation: Operation, result: Any) -> None:
        after(operation, result)
        if id(operation) in pending:
            guarded(pending.pop(id(operation)), operation.args[0] if result is None else result)

    def on_failed(operation: Operation, *args: Any) -> None:
        failed(operation, *args)
        if id(operation) in pending:
            guarded(pending.pop(id(operation)), None)

    watch.replace(tracer, "before", on_before)
    watch.replace(tracer, "after", on_after)
    watch.replace(tracer, "failed", on_failed)
