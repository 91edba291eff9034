"""usage: random_apply.py FIRST-SEED CASES

Tries `sbxfs apply` on random drafts. It starts in the source, with the draft of session "s" mounted
at ../mnt. Each case has a directory of its own, and a batch of them shares each command.

What the host does between the job's changes depends on the case:
  still    Nothing. The source must end up as the job saw it, and nothing may conflict.
  touches  It changes only times. The same must hold.
  adds     It adds files of its own. They must survive, and must show in the draft.
  works    Anything. There must be a conflict, or the source must have the work of both.
"""

import collections
import json
import os
import random
import re
import shutil
import subprocess
import sys

from trees import DIRECTORY, Editor, marks_in, marks_of, snapshot

BATCH = 25
HOSTS = {"still": None, "touches": ("touch",), "adds": ("add",), "works": Editor.ALL}
counts = collections.Counter()


def sbxfs(*words, status=0):
    done = subprocess.run(["sbxfs", *words], capture_output=True, text=True, check=False)
    assert done.returncode == status, f"sbxfs {' '.join(words)}: {done.stderr}"
    return done.stdout


class Case:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.name = str(seed)
        self.kind = self.random.choice(["still", "still", "touches", "adds", "works", "works"])
        self.log = []
        self.job = Editor("job", f"../mnt/{seed}", self.random, self.log)
        self.host = Editor("host", self.name, self.random, self.log)
        self.removed_by_job, self.removed_by_host = set(), set()
        self.in_parts = self.random.random() < 0.5
        os.mkdir(self.name)
        self.host.change(Editor.FILLING, self.random.randint(4, 20))

    def let_job_work(self):
        self.removed_by_job |= self.job.change(Editor.ALL, self.random.randint(1, 6))

    def let_host_work(self):
        if HOSTS[self.kind]:
            count = self.random.randint(0, 2) if self.kind == "works" else 4
            self.removed_by_host |= self.host.change(HOSTS[self.kind], count)

    def look(self):
        self.view, self.source = snapshot(self.job.top), snapshot(self.name)

    def expect(self, holds, what):
        if holds:
            return
        lines = [f"seed {self.name}, where the host {self.kind}: {what}", *self.log]
        for title, tree in (
            ("the draft before", self.view),
            ("the source before", self.source),
            ("the draft now", snapshot(self.job.top)),
            ("the source now", snapshot(self.name)),
        ):
            lines.append(title)
            for path, (kind, mode, data) in sorted(tree.items()):
                lines.append(f"  {path} {kind} {mode:o} {b' '.join(sorted(marks_of(data)))}")
        sys.exit("\n".join(lines))

    def check_still_shown(self):
        """The job's files stay in its view, whatever the host has done."""
        own = {mark for mark in self.job.marks if mark.startswith(b"@job")}
        self.look()
        self.expect(own - self.removed_by_host <= marks_in(self.view), "the job's work vanished")
        if self.kind != "adds":
            return
        shown = marks_in(self.view) | self.removed_by_job
        for path, (_, _, data) in self.source.items():
            above = [path[:at] for at, letter in enumerate(path) if letter == "/"]
            is_open = all(self.view.get(each, ("",))[0] == DIRECTORY for each in above)
            # A directory that was moved into a removed one's place is known to hide that one.
            if is_open and self.job.moved_to.isdisjoint(above):
                self.expect(marks_of(data) <= shown, f"the draft hides the host's {path}")

    def check_applied(self, is_whole):
        result, view = snapshot(self.name), snapshot(self.job.top)
        if self.kind in ("still", "touches"):
            self.expect(view == self.view, "the draft has changed")
            self.expect(not is_whole or result == self.view, "the source is not the draft")
        elif self.kind == "adds":
            self.expect(self.view.items() <= view.items(), "the draft has changed")
        if not is_whole:
            return
        self.expect(view == result, "the draft does not follow the source")
        marks = marks_in(result)
        lost = (marks_in(self.view) - self.removed_by_host) - marks
        self.expect(not lost, f"the draft's {lost} are lost")
        lost = (marks_in(self.source) - self.removed_by_job - self.removed_by_host) - marks
        self.expect(not lost, f"the host's {lost} are lost")
        back = marks - marks_in(self.view) - marks_in(self.source)
        self.expect(not back, f"{back} came back")
        for path, (kind, _, data) in self.view.items():
            own = {mark for mark in marks_of(data) if mark.startswith(b"@job")}
            there = marks_of(result[path][2]) if path in result else set()
            self.expect(own - self.removed_by_host <= there, f"{path} lacks the job's work")
            if self.kind == "adds":
                self.expect(result.get(path) == self.view[path], f"{path} is not the draft's")
            elif kind != DIRECTORY and path in result and self.source.get(path) == self.view[path]:
                self.expect(result[path] == self.view[path], f"{path}, which agreed, has changed")


