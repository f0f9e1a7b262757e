"""The shapes of repairs that change what is saved, loaded or exported."""

from __future__ import annotations

from suture.fix.shapes.files import input_names, resuming
from suture.fix.shapes.program import Shape

SHAPES: dict[str, Shape] = {
    "input-names-order": input_names.doubts,
    "resume-differs": resuming.doubts,
}
