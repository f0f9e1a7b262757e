"""Changes to the user's source."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

from suture.core.facets import Permit
from suture.core.finding import Location


@dataclass(frozen=True)
class Edit:
    """Replace a span with other text. An empty span inserts."""

    location: Location
    text: str


@dataclass(frozen=True)
class Repair:
    """Edits that belong together. `summary` is an imperative phrase: "copy the list".

    `may_change` is what this repair may change about the run, besides what its rule declares.
    A fallback is tried only if the repairs before it fail, and is no rival to one that is proved.
    `choice` names another repair that fits as well. This one is then tried, and only suggested.
    `kind` is a short, stable name, by which the shapes tell the repairs of one rule apart.
    """

    summary: str
    edits: tuple[Edit, ...]
    may_change: tuple[Permit, ...] = ()
    is_fallback: bool = False
    choice: str = ""
    kind: str = ""


def as_choices(repairs: Iterable[Repair], choice: str) -> list[Repair]:
    """The same repairs, to be only suggested. With no `choice` they stay as they are."""
    return [replace(repair, choice=repair.choice or choice) for repair in repairs]


def of_kind(kind: str, repairs: Iterable[Repair]) -> list[Repair]:
    return [replace(repair, kind=kind) for repair in repairs]
