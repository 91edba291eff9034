"""What every benchmark suite shares.

A suite is a file in this directory that has a one-line docstring (its title), and ends like this:

    def measure(bench: Bench) -> Iterator[Figure]:
        ours, bare = bench.compare(["sbxfs", "run", "true"], BUBBLEWRAP)
        yield Figure("run -- true", ours / bare, "x bubblewrap", at_most=3)

    if __name__ == "__main__":
        main(measure)

It then runs by itself and from bench/run, as root in mount, PID and network namespaces of its own,
under a timeout. It starts in an empty directory, with its own HOME and state, and the build on its
PATH. Whatever it mounts or starts ends with it.
"""

import argparse
import contextlib
import dataclasses
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent
BUBBLEWRAP = "bwrap --unshare-all --ro-bind / / --proc /proc --dev /dev true".split()
INSIDE = "SBXFS_BENCH_WORK"

Command = Sequence[str | Path]
Job = Command | Callable[[], object]


@dataclasses.dataclass
class Figure:
    """One result. Figures with a `column` are shown as a grid, with `name` as the row."""

    name: str
    value: float
    unit: str
    at_most: float | None = None
    at_least: float | None = None
    note: str = ""
    column: str = ""
    grid: str = ""  # the heading of a further grid, if the figure belongs in one

    def target(self) -> str:
        if self.at_most is not None:
            return f"≤ {self.at_most:g}"
        return "" if self.at_least is None else f"≥ {self.at_least:g}"

    def missed(self) -> bool:
        too_high = self.at_most is not None and self.value > self.at_most
        return too_high or (self.at_least is not None and self.value < self.at_least)

    def number(self) -> str:
        return f"{self.value:,.{2 if abs(self.value) < 10 else 1 if abs(self.value) < 100 else 0}f}"


def run(command: Command, cwd: Path | None = None, env: dict[str, str] | None = None) -> str:
    """Runs a command that must succeed, and returns its output. `env` adds variables."""
    return subprocess.run(
        command, cwd=cwd, env=os.environ | (env or {}), check=True, text=True,
        stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
    ).stdout


def timed(job: Job) -> float:
    """The seconds that a function takes, or a command that must succeed; its output is dropped."""
    if callable(job):
        start = time.perf_counter()
        job()
        return time.perf_counter() - start
    argv = [str(word) for word in job]
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    program = shutil.which(argv[0]) or argv[0]
    start = time.perf_counter()
    _, status = os.waitpid(os.posix_spawn(program, argv, os.environ, file_actions=quiet), 0)
    took = time.perf_counter() - start
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), argv)
    return took


def wait_for(condition: Callable[[], object], seconds: float = 30) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True


def pids_of(program: str) -> list[int]:
    """The suite's live processes that run the program of that name, less forks with another."""
    found = []
    for link in Path("/proc").glob("[0-9]*/exe"):
        with contextlib.suppress(OSError):
            name = link.with_name("comm").read_text().strip()
            if link.readlink().name == program and name == program[:15]:
                found.append(int(link.parent.name))
    return found


