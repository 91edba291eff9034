"""What the file suites compare with native: ways to run sbxfs, and other file systems."""

import abc
import contextlib
import dataclasses
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import trees
from disk import PATH, Disk, Timer
from harness import run
from workloads import TARGETS

# A timer, and the path at which it finds the project.
Place = tuple[Timer, Path]


@dataclasses.dataclass(kw_only=True)
class Subject(abc.ABC):
    user: str = "root"
    rows: str = ""  # a regular expression for the rows that it runs, unless --rows names them
    baseline_rows: str | None = None  # the same for the baseline, if it runs beside this subject
    targets: dict[str, float] = dataclasses.field(default_factory=dict)

    @contextlib.contextmanager
    def serve(self, disk: Disk, project: str, outside: Timer) -> Iterator[Place]:
        """Starts afresh, and leaves nothing running. `outside` is the user's native timer."""
        user = disk.users[self.user]
        with tempfile.TemporaryDirectory(dir=disk.scratch) as scratch:
            user.give(Path(scratch))
            yield from self.start(disk, user.source / project, Path(scratch), outside)

    @abc.abstractmethod
    def start(self, disk: Disk, project: Path, scratch: Path, outside: Timer) -> Iterator[Place]:
        """Yields once."""


@dataclasses.dataclass(kw_only=True)
class Ours(Subject):
    build: Path | None = None  # that of --build, unless this is the baseline
    passthrough: bool = True

    def variables(self, disk: Disk, scratch: Path) -> dict[str, str]:
        build = disk.share_build(self.build or disk.bench.options.build)
        found = {"PATH": f"{build}:{PATH}", "SBXFS_STATE_DIR": str(scratch / "state")}
        return found if self.passthrough else found | {"SBXFS_NO_PASSTHROUGH": "1"}


@dataclasses.dataclass(kw_only=True)
class Mounted(Ours):
    """A bare mount."""

    patterns: int = 100
    options: str = "rw"

    def start(self, disk: Disk, project: Path, scratch: Path, outside: Timer) -> Iterator[Place]:
        user, policy, point = disk.users[self.user], scratch / "policy.yaml", scratch / "point"
        variables = self.variables(disk, scratch)
        policy.write_text(trees.policy_text(project.parent, self.patterns))
        point.mkdir()
        mount: list[str | Path] = ["mount.fuse.sbxfs", policy, point]
        run(user.command([*mount, "-o", f"session=bench,{self.options}"], variables))
        try:
            yield outside, point / "w" / project.name
        finally:
            run(["umount", "--lazy", point])
            run(user.command(["sbxfs", "stop", "-p", policy], variables))


@dataclasses.dataclass(kw_only=True)
class Sandboxed(Ours):
    """`sbxfs run` in the project, under the built-in policy."""

    flags: str = ""

    def start(self, disk: Disk, project: Path, scratch: Path, outside: Timer) -> Iterator[Place]:
        user = disk.users[self.user]
        variables = self.variables(disk, scratch)
        sandbox = ["sbxfs", "run", "-q", "-s", "bench", *self.flags.split(), "--"]
        try:
            with user.timer(sandbox, variables, project) as inside:
                yield inside, project
        finally:
            run(user.command(["sbxfs", "stop"], variables), cwd=project)


@dataclasses.dataclass(kw_only=True)
class Other(Subject):
    """Another file system. Root mounts it."""

    command: str  # the mount point is added

    def start(self, disk: Disk, project: Path, scratch: Path, outside: Timer) -> Iterator[Place]:
        for name in "point", "upper", "work":
            (scratch / name).mkdir()
        disk.users[self.user].give(scratch)
        words = [word.format(source=project.parent, top=scratch) for word in self.command.split()]
        if not shutil.which(words[0]):
            sys.exit(f"bench: {words[0]} is not installed; install it, or choose --subjects")
        with (scratch / "log").open("w") as log:
            if subprocess.call([*words, scratch / "point"], stdout=log, stderr=log):
                sys.exit(f"bench: {words[0]} failed: {(scratch / 'log').read_text()}")
        try:
            yield outside, scratch / "point" / project.name
        finally:
            run(["umount", "--lazy", scratch / "point"])


LAYERS = "lowerdir={source},upperdir={top}/upper,workdir={top}/work"
OVERLAYFS = f"mount -t overlay -o {LAYERS} overlay"
PEERS: dict[str, Subject] = {
    "bindfs": Other(command="bindfs {source}"),
    "mergerfs": Other(
        command="mergerfs -o cache.files=auto-full,cache.attr=3600,cache.entry=3600,"
        "cache.negative_entry=3600,cache.readdir=true,cache.symlinks=true,minfreespace=1M {source}"
    ),
    "fuse-overlayfs": Other(command=f"fuse-overlayfs -o {LAYERS}"),
}
USER_TARGETS = TARGETS | {"write-4k": 3.5}
