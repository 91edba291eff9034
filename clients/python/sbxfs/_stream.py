"""A command whose input and output pass while it runs."""

from __future__ import annotations

import base64
import collections
import contextlib
import threading
from collections.abc import Iterator

from ._errors import SbxfsError, closed_error
from ._results import Chunk, Result, result_of
from ._retry import Requester
from ._transport import Message, as_bytes, encode, unique_name

UNREAD_LIMIT = 16 << 20
FRAME = 64 << 10
# close() waits this long for the command to be killed.
CLOSE_SECONDS = 5


class Inbound:
    """The output that has not been read, and how the command ended."""

    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.chunks: collections.deque[Chunk] = collections.deque()
        self.unread = 0
        self.started = self.aborted = False
        self.outcome: Message | SbxfsError | None = None
        self.lost = False

    def on_started(self) -> None:
        with self.changed:
            self.started = True
            self.changed.notify_all()

    def on_output(self, event: Message) -> None:
        data = base64.b64decode(event["data"])
        with self.changed:
            # The reply to an abort comes behind the output, so that must flow.
            self.changed.wait_for(lambda: self.unread < UNREAD_LIMIT or self.aborted)
            if self.outcome is None:
                self.chunks.append({"source": event["event"], "data": data})
                self.unread += len(data)
                self.changed.notify_all()

    def on_lost(self, error: SbxfsError) -> None:
        self.lost = True
        self.finish(error)

    def finish(self, outcome: Message | SbxfsError) -> None:
        with self.changed:
            if self.outcome is None:
                self.outcome = outcome
            self.changed.notify_all()

    def take(self) -> Chunk | None:
        with self.changed:
            self.changed.wait_for(lambda: self.chunks or self.outcome is not None)
            if not self.chunks:
                return None
            self.unread -= len(self.chunks[0]["data"])
            self.changed.notify_all()
            return self.chunks.popleft()

    def await_start(self) -> None:
        with self.changed:
            self.changed.wait_for(lambda: self.started or self.outcome is not None)

    def await_end(self) -> None:
        with self.changed:
            self.changed.wait_for(lambda: self.outcome is not None)

    def release(self) -> None:
        with self.changed:
            self.aborted = True
            self.changed.notify_all()


class Stream:
    """Iterate for the output. Leaving a `with` block kills the command if it still runs."""

    def __init__(self, parent: Requester, runner: str | None, fields: Message):
        self._inbound = Inbound()
        self._requester = Requester(
            parent.transport.for_stream(self._inbound), parent.retry_seconds
        )
        self._runner, self._id = runner, unique_name()
        self._writing = threading.Lock()
        self._parent = parent
        parent.on_close.add(self.close)
        if parent.closed.is_set():
            self._requester.close()
        request = {**fields, "id": self._id, "stream": True}
        threading.Thread(target=self._run, args=[request], name="sbxfs exec", daemon=True).start()
        threading.Thread(target=self._clean_up, name="sbxfs stream", daemon=True).start()

    def __enter__(self) -> Stream:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Chunk]:
        """Raises after the last chunk if the request failed, or if output is missing."""
        while chunk := self._inbound.take():
            yield chunk
        if isinstance(self._inbound.outcome, SbxfsError):
            raise self._inbound.outcome

    def wait(self) -> Result:
        """Waits for the end. The result has the output that was not read by iterating."""
        chunks = list(self)
        assert isinstance(self._inbound.outcome, dict)
        result = result_of(dict(self._inbound.outcome))
        result["stdout"] = b"".join(c["data"] for c in chunks if c["source"] == "stdout")
        result["stderr"] = b"".join(c["data"] for c in chunks if c["source"] == "stderr")
        return result

    def write(self, data: bytes | str) -> None:
        """Returns when the command has caught up with its input."""
        data = as_bytes(data)
        with self._writing:
            for start in range(0, len(data), FRAME):
                self._control("exec.stdin", data=encode(data[start : start + FRAME]))

    def end(self) -> None:
        """Ends the command's input."""
        with self._writing, self._unless_ended():
            self._control("exec.stdin", eof=True)

    def resize(self, columns: int, rows: int) -> None:
        self._control("exec.resize", columns=columns, rows=rows)

    def abort(self) -> None:
        """Kills the command. The output so far can be read, and is followed by exec_aborted."""
        self._inbound.release()
        with self._unless_ended():
            self._control("exec.abort")

    def close(self) -> None:
        """Kills the command if it still runs and can be reached, and frees the connections."""
        self._inbound.release()
        if self._inbound.outcome is None:
            aborting = threading.Thread(target=self._try_abort, daemon=True)
            aborting.start()
            aborting.join(CLOSE_SECONDS)
        self._inbound.finish(closed_error())
        if not self._inbound.lost:
            self._requester.close()

    def _try_abort(self) -> None:
        with contextlib.suppress(SbxfsError):
            self.abort()

    def _run(self, request: Message) -> None:
        try:
            self._inbound.finish(self._requester.send("exec", request, self._runner)["result"])
        except SbxfsError as error:
            self._inbound.finish(error)
        finally:
            self._inbound.finish(SbxfsError("output_lost", "the client failed"))

    def _clean_up(self) -> None:
        self._inbound.await_end()
        self._inbound.release()
        if self._inbound.lost:
            # Nobody can follow the command any more, so it must not be left running.
            with contextlib.suppress(SbxfsError):
                self._requester.send("exec.abort", {"exec": self._id}, self._runner)
        # The reply to the last input can come after the command's own.
        with self._writing:
            self._requester.close()
        self._parent.on_close.discard(self.close)

    def _control(self, op: str, **fields: object) -> None:
        self._inbound.await_start()
        try:
            if self._inbound.outcome is None:
                self._requester.send(op, {"exec": self._id, **fields}, self._runner)
                return
        except SbxfsError:
            if self._inbound.outcome is None:
                raise
        if isinstance(self._inbound.outcome, SbxfsError) and op != "exec.abort":
            raise self._inbound.outcome
        raise SbxfsError("exec_invalid", "the command has ended")

    @contextlib.contextmanager
    def _unless_ended(self) -> Iterator[None]:
        try:
            yield
        except SbxfsError as error:
            if error.code != "exec_invalid":
                raise
