"""usage: servers.py DIRECTORY CERTIFICATE KEY

Serves DIRECTORY on ports 80, 8080 and 443, and is an upstream proxy on port 3128. It logs each
request's head and each query to port 53 to stdout, after a first line "ready". On port 7000 it
logs what a client sends and how that ends, but answers a client that says "cut" with a reset.
"""

import functools
import http.server
import socket
import socketserver
import ssl
import struct
import sys
import threading


def log(line):
    sys.stdout.write(f"{line}\n")
    sys.stdout.flush()


class Files(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        headers = "|".join(f"{name}: {value}" for name, value in self.headers.items())
        log(f"{self.server.server_port} {self.requestline}|{headers}")

    def reply(self, status, body=b""):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        self.reply(200, self.rfile.read(int(self.headers["Content-Length"])))


def pour(source, sink):
    while data := source.recv(65536):
        sink.sendall(data)
    sink.shutdown(socket.SHUT_WR)


class Upstream(Files):
    def do_GET(self):
        self.reply(200, b"from upstream")

    def do_CONNECT(self):
        self.close_connection = True
        if "Proxy-Authorization" not in self.headers:
            self.reply(407)
            return
        self.send_response(200)
        self.end_headers()
        with socket.create_connection(("127.0.0.1", 443)) as target:
            threading.Thread(target=pour, args=(self.connection, target), daemon=True).start()
            pour(target, self.connection)


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 512


class Endings(socketserver.BaseRequestHandler):
    def handle(self):
        received, ending = b"", "end"
        try:
            while b"cut" not in received and (data := self.request.recv(65536)):
                received += data
        except ConnectionResetError:
            ending = "reset"
        if b"cut" in received:
            self.request.sendall(b"HTTP/1.0 200 OK\r\n\r\nhalf")
            self.request.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.request.close()
        else:
            log(f"7000 {len(received)} bytes, {ending}")


class Queries(socketserver.BaseRequestHandler):
    def handle(self):
        log(f"53 {self.request[0]!r}")


def main(directory, certificate, key):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    for port, handler in ((80, Files), (8080, Files), (443, Files), (3128, Upstream)):
        server = Server(("", port), functools.partial(handler, directory=directory))
        if port == 443:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever).start()
    for other in Server(("", 7000), Endings), socketserver.UDPServer(("", 53), Queries):
        threading.Thread(target=other.serve_forever).start()
    print("ready", flush=True)


main(*sys.argv[1:])
