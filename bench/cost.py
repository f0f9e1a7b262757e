"""What `suture run` costs, as CPU time beside plain Python. Linux only.

    python bench/cost.py [--seconds 12] [--only WORKLOAD] [PART ...]
    python bench/cost.py [--rounds 2] --script PYTHON SCRIPT [ARGUMENT ...]

The parts are steady, fixed, deep, waiting, debuggers and growth. Without any, the first four run.
A script runs twice at once, so give it `{folder}` to write to: each side then gets its own.

The sides of a comparison share one core, and run at the same time or in short turns, so that a
change in the machine's load touches each alike. Two processes with the same work still differ by a
few percent. So `steady` uses one process, and takes the probe's patches out for half of its turns.
"""

import argparse
import compileall
import itertools
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import suture
from suture.runner import target
from suture.source.files import Sources

WORKLOADS = Path(__file__).with_name("workloads")
SUTURE_RUN = [sys.executable, "-m", "suture", "run", "--python"]
QUIET = {"OMP_NUM_THREADS": "1", "TF_CPP_MIN_LOG_LEVEL": "3"}
ROUNDS_AT_ONCE = 5
DEEP_LAYERS = 2000
DEEP_WATCHED_STEPS = 3  # no close watch is longer


class Workload(NamedTuple):
    name: str
    first_steps: int  # these count as fixed cost: the close watch, and the checks of early steps
    steps_per_turn: int  # some tens of milliseconds
    debugger: str  # the framework's own, which the argument "peer" turns on


STEADY = (
    Workload("torch_mlp", 1000, 24, "detect_anomaly"),
    Workload("torch_transformer", 40, 1, "detect_anomaly"),
    Workload("keras_fit", 150, 10, "enable_check_numerics"),
    Workload("eager_tape", 70, 3, "enable_check_numerics"),
)


