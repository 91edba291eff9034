"""Results, under the names of sbxfs-control(7) and sbxfs-drafts(7). Data is always bytes."""

from __future__ import annotations

from typing import Any, Literal, TypedDict, cast

from ._transport import Message, take_bytes


class _Denial(TypedDict):
    action: str
    path: str
    reason: str
    count: int


class Denial(_Denial, total=False):
    hint: str


class _Result(TypedDict):
    exit_code: int
    reason: Literal["exited", "signaled", "timeout", "aborted", "failed"]
    stdout: bytes
    stderr: bytes
    denials: list[Denial]


class Result(_Result, total=False):
    """How a command ended. With `truncate`, an output can have a part left out before its tail."""

    stdout_omitted: int
    stdout_tail: bytes
    stderr_omitted: int
    stderr_tail: bytes
    more_denials: int
    message: str
    checkpoint_error: str


class Chunk(TypedDict):
    source: Literal["stdout", "stderr"]
    data: bytes


class Output(TypedDict):
    """`offset` is greater than the one asked for if older output has been dropped."""

    output: bytes
    offset: int
    next_offset: int
    running: bool


class _Entry(TypedDict):
    name: str
    type: Literal["file", "directory", "symlink", "other"]
    size: int
    mode: int
    mtime_ms: int


class Entry(_Entry, total=False):
    target: str
    name_base64: str
    target_base64: str


Change = TypedDict(
    "Change",
    {
        "mount": str,
        "path": str,
        "from": "str | None",
        "status": str,
        "old_mode": "str | None",
        "new_mode": "str | None",
        "binary": bool,
        "added": "int | None",
        "removed": "int | None",
        "runs_code": "str | None",
        "conflict": "str | None",
    },
)


class _Noted(TypedDict):
    session: str
    notes: list[str]


class Diff(_Noted):
    items: list[Change]
    digest: str
    patch: bytes


class Applied(_Noted, total=False):
    """With `branch` it has `branches`, and otherwise the counts and the items."""

    dry_run: bool
    applied: int
    left: int
    items: list[Change]
    items_omitted: int
    branches: list[dict[str, Any]]


class Discarded(_Noted):
    discarded: int | None
    left: int


class Updated(_Noted):
    pinned: bool
    updated: bool
    merged: int
    replayed: int
    dropped: int
    previous: int | None


class Undone(_Noted):
    command: str
    undone: bool
    changes: int | None


class Checkpoint(TypedDict):
    number: int
    name: str | None
    time_ms: int
    when: Literal["asked", "before", "during", "after"]
    command: list[str] | None
    files: int
    current: bool


class Rewound(_Noted):
    checkpoint: Checkpoint
    previous: int
    files: int


def result_of(result: Message) -> Result:
    for name in "stdout", "stderr":
        result[name] = take_bytes(result, name)
        if f"{name}_omitted" in result:
            result[f"{name}_tail"] = take_bytes(result, f"{name}_tail")
    return cast(Result, result)
