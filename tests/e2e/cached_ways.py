"""usage: cached_ways.py read|write FILE   Tries each way to do that, and prints how it went.

For a way to read it prints the first bytes that it got. Each way has a process of its own, since a
refusal may come as SIGBUS.
"""

import errno
import mmap
import os
import signal
import sys


def through_a_file(copy):
    def way(path):
        with open(f"copy.{os.getpid()}", "w+b", buffering=0) as target:
            os.unlink(target.name)
            copy(os.open(path, os.O_RDONLY), target.fileno())
            return os.pread(target.fileno(), 6, 0)

    return way


def splice(path):
    out, into = os.pipe()
    os.splice(os.open(path, os.O_RDONLY), into, 6)
    os.close(into)
    return os.read(out, 6)


def mapped(flags):
    return lambda path: mmap.mmap(os.open(path, os.O_RDONLY), 0, flags, mmap.PROT_READ)[:6]


def store(path):
    with mmap.mmap(os.open(path, os.O_RDWR), 0) as mapping:
        mapping[:2] = b"XX"
        mapping.flush()


def write(flags, size=2):
    return lambda path: os.write(os.open(path, os.O_WRONLY | flags), b"X" * size)


def copy_into(path):
    with open(f"copy.{os.getpid()}", "w+b", buffering=0) as source:
        os.unlink(source.name)
        source.write(b"XX")
        os.copy_file_range(source.fileno(), os.open(path, os.O_WRONLY), 2, 0, 0)


WAYS = {
    "read": {
        "read": lambda path: os.read(os.open(path, os.O_RDONLY), 6),
        "shared-mapping": mapped(mmap.MAP_SHARED),
        "private-mapping": mapped(mmap.MAP_PRIVATE),
        "sendfile": through_a_file(lambda source, target: os.sendfile(target, source, 0, 6)),
        "copy_file_range": through_a_file(
            lambda source, target: os.copy_file_range(source, target, 6)
        ),
        "splice": splice,
    },
    "write": {
        "write": write(0),
        "whole-pages": write(0, 8192),
        "append": write(os.O_APPEND),
        "store": store,
        "copy_file_range": copy_into,
        "fallocate": lambda path: os.posix_fallocate(os.open(path, os.O_WRONLY), 0, 1 << 16),
        "ftruncate": lambda path: os.ftruncate(os.open(path, os.O_WRONLY), 1),
        "O_TRUNC": write(os.O_TRUNC, 0),
    },
}

for name, attempt in WAYS[sys.argv[1]].items():
    if not (child := os.fork()):
        try:
            result = attempt(sys.argv[2])
            print(name, result.decode() if isinstance(result, bytes) else "done", flush=True)
        except OSError as error:
            print(name, "refused", errno.errorcode[error.errno or 0], flush=True)
        os._exit(0)
    if os.WIFSIGNALED(status := os.waitpid(child, 0)[1]):
        print(name, "refused", signal.Signals(os.WTERMSIG(status)).name, flush=True)
