"""A TCP relay in front of a hub. Unlike faulty_proxy it carries event streams, and cuts them."""

import contextlib
import socket
import threading

from faulty_proxy import Proxy


class Relay(Proxy):
    def __init__(self, hub):
        self.events, self.requests, self.open = [], [], threading.Event()
        self.open.set()
        super().__init__(hub)

    def serve(self, peer):
        self.open.wait()
        is_events = peer.recv(1, socket.MSG_PEEK) == b"G"
        with peer, socket.create_connection(("127.0.0.1", self.hub.port)) as hub:
            (self.events if is_events else self.requests).extend([peer, hub])
            self.spawn(self.copy, peer, hub)
            self.copy(hub, peer)

    @staticmethod
    def copy(source, target):
        try:
            while data := source.recv(1 << 16):
                target.sendall(data)
        finally:
            target.shutdown(socket.SHUT_RDWR)

    def cut(self):
        """Breaks the event streams and the requests. New ones wait until `open` is set."""
        self.open.clear()
        for each in self.events + self.requests:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
