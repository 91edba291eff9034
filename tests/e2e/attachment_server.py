#!/usr/bin/env python3
"""usage: attachment_server.py LOG   Serves attachments on port 8080, and logs each path."""

import http.server
import sys
import threading


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        print(self.path, file=log, flush=True)
        what, _, rest = self.path[1:].partition("/")
        self.send_response({"to": 302, "loop": 302, "missing": 404}.get(what, 200))
        self.send_header("Location", rest if what == "to" else self.path)
        if what == "short":
            self.send_header("Content-Length", "100")
        self.end_headers()
        self.wfile.write(b"x" * 5000 if what == "large" else b"fetched\n")
        if what == "stall":
            threading.Event().wait()

    def log_message(self, *_):
        pass


server = http.server.ThreadingHTTPServer(("127.0.0.1", 8080), Handler)
log = open(sys.argv[1], "w")
server.serve_forever()
