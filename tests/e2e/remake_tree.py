"""usage: remake_tree.py ROUNDS MOUNT REMOVE-IN

Makes a small tree in MOUNT, renames a directory in it and works there, and removes the tree through
REMOVE-IN, over and over in several processes. Each new directory is likely to get the inode number
of one that was just removed, while the daemon still has reports about that one to work through.
"""

import multiprocessing
import os
import shutil
import sys

rounds, mount, remove_in = int(sys.argv[1]), sys.argv[2], sys.argv[3]


def work(worker):
    for turn in range(rounds):
        # A name that the host has removed lingers in the kernel's cache for a moment.
        name = f"{worker}-{0 if remove_in == mount else turn}"
        top = f"{mount}/{name}"
        os.mkdir(top)
        os.mkdir(f"{top}/old")
        os.rename(f"{top}/old", f"{top}/new")
        os.rmdir(f"{top}/new")
        os.mkdir(f"{top}/new")
        directory = os.open(f"{top}/new", os.O_PATH)
        for link in range(8):
            os.symlink("target", f"link{link}", dir_fd=directory)
        os.close(directory)
        shutil.rmtree(f"{remove_in}/{name}")


with multiprocessing.get_context("fork").Pool(4) as pool:
    pool.map(work, range(4))
