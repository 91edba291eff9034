"""Tries to get past 1,000 bytes a file and 2,500 in all, in the current directory."""

import errno
import mmap
import os


def refused(call, *arguments, also=None):
    try:
        call(*arguments)
    except OSError as error:
        assert error.errno in (errno.EDQUOT, also), (call, error)
    else:
        raise AssertionError(f"{call.__name__}{arguments} went through")


def create(name):
    return os.open(name, os.O_RDWR | os.O_CREAT)


first = create("first")
refused(os.ftruncate, first, 1 << 30)
refused(os.pwrite, first, b"x", 1 << 30)
refused(os.posix_fallocate, first, 0, 1 << 20)
os.ftruncate(first, 1000)
refused(os.copy_file_range, first, first, 1000, 0, 1000)
with mmap.mmap(first, 1000) as mapping:
    mapping[:] = b"m" * 1000
    mapping.flush()
    refused(mapping.resize, 1 << 20)
assert os.fstat(first).st_size == 1000

os.link("first", "second")
refused(os.link, "first", "third")
os.unlink("second")

nameless = create("nameless")
os.write(nameless, b"n" * 1000)
os.unlink("nameless")
last = create("last")
refused(os.ftruncate, last, 501)
os.ftruncate(last, 500)

with open("/a/large", "wb") as large:
    large.truncate(5000)
refused(os.link, "/a/large", "linked", also=errno.EXDEV)
refused(os.rename, "/a/large", "moved", also=errno.EXDEV)
