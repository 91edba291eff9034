#!/usr/bin/python3
"""A device plugin that offers /dev/fuse to the kubelet as the resource sbxfs.example/fuse.

The few messages of the v1beta1 API are spelled out, so that nothing has to be generated.
"""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import grpc  # type: ignore[import]

SOCKETS = "unix:///var/lib/kubelet/device-plugins/"
SHARES = 64


def field(number: int, value: bytes) -> bytes:
    """A string or a message in a protocol buffer."""
    assert len(value) < 128
    return bytes([number << 3 | 2, len(value)]) + value


def list_and_watch(_request: bytes, _context: object) -> Iterator[bytes]:
    yield b"".join(field(1, field(1, b"%d" % i) + field(2, b"Healthy")) for i in range(SHARES))
    threading.Event().wait()


def allocate(_request: bytes, _context: object) -> bytes:
    """The kubelet asks for one container at a time."""
    return field(1, field(3, field(1, b"/dev/fuse") + field(2, b"/dev/fuse") + field(3, b"rw")))


def main() -> None:
    methods = {
        "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda *_: b""),
        "ListAndWatch": grpc.unary_stream_rpc_method_handler(list_and_watch),
        "Allocate": grpc.unary_unary_rpc_method_handler(allocate),
    }
    handler = grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", methods)
    server = grpc.server(ThreadPoolExecutor(4), [handler])
    server.add_insecure_port(SOCKETS + "fuse.sock")
    server.start()
    # Go's server refuses the socket's path as an authority.
    kubelet = grpc.insecure_channel(SOCKETS + "kubelet.sock", [("grpc.default_authority", "node")])
    kubelet.unary_unary("/v1beta1.Registration/Register")(
        field(1, b"v1beta1") + field(2, b"fuse.sock") + field(3, b"sbxfs.example/fuse"),
        wait_for_ready=True,
    )
    server.wait_for_termination()


main()
