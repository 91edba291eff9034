"""usage: contend.py DIRECTORY SEED

Works at random on a few names, which other processes change at the same time. It fails on an error
that their changes cannot explain, and if too few operations succeed.
"""

import errno
import fcntl
import os
import random
import sys

STEPS = 1500
EXPECTED = {
    errno.EEXIST,
    errno.EINVAL,  # moving a directory into itself
    errno.EISDIR,
    errno.ENOENT,
    errno.ENOTDIR,
    errno.ENOTEMPTY,
    errno.EPERM,  # a hard link to a directory
    errno.ESTALE,
}


def name():
    return "/".join(random.choices("abcd", k=random.choice((1, 2, 2))))


def write():
    with open(name(), random.choice(("ab", "wb")), buffering=0) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.write(random.randbytes(random.randrange(9000)))


def read():
    with open(name(), "rb") as file:
        file.read()


OPERATIONS = (
    write,
    write,
    read,
    lambda: os.stat(name()),
    lambda: os.listdir(os.path.dirname(name()) or "."),
    lambda: os.mkdir(name()),
    lambda: os.rmdir(name()),
    lambda: os.unlink(name()),
    lambda: os.rename(name(), name()),
    lambda: os.link(name(), name()),
    lambda: os.truncate(name(), random.randrange(9000)),
    lambda: os.chmod(name(), random.choice((0o700, 0o755))),
)

os.chdir(sys.argv[1])
random.seed(sys.argv[2])
succeeded = 0
for _ in range(STEPS):
    try:
        random.choice(OPERATIONS)()
        succeeded += 1
    except OSError as error:
        if error.errno not in EXPECTED:
            raise
assert succeeded > STEPS // 20, succeeded
