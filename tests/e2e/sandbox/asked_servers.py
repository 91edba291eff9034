"""usage: asked_servers.py ADDRESS

A web server on port 80, which logs each request to stdout after a first line "ready"; and a name
server on port 53, which has every name at ADDRESS and logs each to stderr.
"""

import http.server
import socket
import sys
import threading


class Hello(http.server.BaseHTTPRequestHandler):
    def log_message(self, *_):
        print(self.headers["Host"], self.path, flush=True)

    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"hello")
        if self.path == "/endless":
            threading.Event().wait()


def answer(query, address):
    labels, end = [], 12
    while query[end]:
        labels.append(query[end + 1 : end + 1 + query[end]].decode())
        end += 1 + query[end]
    print(".".join(labels), file=sys.stderr, flush=True)
    wants_ipv4 = query[end + 1 : end + 3] == b"\0\1"
    record = b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4" + socket.inet_aton(address) if wants_ipv4 else b""
    counts = bytes([0, 1, 0, wants_ipv4, 0, 0, 0, 0])
    return query[:2] + b"\x81\x80" + counts + query[12 : end + 5] + record


def main(address):
    web = http.server.ThreadingHTTPServer(("", 80), Hello)
    threading.Thread(target=web.serve_forever, daemon=True).start()
    names = socket.socket(type=socket.SOCK_DGRAM)
    names.bind(("127.0.0.1", 53))
    print("ready", flush=True)
    while True:
        query, client = names.recvfrom(512)
        names.sendto(answer(query, address), client)


main(*sys.argv[1:])
