from __future__ import annotations

import hashlib
import os
from typing import Any, cast

from ._http import Endpoint
from ._hub import Hub
from ._local import Local
from ._retry import Requester
from ._session import Session
from ._transport import Message, as_bytes, unique_name


class Client:
    """Made by Client.local() or Client.hub(). Any number of threads may use it.

    `retry_seconds` bounds the retries of one request, not the time that its command may take.
    """

    def __init__(self, requester: Requester, runner: str | None):
        self._requester, self._runner = requester, runner

    @classmethod
    def local(
        cls,
        policy: str | os.PathLike[str] | None = None,
        *,
        program: str | os.PathLike[str] = "sbxfs",
        retry_seconds: float = 60,
    ) -> Client:
        """The workspace of a policy or a directory; by default the one that `sbxfs` finds here."""
        command = [os.fspath(program), "ctl"]
        if policy is not None:
            command += ["-p", os.fspath(policy)]
        return cls(Requester(Local(command, os.getcwd()), retry_seconds), None)

    @classmethod
    def hub(
        cls,
        url: str,
        token: str,
        *,
        ca: str | os.PathLike[str] | None = None,
        runner: str = "any",
        retry_seconds: float = 60,
    ) -> Client:
        """The workspaces behind a hub. `ca` is a PEM file to trust in place of the system's."""
        endpoint = Endpoint(url, token, None if ca is None else os.fspath(ca))
        return cls(Requester(Hub(endpoint, retry_seconds), retry_seconds), runner)

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def open(
        self,
        name: str | None = None,
        *,
        profile: str | None = None,
        draft: bool | None = None,
        pin: bool | None = None,
        allow: list[str] | dict[str, str] | None = None,
        idempotency_key: str | None = None,
    ) -> Session:
        """Opens the session, or makes it. Without a name it makes a new one."""
        key = unique_name() if idempotency_key is None else idempotency_key
        # A repeat of the key must have the same content.
        digest = hashlib.sha256(as_bytes(key)).hexdigest()
        fields = {
            "session": f"s-{digest[:16]}" if name is None else name,
            "profile": profile,
            "draft": draft,
            "pin": pin,
            "allow": allow,
            "idempotency_key": key,
        }
        return Session(self._requester, self._requester.send("session.open", fields, self._runner))

    def acquire(
        self, reuse_key: str, *, profile: str | None = None, idempotency_key: str | None = None
    ) -> Session:
        """The box that belongs to the key; see sbxfs-boxes(7)."""
        fields = {"reuse_key": reuse_key, "profile": profile, "idempotency_key": idempotency_key}
        return Session(self._requester, self._requester.send("box.acquire", fields, self._runner))

    def request(self, op: str, *, runner: str | None = None, **fields: Any) -> dict[str, Any]:
        """Sends any request, and gives its result as it came. Events are not delivered."""
        return cast(Message, self._requester.send(op, fields, runner or self._runner)["result"])

    def close(self) -> None:
        """Ends the connections and the streams. Sessions and their other commands stay."""
        self._requester.close()