def case_of(path):
    return path and path.split("/")[0]


def changes_by_case():
    found = collections.defaultdict(list)
    for item in json.loads(sbxfs("diff", "--json", "s"))["items"]:
        found[case_of(item["path"])].append(item)
    return found


def set_conflicts_aside(cases):
    """A conflict must change nothing, and must have a cause. Returns the other cases."""
    changes = changes_by_case()
    conflicts = {
        case: [(item["path"], item["conflict"]) for item in changes[case.name] if item["conflict"]]
        for case in cases
    }
    refused = [case for case in cases if conflicts[case]]
    if refused:
        sbxfs("apply", "s", status=1)
    for case in refused:
        # The host's new file is in the way if the job has put a file in its directory's place.
        in_the_way = all("replaced this directory" in why for _, why in conflicts[case])
        has_cause = case.kind == "works" or (case.kind == "adds" and in_the_way)
        case.expect(has_cause, f"false conflict: {conflicts[case]}")
        case.expect(snapshot(case.name) == case.source, "a conflict changed the source")
        case.expect(snapshot(case.job.top) == case.view, "a conflict changed the draft")
    if refused:
        sbxfs("discard", "s", *(f"./{case.name}" for case in refused))
    for case in refused:
        case.expect(snapshot(case.job.top) == case.source, "discard left something")
    counts["conflicts"] += len(refused)
    return [case for case in cases if not conflicts[case]], changes


def apply_parts(cases, changes):
    chosen = []
    for case in cases:
        if case.in_parts and changes[case.name]:
            item = case.random.choice(changes[case.name])
            # A file may look like a renamed one of another case.
            ends = [end for end in (item["path"], item["from"]) if case_of(end) == case.name]
            path = case.random.choice(ends)
            path = os.path.dirname(path) if case.random.random() < 0.2 else path
            case.log.append(f"apply {path}")
            chosen.append((case, f"./{path}"))
    if not chosen:
        return
    words = ["sbxfs", "apply", "s", *(path for _, path in chosen)]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    for case, _ in chosen:
        is_named = re.search(rf"[ /]{case.name}/", done.stderr)
        case.expect(not is_named, f"refused in part: {done.stderr}")
    assert done.returncode == 0, done.stderr
    counts["partial applies"] += len(chosen)
    for case in cases:
        case.check_applied(is_whole=False)


def run_batch(seeds):
    cases = everyone = [Case(seed) for seed in seeds]
    for _ in range(3):
        for _ in range(2):
            sbxfs("sync")
            for case in cases:
                case.let_job_work()
                case.let_host_work()
        sbxfs("sync")
        for case in cases:
            case.check_still_shown()
        cases, changes = set_conflicts_aside(cases)
        apply_parts(cases, changes)
    for case in cases:
        case.look()
    cases, _ = set_conflicts_aside(cases)
    sbxfs("apply", "s")
    for case in cases:
        case.check_applied(is_whole=True)
        counts[f"applied where the host {case.kind}"] += 1
    assert not changes_by_case()
    for case in everyone:
        shutil.rmtree(case.name)


def main():
    first, count = int(sys.argv[1]), int(sys.argv[2])
    for start in range(first, first + count, BATCH):
        run_batch(range(start, min(start + BATCH, first + count)))
    print(f"{count} cases:", ", ".join(f"{n} {what}" for what, n in sorted(counts.items())))
    assert count < 100 or len(counts) == len(HOSTS) + 2, "some outcome never occurred"


if __name__ == "__main__":
    main()
