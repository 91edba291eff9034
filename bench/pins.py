"""Pinning drafts"""

import functools
import itertools
import json
import os
import random
import shutil
import statistics
from collections.abc import Iterator
from pathlib import Path

import trees
from harness import Bench, Figure, main, pids_of, run, timed, wait_for

SESSIONS = (f"pin-{number}" for number in itertools.count())


def make_repository(count: int, top: Path) -> None:
    """Text files of 0.1 to 8 KiB, 25 in a directory, and their objects in one pack."""
    sizes = random.Random(0)
    for number in range(count):
        file = top / f"d{number // 1000}" / f"d{number // 25 % 40}" / f"file-{number}.txt"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"line of {number:7}\n" * sizes.randint(6, 512))
        os.utime(file, trees.LONG_AGO)
    (top / ".gitignore").write_text("*.o\nbuild/\n")
    trees.commit(top)
    run(["git", "gc", "-q"], cwd=top)


def rest() -> None:
    """A pin goes on writing its files out after it has answered. That is timed for neither side."""
    wait_for(lambda: not pids_of("sbxfs-review"), 300)
    run(["sync", "--file-system", "."])


def set_cache(is_warm: bool) -> None:
    """Puts the repository's files into the page cache, or drops them from it."""
    for parent, _, names in os.walk("."):
        for name in names:
            with Path(parent, name).open("rb") as file:
                if is_warm:
                    file.read()
                else:
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def pin() -> float:
    request = {"op": "session.open", "session": next(SESSIONS), "pin": True}
    took = timed(["sbxfs", "ctl", json.dumps(request)])
    rest()
    return took


def start_afresh(bench: Bench) -> Path:
    """Nothing is removed, since ext4 is slow to reuse inodes that it has just freed."""
    run(["sbxfs", "stop"])
    os.environ["SBXFS_STATE_DIR"] = str(state := bench.work / next(SESSIONS))
    run(["sbxfs", "run", "--draft", "true"])
    return state


def add_worktree(bench: Bench) -> float:
    took = timed(["git", "worktree", "add", "-q", "--detach", bench.work / next(SESSIONS)])
    shutil.rmtree(".git/worktrees")
    rest()
    return took


def used(state: Path) -> int:
    return int(run(["du", "-sxk", state]).split()[0])


def against(ours: list[float], theirs: list[float]) -> tuple[float, str]:
    one, other = statistics.median(ours), statistics.median(theirs)
    return one / other, f"{one * 1e3:,.0f} ms against {other * 1e3:,.0f} ms"


def measure_size(bench: Bench, count: int, runs: int) -> Iterator[Figure]:
    label = f"{count:,} files"
    os.chdir(bench.prepared(f"pins-{count}", functools.partial(make_repository, bench.size(count))))
    for cache in "cold", "warm":
        ours, theirs = [], []
        for _ in range(bench.runs(runs)):
            set_cache(cache == "warm")
            theirs.append(add_worktree(bench))
            state = start_afresh(bench)
            set_cache(cache == "warm")
            ours.append(pin())
        ratio, note = against(ours, theirs)
        yield Figure(f"first pin, {cache}, {label}", ratio, "x git worktree add", 1, note=note)

    one, ours, theirs = used(state), [], []
    for number in range(9):
        with Path(f"d0/d0/file-{number % 2}.txt").open("a") as file:
            file.write("an edit\n")
        theirs.append(timed(["git", "--no-optional-locks", "status"]))
        ours.append(pin())
    ratio, note = against(ours, theirs)
    yield Figure(f"pin after an edit, {label}", ratio, "x git status", at_most=3, note=note)
    note = f"{one / 1024:,.0f} MiB for one"
    yield Figure(f"disk of ten pinned drafts, {label}", used(state) / one, "x one", 1.2, note=note)

    run(["sbxfs", "run", "-s", "own", "--draft", "git", "status"])
    rest()
    (took,) = bench.compare(["sbxfs", "run", "-s", "own", "true"], runs=9)
    yield Figure(f"run in a draft that has pinned itself, {label}", took * 1e3, "ms")
    run(["git", "checkout", "-q", "."])
    run(["sbxfs", "stop"])


def measure(bench: Bench) -> Iterator[Figure]:
    yield from measure_size(bench, 5000, 7)
    yield from measure_size(bench, 100_000, 3)


if __name__ == "__main__":
    main(measure)
