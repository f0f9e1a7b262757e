"""Notes which `ModelCheckpoint` callbacks have saved. Their saves have the site of the `fit`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .evidence.saving import CallbackSaved
from .evidence.stream import Site
from .identity import IdentityTable
from .save_log import save_log_of
from .watch import Observation, Watch

if TYPE_CHECKING:
    from .session import Probe


def follow(probe: Probe, watch: Watch, kind: Any, method: str) -> None:
    """`method` is the private one through which callbacks of this class may save."""
    made_at: IdentityTable[Site | None] = IdentityTable()
    reported: set[Site] = set()
    save_log = save_log_of(probe)

    def made(_: None, callback: Any, *args: Any, **kwargs: Any) -> None:
        made_at.set(callback, probe.sites.here())

    def saving(callback: Any, *args: Any, **kwargs: Any) -> Observation:
        site, earlier = made_at.get(callback), save_log.saves_begun
        yield
        if site is not None and site not in reported and save_log.saves_begun > earlier:
            reported.add(site)
            probe.emit(CallbackSaved(site))

    watch.after(kind, "__init__", made)
    watch.around(kind, method, saving)
