"""usage: random_pinned.py FIRST-SEED CASES

The cases of random_apply.py under --pin. Nothing that the host does and no `apply` may change what
the job sees, and the source must get the work of both unless there is a conflict.
"""

import os
import shutil
import sys

from random_apply import BATCH, Case, case_of, changes_by_case, sbxfs
from trees import marks_in, snapshot


def look_again(cases, what):
    for case in cases:
        case.expect(snapshot(case.job.top) == case.view, f"{what} has changed the draft")


def without_conflicts(cases):
    changes = changes_by_case()
    refused = [case for case in cases if any(item["conflict"] for item in changes[case.name])]
    for case in refused:
        case.expect(case.kind in ("adds", "works"), f"false conflict: {changes[case.name]}")
    if refused:
        sbxfs("discard", "s", *(f"./{case.name}" for case in refused))
    return [case for case in cases if case not in refused], changes


def apply_parts(cases, changes):
    paths = []
    for case in cases:
        if case.in_parts and changes[case.name]:
            item = case.random.choice(changes[case.name])
            ends = [end for end in (item["path"], item["from"]) if case_of(end) == case.name]
            paths.append(f"./{case.random.choice(ends)}")
            case.log.append(f"apply {paths[-1]}")
    if paths:
        sbxfs("apply", "s", *paths)


def run_batch(seeds):
    cases = everyone = [Case(seed) for seed in seeds]
    os.makedirs("../mnt", exist_ok=True)
    assert os.system("mount.fuse.sbxfs . ../mnt -o session=s,pin") == 0
    for _ in range(3):
        for case in cases:
            case.let_job_work()
            case.look()
            case.let_host_work()
        sbxfs("sync")
        look_again(cases, "the host")
        cases, changes = without_conflicts(cases)
        apply_parts(cases, changes)
        look_again(cases, "a partial apply")
    cases, _ = without_conflicts(cases)
    for case in cases:
        case.look()
    sbxfs("apply", "s")
    look_again(cases, "apply")
    for case in cases:
        result = snapshot(case.name)
        wanted = marks_in(case.view) | marks_in(case.source)
        lost = wanted - case.removed_by_host - case.removed_by_job - marks_in(result)
        case.expect(not lost, f"{lost} are lost")
        is_alone = case.kind in ("still", "touches")
        case.expect(not is_alone or result == case.view, "the source is not the draft")
    assert not changes_by_case()
    assert os.system("fusermount3 -u ../mnt") == 0
    sbxfs("close", "--force", "s")
    for case in everyone:
        shutil.rmtree(case.name)
    return len(cases)


def main():
    first, count = int(sys.argv[1]), int(sys.argv[2])
    starts = range(first, first + count, BATCH)
    applied = sum(run_batch(range(start, min(start + BATCH, first + count))) for start in starts)
    print(f"{count} cases: {applied} applied")
    assert applied > count / 2


if __name__ == "__main__":
    main()