def memory(pid: int, field: str = "VmRSS") -> int:
    """Bytes, by a field of /proc/PID/status: VmRSS, VmHWM (the peak) or RssAnon."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) * 1024


def cpu_seconds(pid: int) -> float:
    """Of all the live threads of a process."""
    tasks = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9


@dataclasses.dataclass
class Bench:
    work: Path  # empty at first, and the current directory
    data: Path  # for prepared files; with --data it outlasts the run
    options: argparse.Namespace

    def runs(self, default: int) -> int:
        """How often to repeat a measurement."""
        return int(self.options.runs or (1 if self.options.small else default))

    def size(self, full: int) -> int:
        """A number of files, bytes or processes: as given, or with --small a hundredth of it."""
        return max(full // 100, 2) if self.options.small else full

    def wants(self, row: str) -> bool:
        """Whether --rows selects this row."""
        return not self.options.rows or row in self.options.rows.split(",")

    def compare(self, *jobs: Job, runs: int = 21) -> list[float]:
        """The median seconds of each job. They take turns, after one warm-up."""
        rounds = [[timed(job) for job in jobs] for _ in range(self.runs(runs) + 1)]
        return [statistics.median(times) for times in zip(*rounds[1:], strict=True)]

    def policy(self, text: str) -> Path:
        """Writes a policy, and makes it that of later commands."""
        with tempfile.NamedTemporaryFile("w", dir=self.work, suffix=".yaml", delete=False) as file:
            file.write(text)
        os.environ["SBXFS_POLICY"] = file.name
        return Path(file.name)

    @contextlib.contextmanager
    def mount(self, options: str = "") -> Iterator[Path]:
        """A bare mount of the current policy."""
        point = Path(tempfile.mkdtemp(dir=self.work))
        run(["mount.fuse.sbxfs", os.environ["SBXFS_POLICY"], point, "-o", options or "rw"])
        try:
            yield point
        finally:
            run(["umount", "--lazy", point])

    def prepared(self, name: str, make: Callable[[Path], object]) -> Path:
        """A directory that `make` fills, unless an earlier run with the same --data did."""
        path, done = self.data / name, self.data / f"{name}.done"
        if not done.exists():
            shutil.rmtree(path, ignore_errors=True)
            path.mkdir(parents=True)
            make(path)
            run(["sync", "--file-system", path])
            done.touch()
        return path


def _baseline(text: str) -> str:
    name, _, directory = text.rpartition("=")
    if not Path(directory, "sbxfs").is_file():
        raise argparse.ArgumentTypeError(f"{directory} has no sbxfs")
    return f"{name}={Path(directory).resolve()}"


def common_options(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    here = Path.cwd() if Path("config.status").exists() else SOURCE / "build"
    add = parser.add_argument
    add("--build", type=Path, default=here, help="the build directory (default: . or build)")
    add("--baseline", type=_baseline, metavar="[NAME=]BUILD", help="compare with this build too")
    add("--data", type=Path, help="keep prepared files here, and reuse them")
    add("--rows", help="only these rows, with commas between them")
    add("--subjects", help="only these columns, with commas between them")
    add("--runs", type=int, help="repeat each measurement this often")
    add("--small", action="store_true", help="check that all works, with sizes too small to time")
    add("--json", type=Path, help="write the results to this file")
    add("--timeout", type=int, default=600, help="seconds for one suite (default: 600)")
    return parser


def _isolate(options: argparse.Namespace) -> int:
    if os.geteuid() != 0:
        sys.exit("bench: run it as root, which it needs to mount in namespaces of its own")
    if not (options.build / "sbxfs").exists():
        sys.exit(f"bench: {options.build} has no sbxfs; build it, or name the build with --build")
    with tempfile.TemporaryDirectory(prefix="sbxfs-bench.", dir="/var/tmp") as top:
        namespaces = "unshare --mount --pid --net --fork --kill-child --mount-proc".split()
        # The shell stays, as the init that reaps orphans.
        command = ["sh", "-c", '"$@"; exit', "init", sys.executable, "-B", *sys.argv]
        process = subprocess.Popen(namespaces + command, env=os.environ | {INSIDE: top})
        try:
            return process.wait(options.timeout)
        except subprocess.TimeoutExpired:
            sys.exit(f"bench: {sys.argv[0]} took more than {options.timeout} s")
        finally:
            process.kill()
            process.wait()


def _enter(options: argparse.Namespace, top: Path) -> Bench:
    run(["ip", "link", "set", "lo", "up"])
    run(["mount", "-t", "tmpfs", "tmpfs", "/dev/shm"])
    os.umask(0o022)
    top.chmod(0o755)  # for the suites that work as an ordinary user
    build = options.build = options.build.resolve()
    data = options.data if options.data and not options.small else top / "data"
    bench = Bench(top / "work", data.resolve(), options)
    for directory in bench.work, bench.data, top / "home":
        directory.mkdir(parents=True, exist_ok=True)
    for name in "SBXFS_POLICY", "XDG_STATE_HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME":
        os.environ.pop(name, None)
    os.environ.update(
        HOME=str(top / "home"),
        SBXFS_STATE_DIR=str(top / "state"),
        LANG="C.UTF-8",
        PATH=f"{build}:{build}/tests/bin:/usr/sbin:/usr/bin:/sbin:/bin:/usr/local/bin",
    )
    (top / "home/.gitconfig").write_text("[user]\nname = Bench\nemail = bench@example.invalid\n")
    os.chdir(bench.work)
    return bench


def main(measure: Callable[[Bench], Iterable[Figure]]) -> None:
    options = common_options(sys.modules["__main__"].__doc__).parse_args()
    if INSIDE not in os.environ:
        sys.exit(_isolate(options))
    output = options.json and options.json.resolve()
    figures = []
    for figure in measure(_enter(options, Path(os.environ[INSIDE]))):
        figures.append(dataclasses.asdict(figure))
        label = f"{figure.column:22}{figure.name:16}" if figure.column else f"{figure.name:52}"
        verdict = figure.target() + (" MISSED" if figure.missed() else "")
        print(f"{label}{figure.number():>9} {figure.unit:14}{verdict:15}{figure.note}", flush=True)
        if output:
            output.write_text(json.dumps(figures, indent=1) + "\n")
