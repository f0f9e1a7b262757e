"""Shared by the watches of saving and loading: a time budget, limits on records, and model ids."""

from __future__ import annotations

import collections
import contextlib
import itertools
import os
import sys
import time
from types import FunctionType
from typing import TYPE_CHECKING, Any, Callable, Iterator

from .evidence.saving import ArraysWritten, Dumped, Opened, Restored, Saved, StoredModel, contents
from .evidence.stream import Site
from .identity import IdentityTable
from .watch import Observation

if TYPE_CHECKING:
    from .session import Probe

_FREE_CHECKS = 2  # saves or loads at each site that are examined, whatever they cost
_MAX_RECORDS = 64  # for each site
# The time budget is this, plus a share of the time that the script has run.
_ALLOWANCE_SECONDS = 0.1
_SHARE_OF_RUN = 0.005
_MAX_ERROR = 1000
_clock = time.perf_counter


def save_log_of(probe: Probe) -> SaveLog:
    return probe.shared(SaveLog)


class SaveLog:
    """Some scripts save or copy weights at every step, so later saves are examined as time allows.

    Each function in `listeners` is called after every successful save, with its record and its
    models. Those in `load_listeners` get the record of each load.
    """

    def __init__(self, probe: Probe) -> None:
        self.listeners: list[Callable[[Saved, list[Any]], None]] = []
        self.load_listeners: list[Callable[[Opened | Restored], None]] = []
        self.saves_begun = 0  # whether or not there was time to examine them
        self._probe = probe
        self._ids: IdentityTable[int] = IdentityTable()
        self._next_ids = itertools.count(1)
        self._examined: collections.Counter[Any] = collections.Counter()
        self._written: collections.Counter[Any] = collections.Counter()
        self._latest_saves: dict[Any, Saved] = {}  # by site and contents
        self._began, self._spent = _clock(), 0.0
        watch = probe.watch("saves")
        probe.before_report.append(lambda: watch.run(self._write_latest_saves))
        probe.imports.when_imported(
            "pickle", lambda module: watch.around(module, "dump", self.dumping)
        )

        def watch_numpy(numpy: Any) -> None:
            watch.around(numpy, "savez", self._writing_arrays)
            watch.around(numpy, "savez_compressed", self._writing_arrays)

        probe.imports.when_imported("numpy", watch_numpy)

    def within_budget(self, *key_parts: object) -> bool:
        """Count one more event at a site, and return whether there is time to examine it."""
        self._examined[key_parts] += 1
        self.saves_begun += key_parts[0] == "save"
        allowed = _ALLOWANCE_SECONDS + _SHARE_OF_RUN * (_clock() - self._began)
        if self._examined[key_parts] <= _FREE_CHECKS or self._spent < allowed:
            return True
        reason = f"after the first {_FREE_CHECKS} at a line, some were skipped to save time"
        self._probe.budgets.report("saves and loads", reason)
        return False

    @contextlib.contextmanager
    def timed(self) -> Iterator[None]:
        """Charge the time spent in the block to the budget."""
        began = _clock()
        try:
            yield
        finally:
            self._spent += _clock() - began

    def saved(self, record: Saved, models: list[Any]) -> None:
        """Record a save.

        After the first few at a site, only the latest of each kind is kept, until a load.
        """
        if record.error or self._written["Saved", record.site] < _FREE_CHECKS:
            self._write_latest_saves()  # so that none of them seems to follow this one
            self._write(record, record.site)
        else:
            key = (record.site, contents(record))
            self._latest_saves.pop(key, None)
            self._latest_saves[key] = record
        if not record.error:
            for listener in self.listeners:
                listener(record, models)

    def note(self, record: Any, *key_parts: object, limit: int = _FREE_CHECKS + 1) -> None:
        """Write a record about a load, after the saves before it, unless its site has `limit`."""
        if self._written[(type(record).__name__, *key_parts)] < limit:
            self._write_latest_saves()
            self._write(record, *key_parts)
            if isinstance(record, (Opened, Restored)):
                for listener in self.load_listeners:
                    listener(record)

    def dumping(self, obj: Any = None, file: Any = None, *args: Any, **kwargs: Any) -> Observation:
        """Observe `pickle.dump`, `torch.jit.save` or `torch.export.save`."""
        site = self._new_site("Dumped")
        if site is None:
            return
        outcome = yield
        kind = type(obj).__name__
        if not (self._probe.registry.family(obj) or kind == "ExportedProgram"):
            kind = ""
        self._write(Dumped(site, path_text(file), kind, outcome.error is not None), site)

    def _writing_arrays(self, *args: Any, **kwargs: Any) -> Observation:
        site = self._new_site("ArraysWritten")
        if site is None:
            return
        outcome = yield
        file = args[0] if args else kwargs.get("file")
        path = path_text(file)
        if isinstance(file, (str, os.PathLike)) and not path.endswith(".npz"):
            path += ".npz"  # as NumPy does
        self._write(ArraysWritten(site, path, outcome.error is not None), site)

    def _new_site(self, kind: str) -> Site | None:
        """The user's line that made this call, unless it has a record of that kind."""
        sites = self._probe.sites
        site = sites.here() if sites.called_by_user() else None
        return None if self._written[kind, site] else site

    def _write_latest_saves(self) -> None:
        saves, self._latest_saves = self._latest_saves, {}
        for record in saves.values():
            self._write(record, record.site)

    def _write(self, record: Any, *key_parts: object) -> None:
        key = (type(record).__name__, *key_parts)
        self._written[key] += 1
        if self._written[key] <= _MAX_RECORDS:
            self._probe.emit(record)
        else:
            self._probe.budgets.exceeded(_MAX_RECORDS, "saves or loads at one line")

    def stored(self, model: Any) -> StoredModel:
        """Return a new record for a model, with the id that this model always gets."""
        number = self._ids.get(model) or self._ids.set(model, next(self._next_ids))
        return StoredModel(number, type(model).__name__, self._probe.registry.creation_site(model))

    def definition(self, obj: Any) -> Site | None:
        """Return a site inside the definition of a function or class, if it is the user's."""
        sites, name = self._probe.sites, obj.__name__
        members = vars(obj).values() if isinstance(obj, type) else [obj]
        for member in members:
            if not isinstance(member, FunctionType):
                continue
            code = member.__code__
            defined_here = member.__qualname__.startswith(obj.__qualname__)
            if defined_here and sites.user_file(code.co_filename):
                return sites.of_lines([(code.co_filename, code.co_firstlineno, name)])
        if not isinstance(obj, type):
            return None
        file = getattr(sys.modules.get(obj.__module__), "__dict__", {}).get("__file__")
        return sites.of_lines([(file, 1, name)]) if file else None

    def class_definitions(self, kind: type) -> list[Site]:
        """Return the definitions of a class and its bases, for those that are the user's."""
        users = filter(self._probe.sites.user_class, kind.__mro__)
        return [site for site in map(self.definition, users) if site is not None]


def error_text(error: BaseException | None) -> str:
    """Shorten an error's text. The end is kept too, because Keras puts whole configs before it."""
    text = "" if error is None else f"{type(error).__name__}: {error}"
    return text if len(text) <= 2 * _MAX_ERROR else f"{text[:_MAX_ERROR]}...{text[-_MAX_ERROR:]}"


def path_text(file: Any) -> str:
    """The absolute path of a name or an open file, or else ""."""
    name = file if isinstance(file, (str, os.PathLike)) else getattr(file, "name", None)
    return os.path.abspath(str(os.fspath(name))) if isinstance(name, (str, os.PathLike)) else ""
