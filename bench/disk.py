"""The disk of the file suites, with the users who work on it and their projects.

It is an ext4 image, so that figures depend neither on the type of the machine's file system nor
on its past. In particular it has a journal. Without one, ext4 steps over each recently freed inode
whenever it makes a file, and unpacking a tree takes several times as long as it did a moment ago.
"""

import contextlib
import dataclasses
import fcntl
import functools
import json
import os
import pwd
import shutil
import stat
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from harness import SOURCE, Bench, Command, run
from workloads import PROJECTS

PATH = "/usr/sbin:/usr/bin:/sbin:/bin:/usr/local/bin"
# The suites commit the journal between runs, and nothing else should write during one.
MOUNT_OPTIONS = "commit=600,barrier=0,noinit_itable"


@dataclasses.dataclass
class Timer:
    """A running timer.py."""

    process: subprocess.Popen[str]

    def time(self, directory: Path, command: str) -> tuple[float, str]:
        """The seconds and the output of a shell command that must succeed."""
        assert self.process.stdin and self.process.stdout
        print(json.dumps([str(directory), command]), file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        if not answer:
            sys.exit(f"bench: the timer ended with status {self.process.wait()} before `{command}`")
        took, status, output = json.loads(answer)
        if status:
            sys.exit(f"bench: `{command}` failed with status {status} in {directory}\n{output}")
        return took, output.replace(str(directory), ".")


@dataclasses.dataclass
class User:
    """Has each project twice: `native` is never watched, and `source` is what subjects serve."""

    account: pwd.struct_passwd
    native: Path
    source: Path
    home: Path

    def command(self, argv: Command, variables: dict[str, str] | None = None) -> list[str | Path]:
        """Runs `argv` as this user, and with nothing of the caller's environment."""
        env = {"PATH": PATH, "HOME": str(self.home), "LANG": "C.UTF-8"} | (variables or {})
        ids = [f"--reuid={self.account.pw_uid}", f"--regid={self.account.pw_gid}"]
        settings = [f"{name}={value}" for name, value in env.items()]
        return ["setpriv", *ids, "--clear-groups", "env", "-i", *settings, *argv]

    def give(self, path: Path) -> None:
        run(["chown", "-hR", f"{self.account.pw_uid}:{self.account.pw_gid}", path])

    @contextlib.contextmanager
    def timer(
        self, prefix: Command = (), variables: dict[str, str] | None = None, cwd: Path = Path("/")
    ) -> Iterator[Timer]:
        """Starts a timer, as the arguments of `prefix` if there is one."""
        argv = [*prefix, "python3", "-ISc", (SOURCE / "bench/timer.py").read_text()]
        with subprocess.Popen(
            self.command(argv, variables), cwd=cwd, text=True,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE,
        ) as process:
            timer = Timer(process)
            timer.time(Path("/"), "true")
            yield timer


class Disk:
    def __init__(self, bench: Bench) -> None:
        self.top = bench.work / "disk"
        self.scratch = self.top / "scratch"
        self.bench = dataclasses.replace(bench, data=self.top / "projects")
        self.warm: set[Path] = set()
        self.mount(bench.data / "disk.ext4")
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.scratch.mkdir()
        self.users = {name: self.add_user(name) for name in ("root", "nobody")}
        self.share_fuse_device()

    def mount(self, image: Path) -> None:
        """It stays mounted until the suite's namespace ends."""
        self.lock = image.open("a")
        fcntl.flock(self.lock, fcntl.LOCK_EX)
        if not image.stat().st_size:
            lazy = "lazy_itable_init=1,lazy_journal_init=1,nodiscard"
            run(["mkfs.ext4", "-qF", "-N", "1000000", "-J", "size=512", "-E", lazy, image, "16G"])
        # Direct I/O, or a file that is dropped from the page cache would be found in the image's.
        losetup = ["losetup", "--find", "--show", "--nooverlap", "--direct-io=on"]
        device = run([*losetup, image]).strip()
        try:
            self.top.mkdir()
            run(["mount", "-t", "ext4", "-o", MOUNT_OPTIONS, device, self.top])
        finally:
            run(["losetup", "--detach", device])  # takes effect at the unmount

    def add_user(self, name: str) -> User:
        own = self.bench.data / name
        user = User(pwd.getpwnam(name), own / "native", own / "source", self.scratch / name)
        shutil.copytree(Path.home(), user.home)
        user.give(user.home)
        return user

    def share_fuse_device(self) -> None:
        """Most distributions let everyone open /dev/fuse. This does so in the suite's namespace."""
        device = self.scratch / "fuse"
        os.mknod(device, stat.S_IFCHR, os.stat("/dev/fuse").st_rdev)
        device.chmod(0o666)
        run(["mount", "--bind", device, "/dev/fuse"])

    def share_build(self, build: Path) -> Path:
        """A path to the build that an ordinary user can follow, wherever the build lies."""
        point = self.bench.work / f"build-{build.stat().st_ino}"
        if not point.exists():
            point.mkdir()
            run(["mount", "--bind", build, point])
        return point

    def prepare(self, user: User, project: str) -> None:
        """Makes the user's two copies of a project, and reads them into the page cache."""
        def copy(to: Path) -> None:
            run(["cp", "-aT", original, to])
            user.give(to)
            if (to / ".git").exists():
                run(user.command(["git", "update-index", "-q", "--refresh"]), cwd=to)

        make = functools.partial(PROJECTS[project], self.bench)
        original = self.bench.prepared(f"original/{project}", make)
        for path in {user.native / project, user.source / project} - self.warm:
            self.bench.prepared(str(path.relative_to(self.bench.data)), copy)
            read = "find . -type f -size +0 -print0 | xargs -0r -n 500 -P 8 cat >/dev/null"
            run(["sh", "-c", read], cwd=path)
            self.warm.add(path)

    def settle(self) -> None:
        run(["sync", "--file-system", self.top])
