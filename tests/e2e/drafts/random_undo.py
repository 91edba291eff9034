"""usage: random_undo.py FIRST-SEED CASES [COMMAND...]

Tries `sbxfs undo` on the random drafts of random_apply.py, and starts in the same place. The job
works between several applies. Undoing them must bring back each earlier source in turn, and must
never change what the job sees. Undoing a discard must bring back what the job saw.
COMMAND runs once the source of a batch is filled.
"""

import shutil
import subprocess
import sys

from random_apply import BATCH, Case, changes_by_case, sbxfs
from trees import snapshot


def work(cases):
    for case in cases:
        case.let_job_work()
        case.look()


def some_paths(cases):
    changes = changes_by_case()
    items = [case.random.choice(changes[case.name]) for case in cases if changes[case.name]]
    return [f"./{item['path']}" for item in items]


def run(cases, *words):
    for case in cases:
        case.log.append(" ".join(words[:2]) + (" in part" if words[2:] else ""))
    return sbxfs(*words)


def expect_trees(cases, sources):
    for case, source in zip(cases, sources, strict=True):
        case.expect(snapshot(case.name) == source, "the source is not as it was")
        case.expect(snapshot(case.job.top) == case.view, "the draft is not as it was")


def run_batch(seeds):
    cases = [Case(seed) for seed in seeds]
    sbxfs("sync")
    if sys.argv[3:]:
        subprocess.run(sys.argv[3:], check=True)
    history = []
    for is_whole in False, True, True:
        work(cases)
        sources = [case.source for case in cases]
        paths = [] if is_whole else some_paths(cases)
        run(cases, "discard", "s", *paths)
        run(cases, "undo")
        expect_trees(cases, sources)
        run(cases, "apply", "s", *paths)
        history.append(sources)
    for sources in reversed(history):
        run(cases, "undo")
        expect_trees(cases, sources)
        work(cases)
    run(cases, "apply", "s")
    expect_trees(cases, [case.view for case in cases])
    for case in cases:
        shutil.rmtree(case.name)


def main():
    first, count = int(sys.argv[1]), int(sys.argv[2])
    for start in range(first, first + count, BATCH):
        run_batch(range(start, min(start + BATCH, first + count)))


main()
