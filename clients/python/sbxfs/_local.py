"""A workspace on this machine, reached through `sbxfs ctl`."""

from __future__ import annotations

import contextlib
import json
import subprocess
import tempfile
import threading
from concurrent.futures import Future
from typing import IO, cast

from ._errors import ConnectionLost, SbxfsError, closed_error, error_of
from ._retry import may_have_run
from ._transport import Message, Sink, serialize, unique_name


class Unmatched(ConnectionLost):
    """`sbxfs ctl` could not parse one of several requests, and so could not say which."""


class Child:
    """One `sbxfs ctl`, and a thread that hands out its replies."""

    def __init__(self, command: list[str], cwd: str, sink: Sink | None):
        self._sink = sink
        self._lock, self._writing = threading.Lock(), threading.Lock()
        self._pending: dict[str, Future[Message]] = {}
        self.ended = False
        self._log = tempfile.TemporaryFile()
        try:
            self._process = subprocess.Popen(
                command, cwd=cwd, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._log
            )
        except OSError as error:
            self._log.close()
            raise SbxfsError("unavailable", f"cannot start {command[0]}: {error}") from None
        self._input = cast(IO[bytes], self._process.stdin)
        threading.Thread(target=self._read, name="sbxfs ctl", daemon=True).start()

    def greet(self) -> None:
        """Waits for the workspace, so that a failure to start is not taken for a lost reply."""
        try:
            self.exchange({"op": "profile.list", "id": unique_name()})
        except ConnectionLost as error:
            if (self._process.returncode or 0) > 0:
                raise SbxfsError("unavailable", error.message) from None
            raise ConnectionLost(error.message, sent=False) from None
        except SbxfsError as error:
            if error.code == "unavailable":
                self.kill()
                if may_have_run(error):
                    raise ConnectionLost(error.message, sent=False) from None
                raise

    def exchange(self, request: Message) -> Message:
        line = serialize(request) + b"\n"
        future: Future[Message] = Future()
        with self._lock:
            if self.ended:
                raise ConnectionLost("sbxfs ctl has ended", sent=False)
            if self._pending.setdefault(request["id"], future) is not future:
                raise SbxfsError("invalid_request", "a request with this id is under way")
        # If the child has gone, the reading thread fails the request.
        with self._writing, contextlib.suppress(OSError, ValueError):
            try:
                self._input.write(line)
                self._input.flush()
            except BaseException:
                self.kill()  # half a line would spoil the next request
                raise
        if self._sink and request.get("stream"):
            self._sink.on_started()
        reply = future.result()
        if not reply["ok"]:
            raise error_of(reply)
        return reply

    def kill(self) -> None:
        self.ended = True
        self._process.kill()
        self._process.wait()

    def _read(self) -> None:
        unmatched = None
        with cast(IO[bytes], self._process.stdout) as output, contextlib.suppress(ValueError):
            for line in output:
                message = json.loads(line)
                if "event" in message:
                    if self._sink and message["event"] in ("stdout", "stderr"):
                        self._sink.on_output(message)
                elif "id" not in message:
                    unmatched = message
                    self.kill()
                    break
                else:
                    with self._lock:
                        future = self._pending.pop(message["id"], None)
                    if future:
                        future.set_result(message)
        self._finish(unmatched)

    def _finish(self, unmatched: Message | None) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        self.kill()
        with self._writing, contextlib.suppress(OSError):
            self._input.close()
        with self._log:
            self._log.seek(0)
            said = self._log.read()[-2000:].decode(errors="replace").strip()
        cause = said or f"sbxfs ctl ended with status {self._process.returncode}"
        with self._lock:
            pending, self._pending = self._pending, {}
        for future in pending.values():
            if unmatched and len(pending) == 1:
                future.set_result(unmatched)
            else:
                future.set_exception((Unmatched if unmatched else ConnectionLost)(cause, sent=True))


class Local:
    def __init__(self, command: list[str], cwd: str, sink: Sink | None = None):
        self._command, self._cwd, self._sink = command, cwd, sink
        self._starting = threading.Lock()
        self._child: Child | None = None
        self._closed = False

    def send(self, request: Message, runner: str | None) -> Message:
        child = self._running_child()
        try:
            return child.exchange(request)
        except ConnectionLost as error:
            if error.sent and request.get("stream"):
                raise SbxfsError("command_uncertain", error.message) from None
            if not isinstance(error, Unmatched):
                raise
        with contextlib.closing(Local(self._command, self._cwd)) as alone:
            try:
                alone._running_child()
            except SbxfsError as error:
                raise ConnectionLost(error.message, sent=True) from None
            return alone.send(request, runner)

    def for_stream(self, sink: Sink) -> Local:
        # With a child of its own, a stream that is read slowly holds up nothing else.
        return Local(self._command, self._cwd, sink)

    def close(self) -> None:
        self._closed = True
        if self._child:
            self._child.kill()

    def _running_child(self) -> Child:
        with self._starting:
            if self._closed:
                raise closed_error()
            if not self._child or self._child.ended:
                self._child = Child(self._command, self._cwd, self._sink)
                if self._closed:
                    self._child.kill()
                self._child.greet()
            return self._child
