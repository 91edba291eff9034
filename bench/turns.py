"""Times rows on subjects, in turns with native and with each other."""

import contextlib
import dataclasses
import itertools
import math
import os
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from disk import Disk, Timer
from harness import Bench, Figure, pids_of, run, wait_for
from subjects import PEERS, Ours, Place, Subject
from workloads import BASELINE_TARGETS, NO_SLOWER, ROWS, Row

SECONDS_A_TURN = 0.1  # a turn has more runs for as long as this
SECONDS_A_SUBJECT = 0.6  # a row has more rounds, for its noisy subjects, for this times all
SETTLED = 0.02  # the standard error, as a fraction, at which a figure needs no more runs
SLOW, PAUSE = 0.1, 4  # after a native run of more seconds, native rests this many times as long
AGAINST = "Against others"

Load = Callable[[], contextlib.AbstractContextManager[object]]


@dataclasses.dataclass
class Series:
    """The runs of one subject on one row."""

    subject: Subject
    fewest: int
    twin: "Series | None" = None  # for the baseline, the build under test, and the other way round
    own: list[float] = dataclasses.field(default_factory=list)
    native: list[float] = dataclasses.field(default_factory=list)  # shared by the user's subjects
    beside: list[int] = dataclasses.field(default_factory=list)  # the native run before each own

    def ratios(self) -> list[float]:
        """The five nearest native runs follow a drift, and are steadier than one."""
        return sorted(
            own / statistics.median(self.native[max(index - 2, 0) : index + 3])
            for own, index in zip(self.own, self.beside, strict=True)
        )

    def ratio(self) -> float:
        return statistics.median(self.ratios())

    def error(self) -> float:
        """The standard error of the median, as a fraction of it, from the median deviation."""
        if len(self.own) < 3:
            return math.inf
        middle = self.ratio()
        deviation = statistics.median(abs(math.log(x / middle)) for x in self.ratios())
        return 1.86 * deviation / math.sqrt(len(self.own))

    def is_due(self, has_time: bool) -> bool:
        return len(self.own) < self.fewest or (has_time and self.error() > SETTLED)

    def note(self) -> str:
        ratios, took = self.ratios(), statistics.median(self.own) * 1e3
        return f"{took:.1f} ms; {len(ratios)} runs, {ratios[0]:.2f} to {ratios[-1]:.2f}"


def drop_pages(path: Path) -> None:
    files = [path] if path.is_file() else [
        Path(top, name) for top, _, names in os.walk(path) if "/.git" not in top for name in names
    ]
    for file in files:
        fd = os.open(file, os.O_RDONLY)
        os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
        os.close(fd)


class Match:
    """One row."""

    def __init__(self, disk: Disk, timers: dict[str, Timer], row: Row) -> None:
        self.disk, self.timers, self.row = disk, timers, row
        self.expected: list[str] | None = None
        self.native: dict[str, list[float]] = {user: [] for user in timers}
        self.native_is_due = dict.fromkeys(timers, 0.0)

    def once(self, place: Place, backing: Path) -> float:
        (timer, directory), row = place, self.row
        if row.litter:
            timer.time(directory, f"rm -rf {row.litter}")
        if row.reads:
            drop_pages(backing / row.reads)
        steps = [
            timer.time(directory, command) if command else (0, "")
            for command in (row.command, row.check, row.finish)
        ]
        lines = sorted(line for _, output in steps for line in output.splitlines())
        if self.expected is None:
            self.expected = lines
        if lines != self.expected:
            odd = sorted(set(lines) ^ set(self.expected))[:5]
            sys.exit(f"bench: `{row.command}` gave another result in {directory}: {odd}")
        return steps[0][0] + steps[2][0]

    def clear(self, project: Path) -> None:
        if self.row.litter:
            run(["sh", "-c", f"rm -rf {self.row.litter}"], cwd=project)
        self.disk.settle()

    def run_native(self, user: str) -> None:
        """Does nothing while native rests. A quick first run is only a warm-up."""
        if time.monotonic() < self.native_is_due[user]:
            return
        project = self.disk.users[user].native / self.row.project
        took = self.once((self.timers[user], project), project)
        if not self.native[user] and took < 10 * SLOW:
            took = self.once((self.timers[user], project), project)
        self.native[user].append(took)
        if took > SLOW:
            self.clear(project)
            self.native_is_due[user] = time.monotonic() + PAUSE * took

    def take_turn(self, series: Series) -> None:
        row, user = self.row, series.subject.user
        source = self.disk.users[user].source / row.project
        warms_up = row.warm_up and not row.cold
        # A warm-up is as dear as a run, so it has to serve several.
        fewest = min(3 if warms_up else 1, series.fewest)
        with series.subject.serve(self.disk, row.project, self.timers[user]) as place:
            if warms_up:
                self.once(place, source)
                # A draft that has pinned itself goes on writing its snapshot.
                wait_for(lambda: not pids_of("sbxfs-review"))
            deadline = time.monotonic() + SECONDS_A_TURN * (series.fewest > 1 and not row.cold)
            for runs in itertools.count(1):
                self.run_native(user)
                series.beside.append(len(series.native) - 1)
                series.own.append(self.once(place, source))
                if runs >= fewest and time.monotonic() > deadline:
                    break
        self.clear(source)

    def play(self, field: list[Series], seconds: float) -> None:
        """Every other round has the reverse order, so that a steady drift cancels."""
        for series in field:
            series.native = self.native[series.subject.user]
        deadline = time.monotonic() + seconds
        for number in itertools.count():
            has_time = time.monotonic() < deadline
            due = [
                series for series in field
                if series.is_due(has_time) or (series.twin and series.twin.is_due(has_time))
            ]
            if not due:
                break
            for series in reversed(due) if number % 2 else due:
                self.take_turn(series)


