"""The projects that the workloads run in. Each function fills an empty directory."""

import base64
import hashlib
import io
import json
import os
import random
import shutil
import sys
import tarfile
from pathlib import Path

from harness import Bench, run
from trees import LONG_AGO, commit

HEADERS = 5000
NEEDLE = "zzzqqq"  # what the searches find, in a file of that name


def write_files(top: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(text)
        os.utime(top / name, LONG_AGO)


def add_member(tar: tarfile.TarFile, name: str, text: str) -> None:
    member = tarfile.TarInfo(name)
    member.size = len(text)
    tar.addfile(member, io.BytesIO(text.encode()))


def choose_headers(bench: Bench) -> dict[Path, Path]:
    """System headers, by their paths below /usr/include."""
    include = Path("/usr/include")
    found = sorted(
        path for path in include.rglob("*")
        if path.is_file() and not path.is_symlink() and path.stat().st_size < 200_000
    )
    chosen = found[:: 2 if len(found) >= 2 * HEADERS else 1][: bench.size(HEADERS)]
    return {path.relative_to(include): path for path in chosen}


def copy_headers(bench: Bench, top: Path) -> list[Path]:
    headers = choose_headers(bench)
    for name, path in headers.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(path, top / name)
    return [top / name for name in headers]


def make_headers(bench: Bench, top: Path) -> None:
    """A repository of system headers, with one untracked file."""
    copy_headers(bench, top)
    commit(top)
    write_files(top, {NEEDLE: f"{NEEDLE}\n"})


def make_archive(bench: Bench, top: Path) -> None:
    """The headers as a tarball."""
    with tarfile.open(top / "tree.tar", "w", format=tarfile.GNU_FORMAT) as tar:
        for name, path in choose_headers(bench).items():
            tar.add(path, name)
        add_member(tar, "last", "the last member\n")
    write_files(top, {".gitignore": "tree.tar\n"})
    commit(top)


def make_branches(bench: Bench, top: Path) -> None:
    """A packed repository of the headers. Its branch `other` differs from `main` in 1,000."""
    headers = copy_headers(bench, top)
    write_files(top, {"BRANCH": "main\n"})
    commit(top)
    run(["git", "branch", "-M", "main"], cwd=top)
    run(["git", "switch", "-qc", "other"], cwd=top)
    for path in [top / "BRANCH", *random.Random(0).sample(headers, bench.size(1000) - 1)]:
        with path.open("a") as file:
            file.write("/* other */\n")
    for step in "commit -qam other", "switch -q main", "repack -qad --window=0":
        run(["git", "-c", "gc.auto=0", *step.split()], cwd=top)


def make_c(bench: Bench, top: Path) -> None:
    """Four C files, and the headers for them to search."""
    copy_headers(bench, top / "include")
    for unit in range(4):
        lines = [f"#include <{name}.h>" for name in ("stdio", "stdlib", "pthread")]
        lines += [
            f'int f{unit}_{n}(int x) {{ return printf("%d", x * {n}); }}'
            for n in range(bench.size(60))
        ]
        write_files(top, {f"unit{unit}.c": "\n".join(lines) + "\n"})
    rules = "CFLAGS = -O1 -Iinclude\nall: $(patsubst %.c,%.o,$(wildcard *.c))\n"
    write_files(top, {"Makefile": rules})


def make_big(bench: Bench, top: Path) -> None:
    (top / "big").write_bytes(os.urandom(1 << 20) * bench.size(128))


def node_package(name: str, files: int) -> dict[str, str]:
    """Modules of 0.2 to 4 KiB, ten in a directory. The package exports their number."""
    sizes = random.Random(name)
    modules = {
        f"lib/d{number // 10}/m{number}.js": "exports.count = 1;\n" + "".join(
            f"exports.f{n} = function (x) {{ return x * {sizes.randrange(10**6)} + {n}; }};\n"
            for n in range(sizes.randint(3, 64))
        )
        for number in range(files - 2)
    }
    total = " +\n".join(f'require("./{path.removesuffix(".js")}").count' for path in modules)
    manifest = json.dumps({"name": name, "version": "1.0.0", "main": "index.js"})
    return modules | {"index.js": f"module.exports = {total};\n", "package.json": manifest}


def make_npm(bench: Bench, top: Path) -> None:
    """A lock file, and the tarballs of its 300 packages of 60 files."""
    (top / "tarballs").mkdir()
    wanted: dict[str, str] = {}
    manifest = {"name": "project", "version": "1.0.0", "dependencies": wanted}
    locked: dict[str, object] = {"": manifest}
    for name in (f"package-{number}" for number in range(bench.size(300))):
        tarball = top / f"tarballs/{name}.tgz"
        with tarfile.open(tarball, "w:gz", compresslevel=1, format=tarfile.USTAR_FORMAT) as tar:
            for path, text in node_package(name, 60).items():
                add_member(tar, f"package/{path}", text)
        digest = base64.b64encode(hashlib.sha512(tarball.read_bytes()).digest()).decode()
        wanted[name] = f"file:{tarball.relative_to(top)}"
        locked[f"node_modules/{name}"] = {
            "version": "1.0.0", "resolved": wanted[name], "integrity": f"sha512-{digest}",
        }
    lock = {"name": "project", "lockfileVersion": 3, "packages": locked}
    write_files(top, {
        "package.json": json.dumps(manifest),
        "package-lock.json": json.dumps(lock),
        ".gitignore": "node_modules\n",
    })
    commit(top)


def make_node(bench: Bench, top: Path) -> None:
    """A program that loads 50 installed packages of 30 files."""
    names = [f"package-{number}" for number in range(bench.size(50))]
    for name in names:
        write_files(top / "node_modules" / name, node_package(name, 30))
    total = " +\n".join(f'require("{name}")' for name in names)
    write_files(top, {"main.js": f"console.log({total});\n", ".gitignore": "node_modules\n"})
    commit(top)


def make_python(bench: Bench, top: Path) -> None:
    """A compiled package that imports its 50 subpackages of 30 modules."""
    def importer(names: list[str]) -> str:
        total = " + ".join(f"{name}.COUNT" for name in names)
        return f"from . import {', '.join(names)}\nCOUNT = {total}\n"

    parts = [f"part{number}" for number in range(bench.size(50))]
    modules = [f"module{number}" for number in range(30)]
    code = "COUNT = 1\nclass Thing:\n" + "".join(
        f"    def method{n}(self, x):\n        return x * {n} + COUNT\n" for n in range(20)
    )
    files = {"library/__init__.py": importer(parts), ".gitignore": "__pycache__\n"}
    for part in parts:
        files[f"library/{part}/__init__.py"] = importer(modules)
        files |= {f"library/{part}/{module}.py": code for module in modules}
    write_files(top, files)
    run(["python3", "-m", "compileall", "-q", "library"], cwd=top)
    commit(top)


def make_typescript(bench: Bench, top: Path) -> None:
    """300 modules that import each other, and the system's compiler in node_modules."""
    compiler = shutil.which("tsc")
    if not compiler:
        sys.exit("bench: tsc is not installed; install node-typescript, or choose --rows")
    shutil.copytree(
        Path(compiler).resolve().parent.parent, top / "node_modules/typescript",
        ignore=shutil.ignore_patterns("tsserver*", "typescript*", "typingsInstaller*"),
    )
    settings = {"strict": True, "noEmit": True, "skipLibCheck": True, "lib": ["es2020"]}
    files = {
        "tsconfig.json": json.dumps({"compilerOptions": settings, "include": ["src"]}),
        ".gitignore": "node_modules\n",
        "src/d0/m0.ts": "export function f0(x: number): number { return x; }\n",
    }
    for number in range(1, bench.size(300)):
        other = number // 2
        files[f"src/d{number // 20}/m{number}.ts"] = (
            f'import {{ f{other} }} from "../d{other // 20}/m{other}";\n'
            f"export interface Item{number} {{ name: string; sizes: number[] }}\n"
            f"export function f{number}(x: number): number {{\n"
            f'  const item: Item{number} = {{ name: "item", sizes: [x, {number}] }};\n'
            f"  return item.sizes.map(f{other}).reduce((a, b) => a + b, item.name.length);\n}}\n"
        )
    write_files(top, files)
    commit(top)
