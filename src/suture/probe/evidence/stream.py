"""Records as JSON lines, one file per process. Any prefix of a file is a valid file.

Beside each is a status file of spaces, allocated before the first record. If records cannot be
written, the reason is written over those spaces, which takes no free space.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import json
import os
import threading
import typing
from typing import Any, Callable, Iterable, TypeVar

from ..packages import modules_of

T = TypeVar("T")

_KINDS: dict[str, Any] = {}
_STATUS_BYTES = 256
_FLAGS = os.O_WRONLY | os.O_CREAT | getattr(os, "O_BINARY", 0)


def record(cls: type[T]) -> type[T]:
    """Register a dataclass as a kind of evidence."""
    _KINDS[cls.__name__] = cls
    return cls


@dataclasses.dataclass(frozen=True)
class Site:
    """A place in the user's code, and the place in the user's code that called it.

    Columns are UTF-8 offsets, known from Python 3.11 on and only outside traced graphs.
    """

    file: str
    line: int
    function: str = ""
    column: int = -1
    end_line: int = -1
    end_column: int = -1
    caller: Site | None = None


class Writer:
    """Appends records to a file. Each site is written once then referred to by its number.

    Once a write has failed, as on a full disk, it writes no more records and does not raise.
    """

    def __init__(self, path: str) -> None:
        self.path, self._status_path = path, _status_path(path)
        self._started = self._failure_noted = False
        self._failure = ""
        self._sites: dict[Site, int] = {}
        self._by_id: dict[int, tuple[Site, int]] = {}  # to hash a site visits all its callers
        self._lines: list[str] = []
        self._lock = threading.RLock()
        self._encode = json.JSONEncoder(default=self._plain, separators=(",", ":")).encode
        # Bound now, so that a script which mocks `os` cannot break the stream.
        self._open, self._write, self._close = os.open, os.write, os.close

    def __call__(self, records: Iterable[object]) -> None:
        with self._lock:
            if not self._failure:
                try:
                    self._append(self._serialise(records))
                except OSError as error:
                    self._failure = error.strerror or type(error).__name__
            if self._failure and not self._failure_noted:
                with contextlib.suppress(OSError):  # with no descriptor free, try again next time
                    self._write_status(self._failure)
                    self._failure_noted = True

    def _serialise(self, records: Iterable[object]) -> bytes:
        for item in records:
            line = self._encode({"@": type(item).__name__, **vars(item)})
            self._lines.append(line)
        lines, self._lines = self._lines, []
        return "".join(line + "\n" for line in lines).encode()

    def _append(self, data: bytes) -> None:
        if not data:
            return
        if not self._started:
            self._started = True
            try:
                self._write_status("")
            finally:  # a reader finds the status by this file, which needs no space while empty
                self._write_file(self.path, os.O_APPEND, b"")
        self._write_file(self.path, os.O_APPEND, data)

    def _write_status(self, text: str) -> None:
        self._write_file(self._status_path, 0, text.encode()[:_STATUS_BYTES].ljust(_STATUS_BYTES))

    def _write_file(self, path: str, flags: int, data: bytes) -> None:
        # No descriptor is held between writes: scripts close, fork and count theirs.
        descriptor = self._open(path, _FLAGS | flags, 0o600)
        try:
            while data:
                data = data[self._write(descriptor, data) :]
        finally:
            self._close(descriptor)

    def _plain(self, value: Any) -> Any:
        if not isinstance(value, Site):
            return vars(value)
        if id(value) not in self._by_id:
            if value not in self._sites:
                line = self._encode({"@": "Site", **vars(value)})
                self._lines.append(line)
                self._sites[value] = len(self._sites)
            self._by_id[id(value)] = (value, self._sites[value])
        return self._by_id[id(value)][1]


class Reader:
    """Follows one evidence file. Needs Python 3.10, as it evaluates the records' annotations."""

    def __init__(self, path: str | os.PathLike[str], locate: Callable[[str], str] = str) -> None:
        """`locate` maps a path that the process saw to the user's own path."""
        self.path, self._locate = path, locate
        self.records: list[Any] = []
        self._sites: list[Site] = []
        self._offset = 0
        self.cut_short = ""  # why the process could write no more, if so

    def update(self) -> bool:
        """Read the lines that were completed since the last call. True if there were any."""
        self.cut_short = _read_status(self.path)
        with open(self.path, "rb") as stream:
            stream.seek(self._offset)
            data = stream.read()
        data = data[: data.rfind(b"\n") + 1]
        self._offset += len(data)
        for line in data.splitlines():
            fields = json.loads(line)
            kind = fields.pop("@")
            if kind == "Ended":
                fields["files"] = list(map(self._locate, fields["files"]))
            if (
                kind in ("Saved", "Opened", "Restored", "Dumped", "ArraysWritten")
                and fields["path"]
            ):
                fields["path"] = self._locate(fields["path"])
            if kind == "Site":
                fields["file"] = self._locate(fields["file"])
                self._sites.append(_build(Site, fields, self._sites))
            else:
                self.records.append(_build(_kind(kind), fields, self._sites))
        return bool(data)


def _status_path(path: str | os.PathLike[str]) -> str:
    return os.path.splitext(path)[0] + ".status"


def _read_status(path: str | os.PathLike[str]) -> str:
    """Return why a file of records is cut short, or "" if it is not."""
    try:
        with open(_status_path(path), "rb") as stream:
            status = stream.read()
    except FileNotFoundError:
        return ""
    if len(status) < _STATUS_BYTES:
        return "there was no space left when the process started"
    return status.decode(errors="replace").strip()


def _kind(name: str) -> Any:
    if name not in _KINDS:
        modules_of(__name__.rpartition(".")[0])
    return _KINDS[name]


def _build(cls: Any, fields: dict[str, Any], sites: list[Site]) -> Any:
    for name, convert in _converters(cls):
        if fields.get(name) is not None:
            fields[name] = convert(fields[name], sites)
    return cls(**fields)


@functools.lru_cache(maxsize=None)
def _converters(cls: Any) -> list[tuple[str, Callable[[Any, list[Site]], Any]]]:
    found = [(name, _converter(hint)) for name, hint in typing.get_type_hints(cls).items()]
    return [(name, convert) for name, convert in found if convert is not None]


def _converter(hint: Any) -> Callable[[Any, list[Site]], Any] | None:
    """Return what turns JSON into a value of this type, or None where JSON already is one."""
    if hint is Site:
        return lambda value, sites: sites[value]
    if dataclasses.is_dataclass(hint):
        return lambda value, sites: _build(hint, value, sites)
    inner = next(filter(None, map(_converter, typing.get_args(hint))), None)
    if inner is not None and typing.get_origin(hint) is list:
        return lambda value, sites: [inner(item, sites) for item in value]
    return inner
