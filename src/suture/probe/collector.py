"""Keeps the probe's set-up from bringing on a full garbage collection in the script."""

from __future__ import annotations

import contextlib
import gc
from typing import Iterator


@contextlib.contextmanager
def long_lived() -> Iterator[None]:
    """Put the objects that are made inside straight into the collector's oldest generation.

    Python makes a full collection once the survivors of young ones have grown by a quarter. With
    a framework loaded that takes a third of a second, and in a forked worker it copies the heap.
    """
    if not gc.isenabled() or gc.get_freeze_count():
        # The script manages the collector itself. Python 3.12 also starts with frozen objects.
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.unfreeze()
        gc.enable()
