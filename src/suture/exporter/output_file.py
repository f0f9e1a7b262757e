"""Writes models to a scratch folder, and moves the verified one into place."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import onnx
import onnx_ir as ir

from suture.exporter.errors import ExportError

INLINE_LIMIT = 2**31 - 2**26
"""A protobuf file holds at most 2 GB. 64 MB of that is reserved for the graph."""
_NEVER_OVERWRITTEN = (".py", ".ipynb", ".pt", ".pth", ".ckpt", ".safetensors")


@dataclass(frozen=True)
class Destination:
    """The user's path or open file, and the scratch folder that holds the unverified draft."""

    path: Path | None
    stream: IO[bytes] | None
    scratch: Path

    @property
    def draft(self) -> Path:
        return self.scratch / "draft" / (self.path.name if self.path else "model.onnx")

    def commit(self) -> Path | None:
        """Move the draft into place. Return the path of the external weights, if there are any."""
        data = _data_file(self.draft)
        if self.stream is not None:
            if data.exists():
                raise ExportError("a model of over 2 GB needs a path, not an open file")
            self.stream.write(self.draft.read_bytes())
            return None
        assert self.path is not None
        target = self.path.resolve()
        if target.exists():
            shutil.copymode(target, self.draft)
        placed = data.replace(target.with_name(data.name)) if data.exists() else None
        self.draft.replace(target)
        return placed


@contextmanager
def open_destination(where: Any) -> Iterator[Destination]:
    """Create the scratch folder next to the path, so that the last step is an atomic rename."""
    if not hasattr(where, "write") and not isinstance(where, str | os.PathLike):
        raise ExportError(f"the third argument must be the file's path, not {type(where).__name__}")
    path = None if hasattr(where, "write") else Path(where)
    try:
        if path is not None:
            _check_writable(path)
        folder = path.resolve().parent if path else None
        with tempfile.TemporaryDirectory(prefix=".suture-", dir=folder) as scratch:
            yield Destination(path, None if path else where, Path(scratch))
    except OSError as error:
        raise ExportError(
            f"cannot write {path or 'the file'}: {error.strerror or error}"
        ) from error


def _check_writable(path: Path) -> None:
    if path.exists() and not path.is_file():
        kind = "a folder" if path.is_dir() else "not a regular file"
        raise ExportError(f"cannot write {path}: it is {kind}")
    if not path.resolve().parent.is_dir():
        raise ExportError(f"cannot write {path}: its folder does not exist")
    if path.exists() and path.suffix.lower() in _NEVER_OVERWRITTEN:
        reason = f"{path} holds source code or a checkpoint, and would be overwritten"
        raise ExportError(reason, advice=f"write to {path.with_suffix('.onnx')}")


def _data_file(file: Path) -> Path:
    return file.with_name(file.name + ".data")


def add_metadata(file: Path, entries: dict[str, str]) -> None:
    """Add to a saved model without rewriting its weights: protobuf merges what is appended."""
    addition = onnx.ModelProto()
    onnx.helper.set_model_props(addition, entries)
    with file.open("ab") as stream:
        stream.write(addition.SerializeToString())


def save(model: ir.Model, file: Path) -> None:
    """Write `model`, with its weights in a second file if they are too large for protobuf."""
    file.parent.mkdir(exist_ok=True)
    size = sum(value.const_value.nbytes for value in model.graph.initializers.values())
    external = _data_file(file).name if size > INLINE_LIMIT else None
    ir.save(model, file, format="protobuf", external_data=external)
