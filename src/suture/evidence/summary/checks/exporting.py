"""Whether an export gives the model's outputs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from suture.core.finding import Location
from suture.core.phrases import count
from suture.evidence.process import Process
from suture.evidence.summary.types import Check, line_of
from suture.probe.evidence.conversions import Conversion, FileNotCompared
from suture.probe.evidence.exports import SUTURE, TO_ONNX, Export, ExportComparison

_QUESTION = "whether the export matches the model"


def checks(process: Process) -> Iterator[Check]:
    hint = "" if process.rehearsed or process.all(ExportComparison) else "; try --rehearse"
    by_line: dict[Location | None, list[Export]] = defaultdict(list)
    for export in process.all(Export):
        if not export.failed:
            by_line[line_of(export.site)].append(export)
    for location, exports in by_line.items():
        numbers = {export.id for export in exports}
        compared = [each for each in process.all(ExportComparison) if each.export in numbers]
        wrong, inputs = sum(bool(each.problem) for each in compared), count(len(compared), "input")
        if wrong:
            yield Check(
                "exported", f"differs from the model on {wrong} of {inputs}", False, location
            )
        elif compared:
            yield Check("exported", f"matches the model on {inputs}", True, location)
        elif exports[-1].how != SUTURE:  # which verifies its own file
            yield _not_compared(process, exports[-1], hint, location)
        if compared:
            yield from _others(process, exports, {each.export for each in compared}, location)


def _others(
    process: Process, exports: list[Export], compared: set[int], location: Location | None
) -> Iterator[Check]:
    """One line may convert several files, as a helper does for each quantisation."""
    left = {each.export for each in process.all(Conversion)} - compared
    for export in exports:
        if export.id in left:
            check = _not_compared(process, export, "", location)
            if check.held is None:  # under the same topic, the file that matched would hide it
                text = check.text.replace("the export", "another file from this line", 1)
                check = Check("converted", text, None, location)
            yield check


def _not_compared(process: Process, export: Export, hint: str, location: Location | None) -> Check:
    for conversion in process.all(Conversion):
        if conversion.export != export.id:
            continue
        if conversion.untranslated and export.how == TO_ONNX:
            return Check("exported", "has an operation that ONNX lacks", False, location)
        if conversion.untranslated:
            hint = "; the file needs the Flex delegate"
        elif not conversion.has_runtime:
            hint = "; pip install onnxruntime" + hint.replace(";", ", and")
    for skipped in process.all(FileNotCompared):
        if skipped.export == export.id and skipped.is_refused:
            return Check("exported", "does not load in its runtime", False, location)
        if skipped.export == export.id:
            hint = f"; {skipped.reason}"
    return Check("exported", _QUESTION + hint, None, location)
