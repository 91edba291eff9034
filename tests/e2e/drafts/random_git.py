"""usage: random_git.py FIRST-SEED COUNT

Interleaves random commands of git on the host and in a draft. Every edit adds a line that is
found nowhere else, so that lost work shows as a missing line. What must hold:

- Under --pin, each command ends as in a plain copy that runs only the job's, and so does the draft.
- `git fsck` finds nothing wrong on either side.
- `diff` adds no line that only the host has ever had.
- After `apply`, or `apply --branch` and a merge, the host has both sides' lines, unless one of them
  refused.
"""

import collections
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

FILES = ["a", "b", "dir/c", "dir/sub/d"]
STEPS = 14
STATE = (
    "git for-each-ref; git rev-parse HEAD --symbolic-full-name HEAD; git status --porcelain;"
    " git stash list; git ls-files --stage"
)
COMMANDS = {
    "git add -A && git commit -qm work": 5,
    "git add -A": 1,
    "git status": 1,
    "git commit -qa --amend -m amended": 2,
    "git pull -q --no-rebase --no-edit origin main || git merge --abort": 2,
    "git switch -q other": 1,
    "git switch -q main": 1,
    "git switch -qc {name}": 1,
    "git branch -D other": 0.5,
    "git stash -q": 1,
    "git stash pop -q || git reset -q --hard": 1,
    "git reflog expire --expire=now --all && git gc -q --prune=now": 2,
}


def shell(command, where, check=True):
    done = subprocess.run(
        ["bash", "-c", command], cwd=where, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0 or not check, f"{command} in {where}:\n{done.stdout}{done.stderr}"
    return done


def files(top):
    found = {}
    for parent, dirs, names in os.walk(top):
        dirs[:] = [name for name in dirs if name not in (".git", ".sbx")]
        for name in names:
            path = Path(parent, name)
            found[str(path.relative_to(top))] = path.read_text()
    return found


def lines(top):
    return {line for text in files(top).values() for line in text.splitlines()}


class Case:
    def __init__(self, seed, top):
        self.random = random.Random(seed)
        self.is_pinned = seed % 2 == 0
        self.host, self.draft, self.copy = top / "host", top / "draft", top / "copy"
        self.upstream = top / "upstream"
        self.steps = []
        self.seen = set()  # by the job

    def edit(self, who, where):
        name = self.random.choice([*FILES, f"{who}-{len(self.steps)}"])
        line = f"{who} {len(self.steps)}"
        if not (where / name).exists():
            return f"echo {line} >{name}"
        return f"sed -i '{self.random.randint(1, 40)}i {line}' {name}"

    def choose(self, who, where):
        if self.random.random() < 0.4:
            return self.edit(who, where)
        (command,) = self.random.choices(list(COMMANDS), list(COMMANDS.values()))
        return command.format(name=f"{who}-{len(self.steps)}")

    def start(self):
        for name in FILES:
            (self.upstream / name).parent.mkdir(parents=True, exist_ok=True)
            (self.upstream / name).write_text("".join(f"{name} {n}\n" for n in range(40)))
        shell("git init -qb main && git add -A && git commit -qm start", self.upstream)
        shell("git clone -q --no-local upstream host", self.upstream.parent)
        shell("git switch -qc other && echo other >>a && git commit -qam other", self.host)
        shell("git switch -q main", self.host)
        for _ in range(self.random.randint(0, 2)):
            self.host_step()
        shutil.copytree(self.host, self.copy, symlinks=True)
        self.draft.mkdir()
        option = "pin" if self.is_pinned else "draft"
        shell(f"mount.fuse.sbxfs {self.host} {self.draft} -o session=s,{option}", self.host)

    def host_step(self):
        command = self.choose("host", self.host)
        self.steps.append(f"host: {command}")
        if "pull" in command:
            edit = self.edit("upstream", self.upstream)
            shell(f"{edit} && git add -A && git commit -qm upstream", self.upstream)
        shell(command, self.host, check=False)

    def job_step(self, command=None):
        shell("sbxfs sync", self.host)
        self.seen |= lines(self.draft)
        command = command or self.choose("job", self.draft)
        self.steps.append(f"job: {command}")
        done = shell(command, self.draft, check=False)
        self.seen |= lines(self.draft)
        if self.is_pinned:
            twin = shell(command, self.copy, check=False)
            assert done.returncode == twin.returncode, done.stderr + twin.stderr

    def check_draft(self):
        for where in (self.host, self.draft):
            shell("git fsck --strict --no-dangling", where)
        if self.is_pinned:
            assert files(self.draft) == files(self.copy)
            assert shell(STATE, self.draft).stdout == shell(STATE, self.copy).stdout
        patch = shell("sbxfs diff s", self.host).stdout.splitlines()
        added = {line[1:] for line in patch if line.startswith("+host ")}
        assert added <= self.seen, added - self.seen

    def take_files(self):
        """A line of the host's that the job has seen is the job's to remove."""
        wanted = lines(self.host) - self.seen
        wanted |= {line for line in lines(self.draft) if line.startswith("job ")}
        before, view = files(self.host), files(self.draft)
        done = shell("sbxfs apply s", self.host, check=False)
        if done.returncode != 0:
            assert "conflict" in done.stderr, done.stderr
            assert files(self.host) == before
            return "conflict"
        assert wanted <= lines(self.host), wanted - lines(self.host)
        if self.is_pinned:
            assert files(self.draft) == view
        return "applied"

    def take_commits(self):
        commit = "git add -A && git commit --allow-empty -qm"
        self.job_step(f"{commit} job")
        shell(f"{commit} host", self.host)
        wanted = lines(self.host) | {line for line in lines(self.draft) if line.startswith("job ")}
        done = shell("sbxfs apply --branch taken s", self.host, check=False)
        if done.returncode != 0:
            assert not self.is_pinned and "would take it back" in done.stderr, done.stderr
            return "refused"
        tips = shell("git rev-parse taken", self.host), shell("git rev-parse HEAD", self.draft)
        assert tips[0].stdout == tips[1].stdout
        shell("git fsck --strict --no-dangling", self.host)
        if shell("git merge --no-edit taken", self.host, check=False).returncode != 0:
            return "conflict"
        assert wanted <= lines(self.host), wanted - lines(self.host)
        return "merged"

    def run(self):
        self.start()
        for _ in range(STEPS):
            if self.random.random() < 0.5:
                self.host_step()
            else:
                self.job_step()
        self.check_draft()
        outcome = self.take_files() if self.random.random() < 0.4 else self.take_commits()
        shell("sbxfs stop", self.host)
        return outcome


def main():
    first, count = int(sys.argv[1]), int(sys.argv[2])
    for variable in ("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"):
        os.environ[variable] = "2020-01-01T00:00:00Z"
    outcomes = collections.Counter()
    for seed in range(first, first + count):
        case = Case(seed, Path(f"case-{seed}").absolute())
        try:
            outcomes[case.run()] += 1
        except AssertionError:
            print(f"seed {seed}:", *case.steps, sep="\n  ")
            raise
    print(", ".join(f"{number} {outcome}" for outcome, number in sorted(outcomes.items())))
    assert outcomes["applied"] + outcomes["merged"] > 0


if __name__ == "__main__":
    main()
