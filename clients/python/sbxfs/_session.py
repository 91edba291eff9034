"""A session's commands, files and draft. Options have the names of sbxfs-control(7)."""

from __future__ import annotations

import builtins
from collections.abc import Mapping, Sequence
from typing import Any, cast

from ._errors import SbxfsError
from ._results import (
    Applied,
    Checkpoint,
    Diff,
    Discarded,
    Entry,
    Output,
    Result,
    Rewound,
    Undone,
    Updated,
    result_of,
)
from ._retry import Requester
from ._stream import Stream
from ._transport import Message, as_bytes, encode, take_bytes, unique_name

PAGE = 16 << 20


def _command(command: str | Sequence[str], stdin: bytes | str | None = None) -> Message:
    return {
        "argv": ["sh", "-c", command] if isinstance(command, str) else list(command),
        "stdin_base64": None if stdin is None else encode(as_bytes(stdin)),
    }


class Background:
    """A command that outlives this client. `name` finds it again; see Session.background()."""

    def __init__(self, requester: Requester, runner: str | None, name: str):
        self._requester, self._runner, self.name = requester, runner, name

    def output(self, offset: int = 0, *, wait_seconds: float | None = None) -> Output:
        """Both outputs as one. If there is nothing new, waits for up to `wait_seconds`."""
        result = self._send("exec.output", offset=offset, wait_seconds=wait_seconds)
        result["output"] = take_bytes(result, "output")
        return cast(Output, result)

    def wait(self, timeout_seconds: float | None = None) -> Result | None:
        """How the command ended, with empty outputs; None if it still runs at the timeout."""
        while (result := self._send("exec.wait", timeout_seconds=timeout_seconds))["running"]:
            if timeout_seconds is not None:
                return None
        return result_of(result)

    def abort(self) -> None:
        self._send("exec.abort")

    def _send(self, op: str, **fields: object) -> Message:
        reply = self._requester.send(op, {"exec": self.name, **fields}, self._runner)
        return cast(Message, reply["result"])


