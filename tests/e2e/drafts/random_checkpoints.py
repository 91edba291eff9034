"""usage: random_checkpoints.py SEED CASES

Changes a mounted draft at random, and takes checkpoints, rewinds, forks and restarts in between.
After a rewind or a fork, the files and the output of `diff` must be as they were at the checkpoint.
"""

import contextlib
import json
import os
import random
import shutil
import stat
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

NAMES = "abcd"
ROUNDS = 15


def sbxfs(*arguments: str) -> str:
    done = subprocess.run(["sbxfs", *arguments], capture_output=True, text=True, check=False)
    assert done.returncode == 0, (arguments, done.stderr)
    return done.stdout


def picture(top: Path) -> dict[str, object]:
    found: dict[str, object] = {}
    first_names: dict[int, str] = {}
    for path in sorted(top.rglob("*")):
        name = str(path.relative_to(top))
        if name.startswith(".sbx"):
            continue
        st = path.lstat()
        facts: list[object] = [st.st_mode]
        if stat.S_ISLNK(st.st_mode):
            facts.append(path.readlink())
        elif not stat.S_ISFIFO(st.st_mode):
            facts.append({key: os.getxattr(path, key) for key in os.listxattr(path)})
        if stat.S_ISREG(st.st_mode):
            facts.append(hash(path.read_bytes()))
        if not stat.S_ISDIR(st.st_mode):
            facts += [st.st_mtime_ns, st.st_nlink, first_names.setdefault(st.st_ino, name)]
        found[name] = facts
    return found


class Case:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.source = Path(f"source-{seed}").absolute()
        self.mount = Path(f"mount-{seed}").absolute()
        self.session = "s"
        self.open_files: list[int] = []
        self.source.mkdir()
        self.mount.mkdir()

    def path(self, top: Path) -> Path:
        path = top
        for _ in range(self.random.randint(1, 3)):
            if not path.is_dir():
                break
            path /= self.random.choice(NAMES)
        return path

    def open(self, path: Path) -> int:
        return os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW)

    def write(self, fd: int) -> None:
        if stat.S_ISREG(os.fstat(fd).st_mode):
            os.write(fd, self.random.randbytes(self.random.choice([3, 3, 3, 140000])))

    def append(self, path: Path) -> None:
        self.open_files.append(self.open(path))
        self.write(self.open_files[-1])
        if self.random.random() < 0.8:
            os.close(self.open_files.pop())

    def fill(self, path: Path) -> None:
        """So many files that a fork defers the directory."""
        (path / "a").mkdir(parents=True)
        for number in range(33):
            (path / "a" / f"{number}").write_text(f"{number}")

    def change(self, top: Path) -> None:
        path, other = self.path(top), self.path(top)
        changes: list[Callable[[], object]] = [
            *[lambda: self.append(path), path.mkdir, lambda: path.rename(other)] * 3,
            path.unlink,
            lambda: self.fill(path),
            lambda: shutil.rmtree(path),
            lambda: os.link(path, other, follow_symlinks=False),
            lambda: path.symlink_to(f"nowhere-{self.random.randrange(3)}"),
            lambda: os.mkfifo(path),
            lambda: path.chmod(self.random.choice([0o700, 0o755, 0o555])),
            lambda: os.setxattr(path, "user.note", self.random.randbytes(2)),
            lambda: os.removexattr(path, "user.note"),
            lambda: os.truncate(path, 2),
            lambda: os.utime(path, (5, self.random.randrange(99)), follow_symlinks=False),
            lambda: [self.write(fd) for fd in self.open_files],
        ]
        with contextlib.suppress(OSError):
            self.random.choice(changes if not path.is_fifo() else [path.unlink])()

    def close_files(self) -> None:
        while self.open_files:
            os.close(self.open_files.pop())

    def attach(self) -> None:
        options = f"session={self.session},draft"
        subprocess.run(["mount.fuse.sbxfs", self.source, self.mount, "-o", options], check=True)

    def detach(self) -> None:
        self.close_files()
        subprocess.run(["umount", self.mount], check=True)

    def state(self) -> dict[str, object]:
        return picture(self.mount) | {"/diff": sbxfs("diff", "--name-status", self.session)}

    def expect(self, wanted: dict[str, object]) -> None:
        found = self.state()
        wrong = {key for key in wanted | found if wanted.get(key) != found.get(key)}
        assert not wrong, {key: (wanted.get(key), found.get(key)) for key in sorted(wrong)}

    def run(self) -> None:
        for _ in range(60):
            self.change(self.source)
        self.close_files()
        untouched = picture(self.source)
        os.chdir(self.source)
        self.attach()
        saved: dict[str, dict[str, object]] = {}
        for _ in range(ROUNDS):
            for _ in range(self.random.randrange(25)):
                self.change(self.mount)
            number = json.loads(sbxfs("checkpoint", "--json", self.session))["checkpoint"]["number"]
            saved[str(number)] = self.state()
            target = self.random.choice(list(saved))
            step = self.random.choice(["none", "none", "rewind", "rewind", "fork", "stop"])
            print(self.session, number, step, target, flush=True)
            if step == "rewind":
                self.close_files()
                sbxfs("rewind", self.session, target)
                self.expect(saved[target])
            elif step != "none":
                self.detach()
                if step == "fork":
                    sbxfs("fork", f"{self.session}@{target}", self.session + "f")
                    self.session += "f"
                    # Nothing looks at it yet, so the next changes meet deferred directories.
                    saved = {"1": saved[target]}
                else:
                    sbxfs("stop")
                self.attach()
                if step == "fork" and self.random.random() < 0.4:
                    for _ in range(10):
                        self.change(self.mount)
                    self.close_files()
                    sbxfs("rewind", self.session, "1")
                    self.expect(saved["1"])
        self.close_files()
        for target, wanted in saved.items():
            sbxfs("rewind", self.session, target)
            self.expect(wanted)
        self.detach()
        sbxfs("stop")
        assert picture(self.source) == untouched


def main() -> None:
    first, count = map(int, sys.argv[1:])
    top = Path.cwd()
    for seed in range(first, first + count):
        print("seed", seed, flush=True)
        os.chdir(top)
        Case(seed).run()


if __name__ == "__main__":
    main()
