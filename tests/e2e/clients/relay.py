"""A TCP relay in front of a hub. Unlike faulty_proxy it carries event streams, and cuts them."""

import contextlib
import socket
import threading

from faulty_proxy import Proxy


class Relay(Proxy):
    def __init__(self, hub):
        self.sockets, self.open = [], threading.Event()
        self.open.set()
        super().__init__(hub)

    def serve(self, peer):
        self.open.wait()
        with peer, socket.create_connection(("127.0.0.1", self.hub.port)) as hub:
            self.sockets.extend([peer, hub])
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
        """Breaks every connection. New ones wait until `open` is set."""
        self.open.clear()
        for each in list(self.sockets):
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
