"""A key outside the sandbox"""

import http.server
import os
import socket
import ssl
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from harness import Bench, Figure, main, run

# Runs in a sandbox on the host's network, and takes turns between the two ways. It prints the
# median milliseconds from the start of a request to the first byte of the reply's body.
CLIENT = """
import http.client, os, ssl, statistics, sys, time, urllib.parse
runs, reuse = int(sys.argv[1]), sys.argv[2] == "kept"
trust = ssl.create_default_context(cafile="certificate")
ways = [
    http.client.HTTPSConnection("localhost", int(sys.argv[3]), context=trust),
    http.client.HTTPConnection(urllib.parse.urlsplit(os.environ["API"]).netloc),
]
def first_byte(way):
    start = time.perf_counter()
    way.request("POST", "/v1/stream", b"{}".ljust(1000), {"x-api-key": os.environ["API_KEY"]})
    reply = way.getresponse()
    assert reply.read(1) == b"d"
    took = time.perf_counter() - start
    reply.read()
    if not reuse:
        way.close()
    return took * 1e3
rounds = [[first_byte(way) for way in ways] for _ in range(runs + 1)]
print(*(statistics.median(times) for times in zip(*rounds[1:])), *rounds[0])
"""


class Events(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_: object) -> None:
        pass

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.wfile.write(b"b\r\ndata: one\n\n\r\n")
        time.sleep(0.02)  # a reply that was buffered would be this much later
        self.wfile.write(b"0\r\n\r\n")


def start_upstream(key: Path) -> int:
    run(
        ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=localhost"]
        + ["-addext", "subjectAltName=DNS:localhost", "-keyout", str(key), "-out", "certificate"]
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("certificate", key)
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Events)
    server.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.server_port


def measure(bench: Bench) -> Iterator[Figure]:
    port = start_upstream(bench.work / "key")
    for name in "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS":
        os.environ.pop(name, None)
    os.environ["no_proxy"] = "*"
    os.environ.update(REAL_KEY="sk-0123456789abcdef", SSL_CERT_FILE=str(bench.work / "certificate"))
    bench.policy(f"""
mounts: {{/work: {{source: .}}}}
credentials:
  model:
    from-env: REAL_KEY
    env: API_KEY
    via: {{url: "https://localhost:{port}/v1", header: "x-api-key: {{}}", url-env: API}}
profiles: {{default: {{network: host, credentials: [model]}}}}
""")
    for row in filter(bench.wants, ("kept", "new")):
        command = ["sbxfs", "run", "python3", "-c", CLIENT, str(bench.runs(101)), row, str(port)]
        direct, ours, first_direct, first = map(float, run(command).split())
        name = f"first byte of a streamed reply, {row} connection"
        note = f"{ours:.2f} ms against {direct:.2f} ms"
        note += "; sbxfs keeps its own to the upstream" * (row == "new")
        yield Figure(name, ours - direct, "ms later than direct", at_most=5, note=note)
        if row == "new":
            name = "the same for a run's first request"
            yield Figure(name, first - first_direct, "ms later than direct", note="one run")


if __name__ == "__main__":
    main(measure)