class Side:
    """One process of a comparison, with those that it starts."""

    def __init__(self, command, env=os.environ, stdout=subprocess.PIPE):
        self.command = command
        self.process = subprocess.Popen(
            ["taskset", "-c", str(max(os.sched_getaffinity(0))), *command],
            stdin=subprocess.PIPE,
            stdout=stdout,
            stderr=subprocess.DEVNULL,
            env={**env, **QUIET},
            text=True,
        )

    def begin_turn(self, steps, untimed=0, unpatched=False):
        print(json.dumps([untimed, steps, unpatched]), file=self.process.stdin, flush=True)

    def end_turn(self):
        """The CPU time of the steps."""
        return float(self.process.stdout.readline() or self.fail("ended early"))

    def turn(self, steps):
        self.begin_turn(steps)
        return self.end_turn()

    def own_seconds(self):
        """The CPU time of the first process so far. Under `suture run` that is suture itself."""
        return int(Path(f"/proc/{self.process.pid}/schedstat").read_text().split()[0]) / 1e9

    def own_megabytes(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return float(status.partition("VmHWM:")[2].partition("kB")[0]) / 1024

    def fail(self, what):
        sys.exit(f"{' '.join(self.command)} {what}")


class Usage(NamedTuple):
    seconds: float  # of all its processes
    own_seconds: float
    megabytes: float  # the peak of the largest process


def finish(sides):
    """Let all sides end together, and return the usage of each."""
    for side in sides:
        side.process.stdin.close()
    usages = []
    for side in sides:
        os.waitid(os.P_PID, side.process.pid, os.WEXITED | os.WNOWAIT)  # keeps its entry in /proc
        own_seconds = side.own_seconds()
        _, status, usage = os.wait4(side.process.pid, 0)
        side.process.returncode = os.waitstatus_to_exitcode(status)
        if side.process.returncode:
            side.fail(f"ended with status {side.process.returncode}")
        usages.append(Usage(usage.ru_utime + usage.ru_stime, own_seconds, usage.ru_maxrss / 1024))
    return usages


def plain(name, *arguments):
    return [sys.executable, str(WORKLOADS / f"{name}.py"), *map(str, arguments)]


def together(sides, steps):
    """Let all sides take steps at the same time, and return the CPU time of each."""
    for side in sides:
        side.begin_turn(steps)
    return [side.end_turn() for side in sides]


def in_turns(sides, steps, seconds):
    """The CPU time of each side, once the first has used `seconds`."""
    totals = [0.0] * len(sides)
    while totals[0] < seconds:
        for index, side in enumerate(sides):
            totals[index] += side.turn(steps)
    return totals


def figure(values, digits):
    """The mean of the rounds, and each of them."""
    each = ", ".join(f"{value:.{digits}f}" for value in values)
    return f"{statistics.fmean(values):.{digits}f} ({each})"


def median_with_interval(values):
    """With the order statistics that hold the true median 95 times in 100."""
    values = sorted(values)
    outside = max(0, round(len(values) / 2 - len(values) ** 0.5))
    return f"{statistics.median(values):.3f} ({values[outside]:.3f} to {values[-1 - outside]:.3f})"


def steady(options):
    """The median is of pairs of turns. It leaves out rare costs, which the totals include."""
    for workload in options.workloads:
        side, steps = Side([*SUTURE_RUN, *plain(workload.name)]), workload.steps_per_turn
        side.turn(workload.first_steps)
        rounds, order = [], random.Random(0)
        while sum(map(sum, rounds)) < options.seconds:
            # In a fixed order, a cost that comes every few steps would always fall to one turn.
            orders = [order.sample(range(4), 4) for _ in range(ROUNDS_AT_ONCE)]
            for turn in itertools.chain(*orders):  # so that it never waits for the next
                # Python specialises its bytecode again after a class has changed.
                side.begin_turn(steps, untimed=round(steps / 8), unpatched=bool(turn % 2))
            for turns in orders:
                times = {turn: side.end_turn() for turn in turns}
                rounds.append([times[turn] for turn in range(4)])
        finish([side])
        watched, first, watched_again, second = map(sum, zip(*rounds, strict=True))
        ratios = [ratio for a, b, c, d in rounds for ratio in (a / b, c / d)]
        print(
            f"{workload.name}: steady {median_with_interval(ratios)};"
            f" of the totals {(watched + watched_again) / (first + second):.3f};"
            f" unpatched against unpatched {statistics.median(d / b for _, b, _, d in rounds):.3f};"
            f" {1000 * first / len(rounds) / steps:.2f} ms a step"
        )


def fixed(options):
    for workload in options.workloads:
        command = plain(workload.name)
        sides = [Side(command), Side([*SUTURE_RUN, *command])]
        together(sides, workload.first_steps)
        own_megabytes = sides[1].own_megabytes()
        without, under = finish(sides)
        print(
            f"{workload.name}: fixed {under.seconds - without.seconds:.1f} s"
            f" on {without.seconds:.1f} s, with {under.own_seconds:.1f} s in suture;"
            f" memory {under.megabytes / without.megabytes:.2f},"
            f" and {own_megabytes:.0f} MB in suture"
        )


def deep(options):
    """The close watch on a model whose operations take microseconds: its worst case."""
    command = plain("deep", DEEP_LAYERS)
    sides = [Side(command), Side([*SUTURE_RUN, *command])]
    together(sides, 0)
    without, under = (side.turn(DEEP_WATCHED_STEPS) for side in sides)
    later = in_turns(sides, 1, 1)
    usages = finish(sides)
    totals = [usage.seconds - total for usage, total in zip(usages, later, strict=True)]
    print(
        f"{DEEP_LAYERS} layers: the first {DEEP_WATCHED_STEPS} steps {under / without:.1f}"
        f" ({under:.2f} s for {without:.2f} s); later steps {later[1] / later[0]:.3f};"
        f" a whole run of {DEEP_WATCHED_STEPS} steps {totals[1] / totals[0]:.2f}"
        f" ({totals[1]:.1f} s for {totals[0]:.1f} s), with {usages[1].own_seconds:.1f} s in suture"
    )


def waiting(options):
    """What suture's own process takes while the script runs and gives no new evidence."""
    side = Side([*SUTURE_RUN, sys.executable, str(WORKLOADS / "idle.py")])
    side.turn(0)
    before = side.own_seconds()
    time.sleep(5)
    share = (side.own_seconds() - before) / 5
    finish([side])
    print(f"suture's own process, waiting: {share:.2%} of a core")


def debuggers(options):
    for workload in options.workloads:
        sides = [Side(plain(workload.name)), Side(plain(workload.name, "peer"))]
        together(sides, workload.steps_per_turn)
        without, debugged = in_turns(sides, workload.steps_per_turn, 0.5)
        finish(sides)
        print(f"{workload.name}: {workload.debugger} {debugged / without:.1f}")


def growth(options):
    for name, first_steps, _, _ in options.workloads:
        steps = 2 * first_steps
        script = target.script(plain(name)[1], [], sys.executable)
        with tempfile.TemporaryDirectory() as folder:
            settings = script.probe_settings(Path(folder), Sources())
            side = Side(script.command, script.environment(settings))
            for more, total in ((steps, steps), (9 * steps, 10 * steps)):
                side.turn(more)
                kilobytes = sum(path.stat().st_size for path in Path(folder).iterdir()) / 1024
                print(
                    f"{name}, {total}: {side.own_megabytes():.0f} MB, evidence {kilobytes:.0f} KB"
                )
            finish([side])


def script_cost(options):
    """The report on the script must have no error."""
    rounds = []
    for _ in range(options.rounds):
        with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
            commands = [
                [*start, *(word.replace("{folder}", folder) for word in options.script)]
                for start, folder in (([], first), (SUTURE_RUN, second))
            ]
            rounds.append(finish([Side(each, stdout=subprocess.DEVNULL) for each in commands]))
    print(
        f"plain {figure([without.seconds for without, _ in rounds], 1)} s;"
        f" more under suture {figure([b.seconds - a.seconds for a, b in rounds], 2)} s;"
        f" of that in suture's own process {figure([b.own_seconds for _, b in rounds], 2)} s"
    )


def main():
    parts = {part.__name__: part for part in (steady, fixed, deep, waiting, debuggers, growth)}
    by_name = {workload.name: workload for workload in STEADY}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seconds", type=float, default=12, help="of steps, in steady")
    parser.add_argument("--rounds", type=int, default=2, help="of --script")
    parser.add_argument("--only", action="append", choices=by_name, help="only this workload")
    parser.add_argument("--script", nargs=argparse.REMAINDER)
    parser.add_argument("parts", nargs="*", metavar="PART", default=list(parts)[:4])
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part named {min(unknown)}")
    options.workloads = [by_name[name] for name in options.only or by_name]
    # pip does this on installing. Under PYTHONDONTWRITEBYTECODE a checkout would never have it.
    compileall.compile_dir(Path(suture.__file__).parent, quiet=1)
    for part in [script_cost] if options.script else map(parts.get, options.parts):
        part(options)


if __name__ == "__main__":
    main()