def choose(given: str | None, known: list[str], what: str) -> list[str]:
    chosen = given.split(",") if given else known
    if unknown := set(chosen) - set(known):
        sys.exit(f"bench: unknown {what} {', '.join(unknown)}; there are {', '.join(known)}")
    return chosen


def find_baseline(bench: Bench) -> tuple[str, Path] | None:
    if not bench.options.baseline:
        return None
    name, _, directory = bench.options.baseline.rpartition("=")
    return name or run([Path(directory, "sbxfs"), "--version"]).split()[-1], Path(directory)


def line_up(bench: Bench, name: str, subjects: dict[str, Subject]) -> dict[str, Series]:
    """The subjects of a row, each followed by its baseline."""
    def runs_row(pattern: str) -> bool:
        return bool(bench.options.rows or re.search(pattern, name))

    field, baseline = {}, find_baseline(bench)
    for label, subject in subjects.items():
        if not runs_row(subject.rows):
            continue
        runs = ROWS[name].runs
        if name not in subject.targets and subject.baseline_rows != "":
            runs = max(runs // 2, 2)
        series = field[label] = Series(subject, bench.runs(runs))
        if baseline and isinstance(subject, Ours) and subject.baseline_rows is not None:
            if runs_row(subject.baseline_rows):
                old = dataclasses.replace(subject, build=baseline[1], targets={})
                series.twin = field[f"{label} {baseline[0]}"] = Series(old, series.fewest, series)
    return field


def figures_of(name: str, field: dict[str, Series], against_peers: list[str]) -> Iterator[Figure]:
    for label, series in field.items():
        target = series.subject.targets.get(name)
        yield Figure(name, series.ratio(), "x native", target, note=series.note(), column=label)
    native = statistics.median(took for series in field.values() for took in series.native)
    yield Figure(name, native * 1e3, "ms", column="native ms")

    for (label, series), (old_label, old) in itertools.pairwise(field.items()):
        if series.twin is old:
            column = f"{label} /{old_label.removeprefix(label)}"
            target = BASELINE_TARGETS.get(name, NO_SLOWER)
            ratio = series.ratio() / old.ratio()
            yield Figure(name, ratio, "x", target, column=column, grid=AGAINST)
    if peers := [field[label].ratio() for label in PEERS if label in field]:
        for label in filter(field.__contains__, against_peers):
            ratio, column = field[label].ratio() / min(peers), f"{label} / best peer"
            yield Figure(name, ratio, "x", NO_SLOWER, column=column, grid=AGAINST)


def compare(
    disk: Disk, rows: list[str], subjects: dict[str, Subject], against_peers: list[str],
    load: Load = contextlib.nullcontext,
) -> Iterator[Figure]:
    """Gives the figures of each row. `load` is entered while one is timed."""
    bench = disk.bench
    for name in rows:
        if not (field := line_up(bench, name, subjects)):
            continue
        users = {series.subject.user: disk.users[series.subject.user] for series in field.values()}
        for user in users.values():
            disk.prepare(user, ROWS[name].project)
        seconds = 0 if bench.options.runs or bench.options.small else SECONDS_A_SUBJECT * len(field)
        with contextlib.ExitStack() as stack:
            timers = {label: stack.enter_context(user.timer()) for label, user in users.items()}
            stack.enter_context(load())
            Match(disk, timers, ROWS[name]).play(list(field.values()), seconds)
        yield from figures_of(name, field, against_peers)


def chosen(
    bench: Bench, rows: list[str], subjects: dict[str, Subject]
) -> tuple[list[str], dict[str, Subject]]:
    """Those of a suite's rows and subjects that the options ask for."""
    labels = choose(bench.options.subjects, list(subjects), "subject")
    return choose(bench.options.rows, rows, "row"), {label: subjects[label] for label in labels}
