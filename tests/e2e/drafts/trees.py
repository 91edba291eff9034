"""Small random trees, random changes to them, and snapshots to compare them by.

Every file is made of the same filler, so that any two look alike to a search for renames, and of
marks: lines that start with "@" and occur nowhere else. A mark tells whose work a file holds.
"""

import collections
import errno
import itertools
import os
import shutil
import stat

NAMES = "abcde"
FILLER = [f"line {number}\n".encode() for number in range(24)]
LARGE = 5 << 20  # more than a draft keeps of an original
DIRECTORY = "directory"
# What a change that was picked at random may be refused with.
REFUSALS = {
    getattr(errno, name)
    for name in ("EEXIST", "ENOENT", "EISDIR", "ENOTDIR", "ENOTEMPTY", "EINVAL", "ELOOP", "EXDEV")
}


def list_kinds(top, prefix=""):
    found = {}
    for entry in list(os.scandir(top)):
        path = prefix + entry.name
        found[path] = "link" if entry.is_symlink() else DIRECTORY if entry.is_dir() else "file"
        if found[path] == DIRECTORY:
            found.update(list_kinds(entry.path, path + "/"))
    return found


def read_text(path):
    """A file without the hole at its end."""
    with open(path, "rb", buffering=0) as file:
        return file.read(4096).rstrip(b"\0")


def snapshot(top, prefix=""):
    """Maps each path to its type, its permissions, and its content or target."""
    found = {}
    for entry in list(os.scandir(top)):
        path, facts = prefix + entry.name, entry.stat(follow_symlinks=False)
        mode = stat.S_IMODE(facts.st_mode)
        if stat.S_ISDIR(facts.st_mode):
            found[path] = (DIRECTORY, mode, b"")
            found.update(snapshot(entry.path, path + "/"))
        elif stat.S_ISLNK(facts.st_mode):
            found[path] = ("link", 0, os.readlink(entry.path).encode())
        else:
            found[path] = ("file", mode, read_text(entry.path) + b"%d bytes" % facts.st_size)
    return found


def marks_of(data):
    return {line for line in data.splitlines() if line.startswith(b"@")}


def count_marks(tree):
    """A mark can be in two files once a move has been applied in part."""
    return collections.Counter(mark for _, _, data in tree.values() for mark in marks_of(data))


def marks_in(tree):
    return set(count_marks(tree))


class Editor:
    """One party that changes the tree at `top`. Its `log` says what it did."""

    def __init__(self, name, top, random, log):
        self.name, self.top, self.random, self.log = name, top, random, log
        self.numbers = itertools.count()
        self.kinds = {}
        self.marks = collections.Counter()  # in its tree, as it last saw that
        self.moved_to = set()  # where it has put directories by renaming

    def mark(self):
        mark = f"@{self.name}{next(self.numbers)}".encode()
        self.marks[mark] += 1
        return mark + b"\n"

    def pick(self, *kinds):
        paths = sorted(path for path, kind in self.kinds.items() if kind in kinds)
        if not paths:
            raise OSError(errno.ENOENT, "nothing to pick")
        return self.random.choice(paths)

    def place(self, name=None):
        """A path in one of the directories, which may be taken."""
        dirs = [f"{path}/" for path, kind in self.kinds.items() if kind == DIRECTORY]
        shallow = sorted(each for each in dirs if each.count("/") < 3)
        return self.random.choice(["", *shallow]) + (name or self.random.choice(NAMES))

    def note(self, *words):
        self.log.append(" ".join([self.name + ":", *words]))
        return [os.path.join(self.top, word) for word in words[1:]]

    def open(self, path, flags):
        return open(os.open(path, flags | os.O_NOFOLLOW, 0o644), "wb")

    def create(self, name=None):
        (path,) = self.note("create", self.place(name))
        with self.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC) as file:
            file.write(self.mark() + b"".join(FILLER))
            if self.random.random() < 0.05:
                file.truncate(LARGE)

    def add(self):
        """Makes a file that nobody else could have made."""
        self.create(f"{self.name}{next(self.numbers)}")

    def edited(self, path):
        lines = read_text(path).splitlines(keepends=True)
        lines.insert(self.random.randrange(len(lines) + 1), self.mark())
        return b"".join(lines)

    def edit(self):
        (path,) = self.note("edit", self.pick("file"))
        with self.open(path, os.O_WRONLY) as file:
            file.write(self.edited(path))

    def save(self):
        """Edits as most editors do, by renaming a new file over the old."""
        (path,) = self.note("save", self.pick("file"))
        with self.open(path + "~", os.O_WRONLY | os.O_CREAT) as file:
            file.write(self.edited(path))
        os.rename(path + "~", path)

    def mkdir(self):
        os.mkdir(*self.note("mkdir", self.place()))

    def symlink(self):
        os.symlink(self.mark().strip(), *self.note("symlink", self.place()))

    def unlink(self):
        os.unlink(*self.note("unlink", self.pick("file", "link")))

    def rmtree(self):
        shutil.rmtree(*self.note("rmtree", self.pick(DIRECTORY)))

    def remake(self):
        (path,) = self.note("remake", self.pick(DIRECTORY))
        shutil.rmtree(path)
        os.mkdir(path)

    def move(self):
        os.rename(*self.note("move", self.pick("file", "link"), self.place()))

    def move_directory(self, verb="move"):
        place = self.place()
        old, new = self.note(verb, self.pick(DIRECTORY), place)
        os.rename(old, new)
        self.moved_to.add(place)
        return old

    def rotate(self):
        """Moves a directory away, and starts a new one under its name."""
        os.mkdir(self.move_directory("rotate"))

    def chmod(self):
        name = self.pick("file", DIRECTORY)
        modes = (0o755, 0o750) if self.kinds[name] == DIRECTORY else (0o644, 0o755, 0o600)
        os.chmod(*self.note("chmod", name), self.random.choice(modes))

    def touch(self):
        when = self.random.randrange(1 << 30)
        os.utime(*self.note("touch", self.pick("file", DIRECTORY)), (when, when))

    FILLING = ("create",) * 5 + ("mkdir",) * 4 + ("symlink",)
    ALL = (
        *("create", "edit", "move", "move_directory", "mkdir") * 2,
        *("save", "symlink", "unlink", "rmtree", "remake", "rotate", "chmod", "touch"),
    )

    def change(self, kinds, count):
        """Tries `count` changes, and returns the marks that they removed from any file."""
        self.marks = count_marks(snapshot(self.top))
        for _ in range(count):
            self.kinds = list_kinds(self.top)
            kind = self.random.choice(kinds)
            try:
                getattr(self, kind)()
            except OSError as error:
                if error.errno not in REFUSALS:
                    raise
            # In a draft, a directory that is made anew shows what the host has added meanwhile.
            if kind in ("mkdir", "rmtree", "remake", "rotate", "move_directory"):
                self.marks |= count_marks(snapshot(self.top))
        before, self.marks = self.marks, count_marks(snapshot(self.top))
        return set(before - self.marks)
