"""What a local workspace and a hub have in common."""

from __future__ import annotations

import base64
import json
import uuid
from typing import Any, Protocol

from ._errors import SbxfsError

Message = dict[str, Any]


class Sink(Protocol):
    """Takes what happens to one streaming exec."""

    def on_started(self) -> None:
        """From now on, exec.stdin and exec.abort find the command."""

    def on_output(self, event: Message) -> None:
        """Blocks while too much is unread, which slows the command."""

    def on_lost(self, error: SbxfsError) -> None:
        """The rest of the output cannot be had."""


class Transport(Protocol):
    def send(self, request: Message, runner: str | None) -> Message:
        """Makes one attempt. Gives a reply whose `ok` is true, or raises SbxfsError."""

    def for_stream(self, sink: Sink) -> Transport:
        """A transport of its own for one streaming exec and the requests that act on it."""

    def close(self) -> None:
        """Makes the attempts under way fail, and all later ones."""


def unique_name() -> str:
    return uuid.uuid4().hex


def serialize(request: Message) -> bytes:
    try:
        return json.dumps(request, allow_nan=False).encode()
    except (TypeError, ValueError) as error:
        raise SbxfsError("invalid_request", f"the request is not JSON: {error}") from None


def as_bytes(data: bytes | str) -> bytes:
    return data.encode(errors="surrogateescape") if isinstance(data, str) else data


def encode(data: bytes) -> str:
    return base64.b64encode(data).decode()


def take_bytes(result: Message, name: str) -> bytes:
    """Removes a field that comes either as text or as NAME_base64, and gives its bytes."""
    text: str = result.pop(name, "")
    return base64.b64decode(result.pop(f"{name}_base64", "")) or text.encode()
