#!/usr/bin/env python3
"""A connection to the test's sidecar. As a program: sends stdin, and prints the first reply."""

import glob
import json
import os
import socket
import sys


class Sidecar:
    def __init__(self):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(60)
        self.socket.connect(glob.glob(os.environ["SBXFS_STATE_DIR"] + "/*/sidecar.sock")[0])
        self.lines = self.socket.makefile("rb")
        self.receive()

    def send(self, message):
        self.socket.sendall(json.dumps(message).encode() + b"\n")

    def receive(self):
        line = self.lines.readline()
        if not line.endswith(b"\n"):
            raise ConnectionResetError
        return json.loads(line)


if __name__ == "__main__":
    sidecar = Sidecar()
    sidecar.send(json.load(sys.stdin))
    print(json.dumps(sidecar.receive()))
