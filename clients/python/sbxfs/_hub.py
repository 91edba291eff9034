"""Workspaces behind a hub; see sbxfs-protocol(7)."""

from __future__ import annotations

import json
import threading
from collections.abc import Iterator
from urllib.parse import quote

from ._errors import ConnectionLost, SbxfsError, error_of
from ._http import Connections, Endpoint
from ._retry import Backoff, may_have_run
from ._transport import Message, Sink, serialize


class Follower:
    """Reads all of the client's events, and passes on those of one exec.

    The hub keeps a position for each connection, so followers take nothing from each other, as
    long as each connects before its exec is sent and names its position when it connects again.
    """

    def __init__(self, endpoint: Endpoint, exec_id: str, sink: Sink, retry_seconds: float):
        self._connections = Connections(endpoint)
        self._id, self._sink, self._retry_seconds = exec_id, sink, retry_seconds
        self._progress = threading.Condition()
        self._position: int | None = None
        self._error: SbxfsError | None = None
        self._ended = False
        events = self._events()
        next(events)
        threading.Thread(target=self._run, args=[events], name="sbxfs events", daemon=True).start()

    def close(self) -> None:
        self._connections.close()

    def await_event(self, number: int) -> None:
        with self._progress:
            self._progress.wait_for(lambda: self._ended or (self._position or 0) >= number)
            if self._error or (self._position or 0) < number:
                raise self._error or SbxfsError("output_lost", "the stream was closed")

    def _events(self) -> Iterator[Message]:
        """The events of one connection, after an empty one that says that it is made."""
        resuming = self._position is not None
        headers = {"Last-Event-ID": str(self._position)} if resuming else {}
        with self._connections.request("/api/v1/events", None, headers) as response:
            if not resuming:
                self._position = int(response.headers.get("X-Last-Event-Id", ""))
            yield {}
            number = 0
            for line in response:
                if line.startswith(b"id: "):
                    number = int(line[4:])
                elif line.startswith(b"data: "):
                    event = json.loads(line[6:])
                    if event.get("event") == "gap" and resuming:
                        raise SbxfsError("output_lost", "the hub no longer has all of the output")
                    if event.get("id") == self._id:
                        yield event
                    with self._progress:
                        self._position = max(self._position or 0, number)
                        self._progress.notify_all()
        raise ConnectionLost("the hub ended the stream of events", sent=False)

    def _pass_on(self, event: Message) -> None:
        if event.get("event") == "exec.started":
            self._sink.on_started()
        elif event.get("event") in ("stdout", "stderr"):
            self._sink.on_output(event)
        elif event.get("error", {}).get("code") in ("channel_closed", "command_uncertain"):
            # If this reply is lost, a repeat may get a success whose output never arrived.
            raise error_of(event)

    def _run(self, events: Iterator[Message]) -> None:
        closed = self._connections.closed
        backoff = Backoff(self._retry_seconds, closed)
        while not self._error:
            try:
                for event in events:
                    backoff = Backoff(self._retry_seconds, closed)
                    self._pass_on(event)
            except ConnectionLost as error:
                if not backoff.pause():
                    self._error = SbxfsError("output_lost", error.message)
                events = self._events()
            except SbxfsError as error:
                self._error = error
        with self._progress:
            self._ended = True
            self._progress.notify_all()
        if not closed.is_set():
            self._sink.on_lost(self._error)


class Hub:
    def __init__(self, endpoint: Endpoint, retry_seconds: float, sink: Sink | None = None):
        self._connections = Connections(endpoint)
        self._endpoint, self._retry_seconds, self._sink = endpoint, retry_seconds, sink
        self._follower: Follower | None = None

    def send(self, request: Message, runner: str | None) -> Message:
        if not (self._sink and request.get("stream")):
            return self._post(request, runner)
        is_first = not self._follower
        follower = self._follower = self._follower or Follower(
            self._endpoint, request["id"], self._sink, self._retry_seconds
        )
        try:
            return self._post(request, runner, follower)
        except SbxfsError as error:
            if is_first and not may_have_run(error):
                # Events that go missing before the next attempt are not this command's.
                follower.close()
                self._follower = None
            raise

    def for_stream(self, sink: Sink) -> Hub:
        return Hub(self._endpoint, self._retry_seconds, sink)

    def close(self) -> None:
        self._connections.close()
        if follower := self._follower:
            follower.close()

    def _post(
        self, request: Message, runner: str | None, follower: Follower | None = None
    ) -> Message:
        path = f"/api/v1/runners/{quote(runner or 'any', safe='')}/requests"
        headers = {"Content-Type": "application/json"}
        with self._connections.request(path, serialize(request), headers) as response:
            reply: Message = json.loads(response.read())
            last_event = int(response.headers.get("X-Last-Event-Id", 0))
        if not isinstance(reply, dict) or "ok" not in reply:
            raise SbxfsError("connection_failed", "the answer is not that of an sbxfs hub")
        if follower and last_event:
            follower.await_event(last_event)
        if not reply["ok"]:
            raise error_of(reply)
        return reply
