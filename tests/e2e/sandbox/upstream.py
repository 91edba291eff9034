"""usage: upstream.py CERTIFICATE KEY

An API on ports 80 and 443, and a CONNECT proxy for the second on port 3128. After a first line
"ready", it logs each request to stdout as JSON. The last name of a path chooses the reply.
"""

import gzip
import http.server
import json
import socket
import ssl
import sys
import threading
import time
import urllib.parse

released = threading.Semaphore(0)
together = threading.Barrier(8)


def log(**fields):
    sys.stdout.write(json.dumps(fields) + "\n")
    sys.stdout.flush()


class Api(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def __getattr__(self, name):
        if name.startswith("do_"):
            return self.serve
        raise AttributeError(name)

    def serve(self):
        headers = [f"{name.lower()}: {value}" for name, value in self.headers.items()]
        log(line=self.requestline, headers=headers, peer=self.client_address[1])
        self.key = self.headers.get("authorization", "").removeprefix("Bearer ").encode()
        name = self.path.split("?")[0].split("/")[-1]
        getattr(self, f"on_{name}", self.on_hello)()

    def pieces(self):
        if "Transfer-Encoding" not in self.headers:
            yield self.rfile.read(int(self.headers.get("Content-Length", 0)))
            return
        while size := int(self.rfile.readline() or b"0", 16):
            yield self.rfile.read(size + 2)[:-2]
        self.rfile.readline()

    def start(self, status, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def reply(self, status, body, **headers):
        self.start(status, Content_Length=len(body), **headers)
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def stream(self, pieces):
        self.start(200, Transfer_Encoding="chunked")
        for piece in pieces:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))

    def on_hello(self):
        self.reply(200, b"hello\n")

    def on_echo(self):
        self.reply(200, b"".join(self.pieces()))

    def on_early(self):
        self.reply(413, b"too large\n")
        list(self.pieces())

    def on_duplex(self):
        self.stream(self.pieces())
        self.wfile.write(b"0\r\n\r\n")

    def on_events(self):
        def events():
            for piece in b"data: one\n\n", b"word", b"":
                yield piece
                if piece:
                    released.acquire()

        self.stream(events())

    def on_release(self):
        released.release()
        self.on_hello()

    def on_together(self):
        together.wait()
        self.on_hello()

    def on_silence(self):
        self.close_connection = True
        self.rfile.read(1)
        log(line="left")

    def on_cut(self):
        self.close_connection = True
        self.stream([b"half\n"])

    def on_unfinished(self):
        self.close_connection = True
        self.stream(self.pieces())

    def on_short(self):
        self.close_connection = True
        self.start(200, Content_Length=100)
        self.wfile.write(b"half\n")

    def on_redirect(self):
        self.reply(307, b"", Location="https://other.test/v1/hello")

    def on_quote(self):
        key = self.key.decode()
        body = " ".join([key, key.replace("/", "\\/"), urllib.parse.quote(key, safe="")])
        self.reply(401, f"wrong key {body}\n".encode(), X_Key=key)

    def on_split(self):
        def halves():
            yield b"wrong key " + self.key[:9]
            time.sleep(0.15)  # longer than a word is held
            yield from (self.key[9:] + b"\n", b"")

        self.stream(halves())

    def on_gzip(self):
        self.reply(401, gzip.compress(b"wrong key " + self.key), Content_Encoding="gzip")

    def on_backwards(self):
        self.reply(401, b"wrong key " + self.key[::-1], Content_Encoding="backwards")


def pour(source, sink):
    while data := source.recv(65536):
        sink.sendall(data)


class Proxy(Api):
    def on_hello(self):
        self.close_connection = True
        self.start(200)
        with socket.create_connection(("127.0.0.1", 443)) as target:
            threading.Thread(target=pour, args=(target, self.connection), daemon=True).start()
            pour(self.connection, target)


def main(certificate, key):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    for port, handler in ((80, Api), (443, Api), (3128, Proxy)):
        http.server.ThreadingHTTPServer.request_queue_size = 64
        server = http.server.ThreadingHTTPServer(("127.0.0.1", port), handler)
        if port == 443:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever).start()
    print("ready", flush=True)


main(*sys.argv[1:])
