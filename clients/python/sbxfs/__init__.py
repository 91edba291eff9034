"""A client for sbxfs workspaces. sbxfs-control(7) describes the fields and the errors."""

from ._client import Client
from ._errors import ErrorCode, SbxfsError
from ._results import (
    Applied,
    Change,
    Checkpoint,
    Chunk,
    Denial,
    Diff,
    Discarded,
    Entry,
    Output,
    Result,
    Rewound,
    Undone,
    Updated,
)
from ._session import Background, Session
from ._stream import Stream

__all__ = [
    "Applied",
    "Background",
    "Change",
    "Checkpoint",
    "Chunk",
    "Client",
    "Denial",
    "Diff",
    "Discarded",
    "Entry",
    "ErrorCode",
    "Output",
    "Result",
    "Rewound",
    "SbxfsError",
    "Session",
    "Stream",
    "Undone",
    "Updated",
]
