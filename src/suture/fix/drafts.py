"""The user's files with some edits applied, in memory."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from suture.core.edit import Edit
from suture.edits.editing import Uneditable
from suture.source.changes import Change
from suture.source.files import LINE_END, Source, SourceError, Sources


@dataclass(frozen=True)
class Draft:
    """`changes` are against the files as they were first read, which `originals` remembers."""

    originals: Sources = field(default_factory=Sources)
    changes: Mapping[str, Change] = field(default_factory=dict)

    @cached_property
    def sources(self) -> Sources:
        return _Edited(self)

    @property
    def files(self) -> dict[str, bytes]:
        return {path: change.new.to_bytes() for path, change in self.changes.items()}

    @property
    def key(self) -> tuple[tuple[str, bytes], ...]:
        """Equal for drafts that give the same files."""
        return tuple(sorted(self.files.items()))

    def origin(self, path: str, line: int) -> int:
        return self.changes[path].old_line(line) if path in self.changes else line

    def since(self, earlier: Draft) -> dict[str, Change]:
        """The files that differ from those of a draft that this one was made from."""
        changed = {}
        for path, change in self.changes.items():
            old = earlier.sources.text(path)
            if old and old != change.new:
                changed[path] = Change(old, change.new)
        return changed

    def edited(self, edits: Iterable[Edit]) -> Draft:
        """Raises Uneditable unless the result parses, and can be stored as the file was."""
        edits = list(dict.fromkeys(edits))
        changes = dict(self.changes)
        for path in dict.fromkeys(edit.location.file for edit in edits):
            old, current = self.originals.get(path), self.sources.get(path)
            if old is None or current is None:
                raise Uneditable(f"{path} cannot be read")
            if path not in changes and old.to_bytes() != _stored(path):
                raise Uneditable(f"{path} has changed, or its encoding does not keep its bytes")
            try:
                new = current.edited(apply(current, [e for e in edits if e.location.file == path]))
                new.to_bytes()
                if not new.tree or len(new.problems) > len(old.problems):
                    raise Uneditable(f"a cell of {path} would not parse")
            except (SourceError, UnicodeEncodeError) as error:
                raise Uneditable(str(error)) from None
            changes[path] = Change(old, new)
        return Draft(self.originals, changes)


class _Edited(Sources):
    def __init__(self, draft: Draft) -> None:
        super().__init__()
        self._draft = draft

    def text(self, path: str) -> Source | None:
        change = self._draft.changes.get(path)
        return change.new if change else self._draft.originals.text(path)


def _stored(path: str) -> bytes | None:
    try:
        return Path(path).read_bytes()
    except OSError:
        return None


def apply(source: Source, edits: Sequence[Edit]) -> str:
    """The text after edits that do not overlap. New lines end as the edited line does."""
    ends = list(LINE_END.finditer(source.text))
    starts = [0, *(match.end() for match in ends), len(source.text)]
    spans = []
    for edit in edits:
        place = edit.location
        if place.column < 0 or not 0 < place.line <= place.end_line <= len(starts):
            raise Uneditable(f"an edit to line {place.line} has no span")
        ending = ends[min(place.line, len(ends)) - 1].group() if ends else "\n"
        start, end = starts[place.line - 1] + place.column, starts[place.end_line - 1]
        spans.append((start, end + place.end_column, edit.text.replace("\n", ending)))
    parts, position = [], 0
    for start, end, text in sorted(spans, key=lambda span: span[:2]):
        if start < position:
            raise Uneditable("two edits overlap")
        parts += [source.text[position:start], text]
        position = end
    return "".join([*parts, source.text[position:]])
