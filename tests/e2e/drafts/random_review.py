"""usage: random_review.py FIRST-SEED CASES [pinned]

Presses random keys in `sbxfs review` on the random drafts of random_apply.py, and then applies what
is left. Some reviews are undone. Each has one of these sets of decisions:
  keeps    Some are kept. The job's view must stay, and the end must be that of one whole apply.
  drops    Some are dropped. The source must stay.
  mixes    Both. Nothing that is left may conflict unless something did before.
  settles  Both, and all the rest is dropped. The draft must be empty.
"""

import collections
import json
import os
import shutil
import subprocess
import sys
import tty

from random_apply import Case, sbxfs
from trees import DIRECTORY, snapshot

KEYS = {"keeps": "yyY", "drops": "nnN", "mixes": "yyynnnb", "settles": "yyynb"}
IS_PINNED = "pinned" in sys.argv
counts = collections.Counter()


def review(path, keys):
    """Returns the result, or the screen's last words if the decisions were not carried out."""
    ours, theirs = os.openpty()
    tty.setraw(theirs)
    os.write(ours, f"{keys}ay\x03".encode())
    with subprocess.Popen(
        ["sbxfs", "review", "--json", "s", path],
        stdin=theirs,
        stdout=subprocess.PIPE,
        stderr=theirs,
        env={**os.environ, "TERM": "vt100"},
    ) as process:
        os.close(theirs)
        screen = b""
        with open(ours, "rb", buffering=0) as terminal:
            try:
                while block := terminal.read(1 << 16):
                    screen += block
            except OSError:
                pass
        output = process.communicate()[0]
    assert process.returncode in (0, 130), screen[-500:]
    said = [line for line in screen.split(b"sbxfs: ")[1:] if b"left out" not in line]
    return json.loads(output), said and said[0].split(b"\n")[0].decode()


def list_changes():
    items = json.loads(sbxfs("diff", "--json", "s"))["items"]
    return items, {item["path"] for item in items if item["conflict"]}


def check_files(case, items, source):
    """Only a file that is kept changes, and one that is kept whole becomes the draft's."""
    kept = [item for item in items if item["kept"] + item["both"]]
    names = {name.partition("/")[2] for item in kept for name in (item["path"], item["from"] or "")}
    for path in (source.keys() | case.source.keys()) - names:
        old, new = case.source.get(path), source.get(path)
        case.expect(old == new or (old or new)[0] == DIRECTORY, f"{path} was not kept")
    for item in kept if case.kind == "still" else ():
        path = item["path"].partition("/")[2]
        is_whole = not item["dropped"] + item["undecided"]
        case.expect(not is_whole or source.get(path) == case.view.get(path), f"{path} was kept")


def review_case(case, plan):
    case.look()
    items, conflicts = list_changes()
    if not items:
        return conflicts
    keys = "".join(case.random.choices(KEYS[plan] + "s\t\t]]", k=2 * len(items) + 2))
    keys = f"\r{keys}{']' * len(items)}{'N' if plan == 'settles' else ''}"
    case.log.append(f"review {keys!r}")
    result, refusal = review(f"./{case.name}", keys)
    case.log.append(f"{result['items']} {refusal}")
    source, view = snapshot(case.name), snapshot(case.job.top)
    if refusal:
        counts["refused"] += 1
        case.expect("nothing was applied: " in refusal and "meanwhile" not in refusal, refusal)
        case.expect((source, view) == (case.source, case.view), "a refusal changed something")
        return conflicts
    counts[plan] += 1
    counts["files in part"] += sum(
        bool(item["undecided"] and item["kept"] + item["dropped"]) for item in result["items"]
    )
    left, conflicts_left = list_changes()
    case.expect(conflicts or not conflicts_left, f"new conflicts: {conflicts_left}")
    case.expect(bool(left) == bool(result["left"]) or conflicts, f"{left} are left")
    is_still = case.kind in ("still", "touches")
    if is_still or not IS_PINNED:
        case.expect(left or view == source, "the draft does not follow the source")
    case.expect(plan != "drops" or source == case.source, "dropping changed the source")
    if plan == "keeps" and (is_still or (IS_PINNED and not conflicts)):
        case.expect(view == case.view, "keeping changed the draft")
    check_files(case, result["items"], source)
    if result["applied"] + result["dropped"] and case.random.random() < 0.3:
        case.log.append("undo")
        sbxfs("undo")
        case.expect(snapshot(case.name) == case.source, "undo did not restore the source")
        case.expect(snapshot(case.job.top) == case.view, "undo did not restore the draft")
        counts["undone"] += 1
    return conflicts


def run_case(case):
    for _ in range(3):
        sbxfs("sync")
        case.let_job_work()
        case.let_job_work()
        case.let_host_work()
    sbxfs("sync")
    plan = sorted(KEYS)[int(case.name) % len(KEYS)]
    case.look()
    first = case.view, case.source
    conflicts = review_case(case, plan) | review_case(case, plan)
    if list_changes()[1]:
        sbxfs("discard", "s", f"./{case.name}")
    else:
        case.look()
        sbxfs("apply", "s")
        if plan == "keeps" and not conflicts and not IS_PINNED:
            case.view, case.source = first
            case.check_applied(is_whole=True)
        elif case.kind in ("still", "touches"):
            case.expect(snapshot(case.name) == case.view, "the source is not the draft")
    shutil.rmtree(case.name)


def main():
    first, count = int(sys.argv[1]), int(sys.argv[2])
    cases = [Case(seed) for seed in range(first, first + count)]
    if IS_PINNED:
        sbxfs("run", "-s", "s", "--draft", "--pin", "--", "true")
    for case in cases:
        run_case(case)
    print(f"{count} cases:", ", ".join(f"{n} {what}" for what, n in sorted(counts.items())))
    assert all(counts[plan] for plan in KEYS), "some plan never occurred"


main()
