"""A busy machine"""

import contextlib
import os
import shlex
import statistics
import subprocess
from collections.abc import Iterator
from pathlib import Path

import turns
from disk import Disk, User
from harness import Bench, Figure, main, wait_for
from subjects import PEERS, Mounted, Sandboxed, Subject

ROWS = ["stat", "grep", "untar", "write-4k", "cold-stat", "wait"]
SUBJECTS: dict[str, Subject] = {
    "sbxfs": Mounted(baseline_rows=""),
    "user": Sandboxed(user="nobody", baseline_rows=""),
    **PEERS,
}
CPU_GROUPS = Path("/sys/fs/cgroup/cpu")
PROBE_SECONDS, IDLE_SECONDS = 0.7, 0.3
# If a busy loop stands still for this many seconds, the host has paused a virtual processor.
PAUSED = 0.05
ATTEMPTS = 5

# Keeps a processor busy after a delay. On SIGTERM it prints the longest that it stood still.
LOOP = """
import os, signal, sys, time
os.sched_setaffinity(0, [int(sys.argv[1])])
signals = []
signal.signal(signal.SIGTERM, lambda *_: signals.append(1))
print(flush=True)
longest, last = 0, time.perf_counter()
begin = last + float(sys.argv[2])
while not signals:
    if last < begin:
        time.sleep(0.02)
    now = time.perf_counter()
    longest, last = max(longest, now - last), now
print(max(longest, time.perf_counter() - last))
"""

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
def busy_loops(delay: float = 0) -> Iterator[list[float]]:
    """One on each processor. At the end, the list has the longest that each stood still."""
    loops = [
        subprocess.Popen(["python3", "-ISc", LOOP, str(cpu), str(delay)], stdout=subprocess.PIPE)
        for cpu in os.sched_getaffinity(0)
    ]
    pauses: list[float] = []
    try:
        for process in loops:
            assert process.stdout
            process.stdout.readline()
        yield pauses
    finally:
        for process in loops:
            process.terminate()
        pauses += [float(process.communicate()[0]) for process in loops]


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


def longest_wait(disk: Disk, subject: Subject | None, user: User, delay: float) -> float:
    """Milliseconds, in one trial with a new daemon, or natively if there is no subject."""
    scale = 0.1 if disk.bench.options.small else 1
    command = f"python3 -ISc {shlex.quote(PROBE)} {PROBE_SECONDS * scale}"
    for _ in range(ATTEMPTS):
        with contextlib.ExitStack() as stack:
            timer, directory = stack.enter_context(user.timer()), user.native / "archive"
            if subject:
                timer, directory = stack.enter_context(subject.serve(disk, "archive", timer))
            pauses = stack.enter_context(busy_loops(delay * scale))
            seconds = float(timer.time(directory, command)[1])
        disk.settle()
        if max(pauses) < PAUSED or seconds < PAUSED:
            break
    return seconds * 1e3


def longest_waits(disk: Disk, label: str, subject: Subject) -> Iterator[Figure]:
    user = disk.users[subject.user]
    disk.prepare(user, "archive")
    for load, delay, trials in ("steady", 0, 2), ("sudden", IDLE_SECONDS, 5):
        waits = [longest_wait(disk, subject, user, delay) for _ in range(disk.bench.runs(trials))]
        note = (
            f"trials: {len(waits)}, median {statistics.median(waits):.1f} ms; "
            f"{longest_wait(disk, None, user, delay):.1f} ms natively"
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
