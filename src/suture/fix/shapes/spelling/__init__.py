"""The shapes of repairs that write the same computation in another way."""

from __future__ import annotations

from suture.fix.shapes.program import Shape

SHAPES: dict[str, Shape] = {}
