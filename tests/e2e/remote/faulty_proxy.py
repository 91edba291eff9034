"""An HTTP proxy between a runner and its hub, which can drop, delay and repeat whole messages."""

import contextlib
import re
import socket
import threading

from tap import cleanups

# Two ways to break a connection. After silence libcurl may send the request again by itself.
SILENCE = b""
CUT = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{"


def read_message(stream):
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        if not (line := stream.readline()):
            raise ConnectionResetError
        head += line
    length = re.search(rb"(?i)\ncontent-length: (\d+)", head)
    body = stream.read(int(length[1]))
    if len(body) < int(length[1]):
        raise ConnectionResetError
    return head + body


class Proxy:
    """`handle(route, request)` returns the response, or SILENCE or CUT."""

    def __init__(self, hub):
        self.hub = hub
        self.handle = lambda route, request: self.forward(request)
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        cleanups.callback(self.listener.close)
        cleanups.callback(self.listener.shutdown, socket.SHUT_RDWR)
        self.spawn(self.accept)

    @staticmethod
    def spawn(function, *arguments):
        def run():
            with contextlib.suppress(OSError):
                function(*arguments)

        threading.Thread(target=run, daemon=True).start()

    def forward(self, request):
        with socket.create_connection(("127.0.0.1", self.hub.port)) as peer:
            peer.sendall(request)
            with peer.makefile("rb") as stream:
                return read_message(stream)

    def accept(self):
        while True:
            self.spawn(self.serve, self.listener.accept()[0])

    def serve(self, peer):
        with peer, peer.makefile("rb") as stream:
            while True:
                request = read_message(stream)
                route = re.match(rb"\S+ [^ ?]*/(\w+)", request)[1].decode()
                peer.sendall(response := self.handle(route, request))
                if response in (SILENCE, CUT):
                    return

    def once(self, wanted, handle):
        """Lets `handle(request)` deal with the next request for which `wanted` is true."""
        usual, used = self.handle, threading.Event()

        def choose(route, request):
            if used.is_set() or not wanted(route, request):
                return usual(route, request)
            used.set()
            return handle(request)

        self.handle = choose
        return used
