"""The rows of the file suites."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

import projects
import trees
from harness import Bench
from projects import NEEDLE

PROJECTS: dict[str, Callable[[Bench, Path], None]] = {
    "archive": projects.make_archive,
    "big": projects.make_big,
    "branches": projects.make_branches,
    "c": projects.make_c,
    "headers": projects.make_headers,
    "large": trees.make_large_repository,
    "node": projects.make_node,
    "npm": projects.make_npm,
    "python": projects.make_python,
    "typescript": projects.make_typescript,
}


@dataclasses.dataclass
class Row:
    """Its commands run in the order of the fields. Each must succeed, and print what it does
    natively. Only `command` and `finish` are timed."""

    project: str
    command: str
    check: str = ""
    finish: str = ""
    litter: str = ""  # a path in the project that is removed before `command`
    warm_up: bool = True  # whether a new mount first gets a run that does not count
    cold: bool = False  # whether each run has a new mount
    reads: str = ""  # a path in the project that is first dropped from the source's page cache
    runs: int = 6  # the fewest; half for a subject with no target here and no baseline in every row


# Not every peer keeps inode numbers, and git would then read each file again.
STATUS = "git -c core.checkStat=minimal --no-optional-locks status --porcelain"
WALK = "find . -type f -size +1k"
GREP = f"grep -rc --exclude-dir=.git {NEEDLE} ."
RIPGREP = f"rg {NEEDLE} ."
READ = "dd if=big of=/dev/null status=none bs="
WRITE = "dd if=/dev/zero of=w status=none bs="
NPM_CI = "npm ci --offline --no-audit --no-fund --no-update-notifier --loglevel=error"


def writing(project: str, command: str, check: str, finish: str, litter: str) -> Row:
    return Row(project, command, check, finish, litter, warm_up=False, runs=5)


ROWS = {
    "stat": Row("headers", WALK),
    "status": Row("headers", STATUS),
    "grep": Row("headers", GREP),
    "rg": Row("headers", RIPGREP),
    "untar": writing("archive", "mkdir u && tar -xf tree.tar -C u", "cat u/last", "rm -r u", "u"),
    "build": writing("c", "make -s unit0.o", "ls *.o", "rm *.o", "*.o"),
    "build-parallel": writing("c", "make -s -j4", "ls *.o", "rm *.o", "*.o"),
    "read-1M": Row("big", f"{READ}1M"),
    "read-4k": Row("big", f"{READ}4k"),
    "write-1M": writing("archive", f"{WRITE}1M count=64", "stat -c %s w", "rm w", "w"),
    "write-4k": writing("archive", f"{WRITE}4k count=25000", "stat -c %s w", "rm w", "w"),
    "switch": Row("branches", "git switch -q other", "cat BRANCH", "git switch -q main"),
    "clone": Row(
        "branches", "git clone -q --no-hardlinks . copy", "find copy -name '*.h' | wc -l",
        litter="copy", warm_up=False, runs=3,
    ),
    # npm's cache starts empty each time, as in a new session.
    "npm-ci": Row(
        "npm", f'{NPM_CI} --cache "$HOME/npm" >/dev/null',
        'find node_modules -name "*.js" | wc -l && rm -r "$HOME/npm"',
        litter="node_modules", warm_up=False, runs=3,
    ),
    "python-import": Row("python", "python3 -c 'import library; print(library.COUNT)'"),
    "node-require": Row("node", "node main.js"),
    "tsc": Row("typescript", "node node_modules/typescript/bin/tsc --listFiles", runs=3),
    "stat-100k": Row("large", WALK),
    "status-100k": Row("large", STATUS),
    "first-grep": Row("headers", GREP, cold=True),
    "first-rg": Row("headers", RIPGREP, cold=True),
    "cold-stat": Row("headers", WALK, cold=True),
    "cold-status": Row("headers", STATUS, cold=True, reads=".git/index"),
    "cold-grep": Row("headers", GREP, cold=True, reads=".", runs=4),
    "cold-read-1M": Row("big", f"{READ}1M", cold=True, reads="big"),
    "cold-stat-100k": Row("large", WALK, cold=True, runs=3),
}

# Time divided by native. A subject can have others in their place.
TARGETS = {
    "stat": 1.1, "status": 1.15, "grep": 2.8, "rg": 2.8, "untar": 3.5, "switch": 2.0,
    "npm-ci": 1.25, "build": 1.05, "build-parallel": 1.05, "read-1M": 1.15, "read-4k": 1.15,
    "write-1M": 1.3, "write-4k": 1.6, "stat-100k": 1.1, "status-100k": 1.15,
}
# Time divided by that of the baseline or of a peer. A tenth is allowed for noise.
NO_SLOWER = 1.1
BASELINE_TARGETS = {"first-grep": 0.5, "first-rg": 0.5}
