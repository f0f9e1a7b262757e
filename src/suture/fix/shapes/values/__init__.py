"""The shapes of repairs that change the values, the size or the type of a tensor."""

from __future__ import annotations

from suture.fix.shapes.program import Shape

SHAPES: dict[str, Shape] = {}