class Session:
    """Comes from Client.open() or Client.acquire(), and lasts until close() removes it."""

    def __init__(self, requester: Requester, reply: Message):
        self._requester = requester
        self.name: str = reply["result"]["session"]
        self.runner: str | None = reply.get("runner")

    def __repr__(self) -> str:
        return f"Session(name={self.name!r}, runner={self.runner!r})"

    def request(self, op: str, **fields: Any) -> dict[str, Any]:
        """Sends any request that takes `session`, and gives its result as it came."""
        return cast(Message, self._send(op, fields)["result"])

    def run(
        self,
        command: str | Sequence[str],
        *,
        stdin: bytes | str | None = None,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        timeout_seconds: float | None = None,
        credentials: builtins.list[str] | None = None,
        stdout_cap: int | None = None,
        stderr_cap: int | None = None,
        truncate: bool | None = None,
        run: str | None = None,
        idempotency_key: str | None = None,
    ) -> Result:
        """Runs a string with `sh -c`, or a list as it is, and captures the output."""
        result = self.request(
            "exec",
            **_command(command, stdin),
            cwd=cwd,
            env=dict(env) if env else None,
            timeout_seconds=timeout_seconds,
            credentials=credentials,
            stdout_cap=stdout_cap,
            stderr_cap=stderr_cap,
            truncate=truncate,
            run=run,
            idempotency_key=idempotency_key,
        )
        return result_of(result)

    def stream(
        self,
        command: str | Sequence[str],
        *,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        timeout_seconds: float | None = None,
        credentials: builtins.list[str] | None = None,
        tty: bool | None = None,
        run: str | None = None,
        idempotency_key: str | None = None,
    ) -> Stream:
        """Starts a command whose input stays open until Stream.end()."""
        fields = dict(
            _command(command),
            session=self.name,
            cwd=cwd,
            env=dict(env) if env else None,
            timeout_seconds=timeout_seconds,
            credentials=credentials,
            tty=tty,
            run=run,
            idempotency_key=idempotency_key,
        )
        return Stream(self._requester, self.runner, fields)

    def start(
        self,
        command: str | Sequence[str],
        *,
        stdin: bytes | str | None = None,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        timeout_seconds: float | None = None,
        credentials: builtins.list[str] | None = None,
        run: str | None = None,
        idempotency_key: str | None = None,
    ) -> Background:
        """Starts a background command, such as a server."""
        result = self.request(
            "exec",
            **_command(command, stdin),
            background=True,
            cwd=cwd,
            env=dict(env) if env else None,
            timeout_seconds=timeout_seconds,
            credentials=credentials,
            run=run,
            idempotency_key=idempotency_key,
        )
        return self.background(result["exec"])

    def background(self, name: str) -> Background:
        """A background command that was started earlier, perhaps by another process."""
        return Background(self._requester, self.runner, name)

    def interrupt(self, *, idempotency_key: str | None = None) -> None:
        """Kills every command of the session."""
        self.request("session.interrupt", idempotency_key=idempotency_key)

    def read(self, path: str) -> bytes:
        """The whole file. One over 16 MiB is read in parts, so it should not change meanwhile."""
        content = bytearray()
        while True:
            page = self.request("file.read", path=path, offset=len(content))
            content += take_bytes(page, "content")
            if page["eof"]:
                return bytes(content)

    def write(
        self,
        path: str,
        content: bytes | str,
        *,
        mode: int | None = None,
        exclusive: bool | None = None,
        idempotency_key: str | None = None,
    ) -> None:
        """Replaces the file. If a later part of 16 MiB fails, the details have `written`."""
        data = as_bytes(content)
        key = unique_name() if idempotency_key is None else idempotency_key
        for offset in range(0, len(data) or 1, PAGE):
            is_last = offset + PAGE >= len(data)
            try:
                self.request(
                    "file.write",
                    path=path,
                    content_base64=encode(data[offset : offset + PAGE]),
                    offset=offset or None,
                    # The file must stay writable for the parts that follow.
                    mode=mode if is_last or mode is None else mode | 0o200,
                    exclusive=None if offset else exclusive,
                    idempotency_key=f"{key}@{offset}" if offset else key,
                )
            except SbxfsError as error:
                if not offset:
                    raise
                message = f"{error.message}; the first {offset} bytes were written"
                details = {**error.details, "written": offset, "idempotency_key": key}
                raise SbxfsError(error.code, message, details) from None

    def list(self, path: str = ".") -> builtins.list[Entry]:
        entries: builtins.list[Entry] = []
        while True:
            page = self.request("file.list", path=path, offset=len(entries))
            entries += page["items"]
            if page["eof"]:
                return entries

    def remove(
        self, path: str, *, recursive: bool | None = None, idempotency_key: str | None = None
    ) -> None:
        self.request("file.remove", path=path, recursive=recursive, idempotency_key=idempotency_key)

    def diff(
        self,
        *,
        paths: builtins.list[str] | None = None,
        patch: bool | None = None,
        checkpoint: str | int | None = None,
    ) -> Diff:
        """The draft's changes. The result's `patch` is empty unless it is asked for."""
        result = self.request("draft.diff", paths=paths, patch=patch, checkpoint=checkpoint)
        result["patch"] = take_bytes(result, "patch")
        return cast(Diff, result)

    def apply(
        self,
        *,
        digest: str | None = None,
        paths: builtins.list[str] | None = None,
        dry_run: bool | None = None,
        markers: bool | None = None,
        branch: str | None = None,
        from_: str | None = None,
        idempotency_key: str | None = None,
    ) -> Applied:
        """Changes the real files. With a diff's `digest`, only if the draft is still as shown."""
        result = self.request(
            "draft.apply",
            digest=digest,
            paths=paths,
            dry_run=dry_run,
            markers=markers,
            branch=branch,
            idempotency_key=idempotency_key,
            **{"from": from_},
        )
        return cast(Applied, result)

    def discard(
        self,
        *,
        digest: str | None = None,
        paths: builtins.list[str] | None = None,
        idempotency_key: str | None = None,
    ) -> Discarded:
        result = self.request(
            "draft.discard", digest=digest, paths=paths, idempotency_key=idempotency_key
        )
        return cast(Discarded, result)

    def update(self, *, digest: str | None = None, idempotency_key: str | None = None) -> Updated:
        """Merges the host's changes into the draft."""
        result = self.request("draft.update", digest=digest, idempotency_key=idempotency_key)
        return cast(Updated, result)

    def undo(self, *, idempotency_key: str | None = None) -> Undone:
        """Takes back the workspace's last apply or discard, if it was this session's."""
        return cast(Undone, self.request("draft.undo", idempotency_key=idempotency_key))

    def checkpoint(
        self, name: str | None = None, *, idempotency_key: str | None = None
    ) -> Checkpoint:
        result = self.request("checkpoint.create", name=name, idempotency_key=idempotency_key)
        return cast(Checkpoint, result["checkpoint"])

    def checkpoints(self) -> builtins.list[Checkpoint]:
        return cast("builtins.list[Checkpoint]", self.request("checkpoint.list")["items"])

    def rewind(self, checkpoint: str | int, *, idempotency_key: str | None = None) -> Rewound:
        result = self.request(
            "checkpoint.rewind", checkpoint=checkpoint, idempotency_key=idempotency_key
        )
        return cast(Rewound, result)

    def fork(
        self, to: str, *, checkpoint: str | int | None = None, idempotency_key: str | None = None
    ) -> Session:
        fields = {"to": to, "checkpoint": checkpoint, "idempotency_key": idempotency_key}
        return Session(self._requester, self._send("session.fork", fields))

    def close(self, *, force: bool | None = None, idempotency_key: str | None = None) -> None:
        """Removes the session and all that it stores. A draft with changes needs `force`."""
        self.request("session.close", force=force, idempotency_key=idempotency_key)

    def _send(self, op: str, fields: Message) -> Message:
        return self._requester.send(op, {"session": self.name, **fields}, self.runner)
