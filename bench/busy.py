"""A busy machine"""

import contextlib
import os
import shlex
import statistics
import subprocess
from collections.abc import Iterator
from pathlib import Path

import turns
from disk import Disk
from harness import Bench, Figure, main, wait_for
from subjects import PEERS, Mounted, Place, Sandboxed, Subject

ROWS = ["stat", "status", "grep", "untar", "write-4k", "cold-stat", "wait"]
SUBJECTS: dict[str, Subject] = {
    "sbxfs": Mounted(baseline_rows=""),
    "user": Sandboxed(user="nobody", baseline_rows=""),
    **PEERS,
}
CPU_GROUPS = Path("/sys/fs/cgroup/cpu")
PROBE_SECONDS, IDLE_SECONDS = 0.7, 0.3

# Prints the seconds of the slowest call. Each makes a request that no cache can answer.
PROBE = """
import os, sys, time
longest, end = 0, time.perf_counter() + float(sys.argv[1])
def timed(call, *arguments):
    global longest
    start = time.perf_counter()
    result = call(*arguments)
    longest = max(longest, time.perf_counter() - start)
    return result
while time.perf_counter() < end:
    fd = timed(os.open, "w", os.O_WRONLY | os.O_CREAT)
    timed(os.write, fd, b"x")
    timed(os.close, fd)
    timed(os.unlink, "w")
print(longest)
"""


@contextlib.contextmanager
def busy_loops(delay: float = 0) -> Iterator[None]:
    """One on each processor. They begin after `delay` seconds."""
    loop = f"sleep {delay}; while :; do :; done"
    loops = [
        subprocess.Popen(["taskset", "--cpu-list", str(cpu), "sh", "-c", loop])
        for cpu in os.sched_getaffinity(0)
    ]
    try:
        yield
    finally:
        for process in loops:
            process.kill()
            process.wait()


@contextlib.contextmanager
def one_cpu_group() -> Iterator[None]:
    """Makes the loops compete with the daemon's threads directly.

    Outside any control group for the CPU, the kernel gives each login session a share of its own,
    and the daemon has such a session. That would hide a thread that can starve. Under cgroup
    version 2 the group is left to whoever starts the suite.
    """
    if not (CPU_GROUPS / "tasks").exists() or "1" not in (CPU_GROUPS / "tasks").read_text().split():
        yield
        return
    group = CPU_GROUPS / "sbxfs-bench"
    group.mkdir(exist_ok=True)
    (group / "cgroup.procs").write_text("0")
    try:
        yield
    finally:
        (CPU_GROUPS / "cgroup.procs").write_text("0")
        wait_for(lambda: not (group / "tasks").read_text(), 2)
        with contextlib.suppress(OSError):  # another run is in it
            group.rmdir()


def probe(bench: Bench, place: Place, delay: float) -> float:
    timer, directory = place
    scale = 0.1 if bench.options.small else 1
    command = f"python3 -ISc {shlex.quote(PROBE)} {PROBE_SECONDS * scale}"
    with busy_loops(delay * scale):
        return float(timer.time(directory, command)[1]) * 1e3


def longest_waits(disk: Disk, label: str, subject: Subject) -> Iterator[Figure]:
    """Each trial has a new daemon, which has seen no load yet."""
    bench, user = disk.bench, disk.users[subject.user]
    disk.prepare(user, "archive")
    with user.timer() as outside:
        for load, delay, trials in ("steady", 0, 2), ("sudden", IDLE_SECONDS, 5):
            waits, native = [], []
            for _ in range(bench.runs(trials)):
                with subject.serve(disk, "archive", outside) as place:
                    waits.append(probe(bench, place, delay))
                disk.settle()
                native.append(probe(bench, (outside, user.native / "archive"), delay))
            note = (
                f"trials: {len(waits)}, median {statistics.median(waits):.1f} ms; "
                f"natively at worst {max(native):.1f} ms"
            )
            name = f"longest wait of a request, {load} load, {label}"
            yield Figure(name, max(waits), "ms", at_most=100, note=note)


def measure(bench: Bench) -> Iterator[Figure]:
    rows, subjects = turns.chosen(bench, ROWS, SUBJECTS)
    disk, ours = Disk(bench), [label for label in subjects if label not in PEERS]
    with one_cpu_group():
        timed_rows = [name for name in rows if name != "wait"]
        yield from turns.compare(disk, timed_rows, subjects, ours, busy_loops)
        for label in ours if "wait" in rows else []:
            yield from longest_waits(disk, label, subjects[label])


if __name__ == "__main__":
    main(measure)
