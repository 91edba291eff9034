"""Connections to a hub. http.client follows no redirect, and uses no proxy."""

from __future__ import annotations

import contextlib
import http.client
import ipaddress
import json
import re
import socket
import ssl
import threading
from collections.abc import Iterator
from urllib.parse import urlsplit

from ._errors import ConnectionLost, SbxfsError, closed_error, error_of

CONNECT_SECONDS = 10
BROKEN = (OSError, http.client.HTTPException)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Endpoint:
    """A hub's address and the token for it. No message quotes the URL, which may hold a secret."""

    def __init__(self, url: str, token: str, ca: str | None):
        try:
            parts = urlsplit(url.strip())
            self.host, self.port = parts.hostname or "", parts.port
        except ValueError:
            raise SbxfsError("invalid_request", "the hub's URL is malformed") from None
        if not self.host or "@" in parts.netloc or parts.query or parts.fragment:
            raise SbxfsError("invalid_request", "the hub's URL needs a host, and no user or query")
        if parts.scheme != "https" and not (parts.scheme == "http" and _is_loopback(self.host)):
            raise SbxfsError("invalid_request", "the hub's URL must be HTTPS, or HTTP to loopback")
        self.prefix = parts.path.rstrip("/")
        if not re.fullmatch("[!-~]*", self.prefix):
            raise SbxfsError("invalid_request", "the hub's URL is malformed")
        self._token = token.strip("\ufeff \t\r\n")
        if not re.fullmatch("[!-~]+", self._token):
            raise SbxfsError("token_invalid", "the token must be one word of ASCII characters")
        try:
            self.tls = ssl.create_default_context(cafile=ca) if parts.scheme == "https" else None
        except OSError as error:
            raise SbxfsError("invalid_request", f"cannot use the CA in {ca}: {error}") from None

    def authorization(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self._token}"}

    def redact(self, text: str) -> str:
        return text.replace(self._token, "***")


class Connections:
    """Requests that can be ended together. Each has a connection of its own."""

    def __init__(self, endpoint: Endpoint):
        self.endpoint = endpoint
        self._lock = threading.Lock()
        self._sockets: set[socket.socket] = set()
        self.closed = threading.Event()

    def close(self) -> None:
        with self._lock:
            self.closed.set()
            for each in self._sockets:
                with contextlib.suppress(OSError):
                    each.shutdown(socket.SHUT_RDWR)

    @contextlib.contextmanager
    def request(
        self, path: str, body: bytes | None, headers: dict[str, str]
    ) -> Iterator[http.client.HTTPResponse]:
        """Gives a response whose status is 200, however long that takes."""
        peer = self._connect()
        # A duplicate can be shut down from another thread, whatever http.client and TLS are doing.
        handle = socket.fromfd(peer.sock.fileno(), peer.sock.family, peer.sock.type)
        try:
            with self._lock:
                if self.closed.is_set():
                    raise closed_error()
                self._sockets.add(handle)
            # The hub may refuse a request before it has read the body.
            with contextlib.suppress(OSError):
                peer.request(
                    "GET" if body is None else "POST",
                    self.endpoint.prefix + path,
                    body,
                    {**headers, **self.endpoint.authorization()},
                )
            with peer.getresponse() as response:
                if response.status != 200:
                    raise self._refusal(response, has_body=body is not None)
                yield response
        except (*BROKEN, ValueError) as error:
            message = self.endpoint.redact(f"the connection to the hub broke: {error!r}")
            raise ConnectionLost(message, sent=body is not None) from None
        finally:
            with self._lock:
                self._sockets.discard(handle)
            handle.close()
            peer.close()

    def _connect(self) -> http.client.HTTPConnection:
        host, port, tls = self.endpoint.host, self.endpoint.port, self.endpoint.tls
        peer = (
            http.client.HTTPSConnection(host, port or 443, timeout=CONNECT_SECONDS, context=tls)
            if tls
            else http.client.HTTPConnection(host, port or 80, timeout=CONNECT_SECONDS)
        )
        try:
            peer.connect()
        except ssl.SSLCertVerificationError as error:
            peer.close()
            message = f"the hub's certificate is not trusted: {error.verify_message}"
            raise SbxfsError("connection_failed", message) from None
        except BROKEN as error:
            peer.close()
            raise ConnectionLost(f"cannot reach the hub: {error}", sent=False) from None
        # A reply takes as long as its command, so only TCP can tell that the hub has gone.
        peer.sock.settimeout(None)
        peer.sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in ("TCP_KEEPIDLE", 30), ("TCP_KEEPINTVL", 5), ("TCP_KEEPCNT", 6):
            if hasattr(socket, name):
                peer.sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
        return peer

    def _refusal(self, response: http.client.HTTPResponse, has_body: bool) -> SbxfsError:
        text = self.endpoint.redact(response.read(1 << 16).decode(errors="replace"))
        with contextlib.suppress(ValueError, KeyError, TypeError):
            return error_of(json.loads(text))
        message = f"the hub's URL answered with HTTP status {response.status}"
        # A reverse proxy answers like this while the hub restarts, or when a command takes long.
        if response.status >= 500 or response.status in (408, 429):
            return ConnectionLost(message, sent=has_body)
        if response.status // 100 == 3:
            message += "; redirects are not followed"
        return SbxfsError("connection_failed", message)
