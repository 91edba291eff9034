"""Repeats a request under one idempotency key, so that it takes effect at most once."""

from __future__ import annotations

import random
import threading
import time
from collections.abc import Callable

from ._errors import ConnectionLost, SbxfsError, closed_error
from ._transport import Message, Transport, unique_name

WITHOUT_EFFECT = frozenset(
    "status profile.list session.list file.read file.list draft.diff checkpoint.list "
    "exec.output exec.wait".split()
)
# These can come before the workspace has looked up the key, and then say nothing about an
# earlier attempt.
INCONCLUSIVE = frozenset(
    "channel_closed client_closed command_expired command_not_admitted connection_failed "
    "credential_forbidden feature_disabled limit_exceeded op_forbidden profile_forbidden "
    "runner_disabled runner_missing runner_offline runner_upgrade_required token_invalid "
    "invalid_request unavailable".split()
)
# A stop is over sooner. A refusal that lasts longer is the reply stored under the key.
STOP_SECONDS = 15


def may_have_run(error: SbxfsError) -> bool:
    if isinstance(error, ConnectionLost):
        return error.sent
    if error.code == "unavailable":
        return bool(error.details.get("unanswered"))
    return error.code == "command_uncertain"


class Backoff:
    """Pauses that grow, until `seconds` are used up."""

    def __init__(self, seconds: float, closed: threading.Event):
        self.left, self._closed, self._next = seconds, closed, 0.05

    def pause(self) -> bool:
        if self.left <= 0:
            return False
        seconds = min(self.left, self._next * random.uniform(0.5, 1))
        self.left -= seconds
        self._next = min(self._next * 2, 2)
        return not self._closed.wait(seconds)


class Requester:
    def __init__(self, transport: Transport, retry_seconds: float):
        self.transport, self.retry_seconds = transport, retry_seconds
        self.closed = threading.Event()
        self.on_close: set[Callable[[], None]] = set()

    def close(self) -> None:
        self.closed.set()
        for close in self.on_close.copy():
            close()
        self.transport.close()

    def send(self, op: str, fields: Message, runner: str | None) -> Message:
        """Gives the whole reply. Fields that are None are left out."""
        request = {name: value for name, value in fields.items() if value is not None}
        request["op"] = op
        request.setdefault("id", unique_name())
        has_effect = op not in WITHOUT_EFFECT
        if has_effect:
            request.setdefault("idempotency_key", unique_name())
        backoff = Backoff(self.retry_seconds, self.closed)
        uncertain, previous = False, None
        while True:
            if self.closed.is_set():
                raise _final(request, closed_error(), uncertain)
            began = time.monotonic()
            try:
                return self.transport.send(request, runner)
            except SbxfsError as caught:
                error = caught
            if may_have_run(error):
                uncertain = has_effect
            else:
                # The time that a command may have spent running is not time spent retrying.
                backoff.left -= time.monotonic() - began
            waited = self.retry_seconds - backoff.left
            if not (_is_passing(request, error, previous, waited) and backoff.pause()):
                raise _final(request, closed_error() if self.closed.is_set() else error, uncertain)
            previous = error.code


def _is_passing(request: Message, error: SbxfsError, previous: str | None, waited: float) -> bool:
    if isinstance(error, ConnectionLost) or error.code == "runner_offline":
        return True
    if request.get("stream") and may_have_run(error):
        return False  # a repeat would get the reply without the output
    if error.code in ("command_uncertain", "command_expired"):
        # From a hub these pass. From the workspace's journal they come again, and are final.
        return error.code != previous
    return may_have_run(error) or (bool(error.details.get("stopping")) and waited < STOP_SECONDS)


def _final(request: Message, error: SbxfsError, uncertain: bool) -> SbxfsError:
    key = {"idempotency_key": request.get("idempotency_key")}
    if uncertain and error.code in INCONCLUSIVE:
        message = f"{request['op']} may have taken effect: {error.message}"
        return SbxfsError("command_uncertain", message, {**key, "cause": error.code})
    details = {**error.details, **key} if error.code == "command_uncertain" else error.details
    return SbxfsError(error.code, error.message, details)
