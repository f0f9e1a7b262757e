"""Whether this machine can run the script twice at once, without either run being the worse."""

from __future__ import annotations

import glob
import os
import re
from dataclasses import dataclass
from pathlib import Path

# A device's memory cannot be measured from here, and a script often takes all of it.
_ACCELERATORS = (
    "/dev/nvidia*",
    "/dev/kfd",
    "/dev/dri",
    "/dev/accel*",
    "/dev/vfio/[0-9]*",
    "/dev/dxg",
)
# A little over a half, since a run that keeps one core busy also has a few threads that help.
_SHARE_OF_CORES = 0.7
_CLOCK_TICK = 0.01
_SHARE_OF_MEMORY = 0.25  # two runs, each of which may need twice what a rehearsal did


@dataclass(frozen=True)
class Usage:
    """What one run took: how many cores it kept busy on average, and its peak memory in bytes."""

    cores: float
    memory: int


def usage_of_children(since: os.times_result) -> Usage:
    """Of the processes that have ended. The memory is that of the largest so far. Linux only."""
    import resource  # Windows lacks it

    now = os.times()
    user, system = now.children_user, now.children_system
    cpu_seconds = user + system - since.children_user - since.children_system
    seconds = max(now.elapsed - since.elapsed, _CLOCK_TICK)
    return Usage(
        cpu_seconds / seconds, 1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    )


def has_room_for_two(usage: Usage) -> bool:
    """Linux only."""
    available = re.search(r"MemAvailable: *(\d+) kB", Path("/proc/meminfo").read_text())
    cores = len(os.sched_getaffinity(0))
    return (
        available is not None
        and usage.memory <= _SHARE_OF_MEMORY * 1024 * int(available[1])
        and max(usage.cores, 1) <= _SHARE_OF_CORES * cores
        and not any(map(glob.glob, _ACCELERATORS))
    )
