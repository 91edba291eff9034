"""usage: hold_mapping.py FILE   Maps the file, closes it, and counts in its first byte."""

import contextlib
import ctypes
import itertools
import mmap
import os
import sys
import threading
import time

mapping = mmap.mmap(os.open(sys.argv[1], os.O_RDWR), 0)
os.closerange(3, 1024)  # mmap keeps a duplicate


def count():
    for number in itertools.count():
        mapping[0] = number % 256
        with contextlib.suppress(OSError):
            mapping.flush()
        print("mapped", flush=True)
        time.sleep(0.02)


# Without its first thread, a process has nothing in /proc/PID/maps.
threading.Thread(target=count).start()
ctypes.CDLL(None).pthread_exit(None)
