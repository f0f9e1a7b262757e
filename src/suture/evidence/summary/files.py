"""What a run saved, loaded and exported, by the lines of the user's code."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Sequence

from suture.core.finding import Location
from suture.evidence.process import Process
from suture.evidence.summary.fallbacks import is_recovered
from suture.evidence.summary.types import Export, Load, Save, line_of
from suture.evidence.weight_arrays import weight_arrays
from suture.probe.evidence import exports, saving
from suture.probe.evidence.saving import Dumped, Opened, Restored, Saved, contents

DUMPED = "dumped"  # the format of a file that suture does not look into
_FORMATS = {
    exports.TRACE: "TorchScript",
    exports.SCRIPT: "TorchScript",
    exports.PROGRAM: "torch.export",
    exports.ONNX: "ONNX",
    exports.SUTURE: "ONNX",
    exports.SAVED_MODEL: "SavedModel",
    exports.TO_ONNX: "ONNX",
    exports.TO_LITERT: "LiteRT",
}


def saved(processes: Sequence[Process]) -> tuple[Save, ...]:
    exporting = {line_of(each.site) for p in processes for each in p.all(exports.Export)}
    found: dict[object, Save] = {}
    for process in processes:
        for series in series_of_saves(process):
            last = series[-1]
            if last.error:  # one that was made up for must not hide the others
                last = next((x for x in reversed(series) if not is_recovered(process, x)), last)
            models = tuple(model.kind for model in last.models)
            location, failed = line_of(last.site), bool(last.error)
            recovered = failed and is_recovered(process, last)
            found[location, contents(last)] = Save(
                location, last.path, last.format, models, last.with_optimiser, failed, recovered
            )
    saves = list(found.values())
    for process in processes:
        for dump in process.all(Dumped):
            location = line_of(dump.site)
            is_listed = location in exporting or any(each.location == location for each in saves)
            if dump.model and not is_listed:
                recovered = dump.failed and is_recovered(process, dump)
                saves.append(
                    Save(location, dump.path, DUMPED, (dump.model,), False, dump.failed, recovered)
                )
        for arrays in weight_arrays(process):
            location = line_of(arrays.site)
            if not (arrays.failed or any(each.location == location for each in saves)):
                saves.append(Save(location, arrays.path, DUMPED, (), False, False, False))
    return tuple(saves)


def series_of_saves(process: Process) -> list[list[Saved]]:
    """The saves of each line, grouped by what they hold. A line may write several kinds of file."""
    exporting = {
        line_of(each.site) for p in (process, *process.peers) for each in p.all(exports.Export)
    }
    by_line: dict[Location | None, list[Saved]] = defaultdict(list)
    for record in process.all(Saved):
        location = line_of(record.site)
        is_export = location in exporting and not record.models
        is_export |= location in exporting and record.format == saving.SAVED_MODEL
        if not (is_export or is_internal(record)):
            by_line[location].append(record)
    return [series for records in by_line.values() for series in _series(records)]


def is_internal(record: Saved) -> bool:
    """Pickling a tensor makes torch save its storage into a buffer."""
    return not (record.direct or record.path or record.models or record.error)


def _series(records: list[Saved]) -> list[list[Saved]]:
    final = {each.path: contents(each) for each in records if each.path and not each.error}
    found: dict[object, list[Saved]] = defaultdict(list)
    for record in records:
        # A file that was overwritten no longer has these contents.
        if record.error or final.get(record.path, contents(record)) == contents(record):
            found[contents(record)].append(record)
    series = list(found.values())
    # A library also keeps its settings and random state, in files of their own.
    return [each for each in series if _is_of_interest(each[-1])] or series[-1:]


def _is_of_interest(record: Saved) -> bool:
    return bool(record.direct or record.models or record.with_optimiser or record.error)


def loaded(processes: Sequence[Process]) -> tuple[Load, ...]:
    found: dict[tuple[Location | None, str], Load] = {}
    for process in processes:
        # TFLiteConverter saves the model in a temporary folder, and loads it from there.
        exported = process.all(exports.Export)
        converting = {line_of(each.site) for each in exported if each.how == exports.TO_LITERT}
        for restored in process.all(Restored):
            if line_of(restored.site) in converting:
                continue
            model = restored.model.kind if restored.model else ""
            missing, failed = len(restored.missing), bool(restored.error)
            load = Load(line_of(restored.site), restored.path, model, missing, failed)
            found[load.location, model] = load
        paths = {restored.path for restored in process.all(Restored)}
        lines = {line_of(restored.site) for restored in process.all(Restored)}
        for opened in process.all(Opened):
            location, model = line_of(opened.site), opened.model.kind if opened.model else ""
            is_listed = opened.path in paths or location in lines
            if opened.error or model or (opened.path and not is_listed):
                found[location, model] = Load(location, opened.path, model, 0, bool(opened.error))
    return tuple(found.values())


def exported(processes: Sequence[Process]) -> tuple[Export, ...]:
    found: dict[tuple[Location | None, bool], Export] = {}
    for process in processes:
        for record in process.all(exports.Export):
            location, path = line_of(record.site), record.file and os.path.normpath(record.file)
            form = _FORMATS.get(record.how, record.how)
            if record.how == exports.SUTURE and path.endswith(".tflite"):
                form = _FORMATS[exports.TO_LITERT]
            recovered = record.failed and is_recovered(process, record)
            if not (recovered and (location, True) in found):
                found[location, record.failed] = Export(
                    location, path, form, record.kind, record.failed, recovered
                )
    return tuple(found.values())
