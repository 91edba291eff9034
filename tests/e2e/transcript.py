#!/usr/bin/env python3
"""usage: transcript.py PAGE

Runs the examples of a Markdown or scdoc page, in order, in one shell, and compares their output.

A ``` block that starts with "$ " is a transcript: commands, each followed by what it prints. A
command goes on after a trailing backslash and over lines that start with "> ". In the output,
"..." stands for any text, and a line of only that for any number of lines. A command that shows no
output must succeed. A block that starts with "# NAME.EXT" is saved as that file. Other blocks are
not run.
"""

import re
import shlex
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path


def blocks(page):
    pattern = r"^[ \t]*```\w*\n(.*?)^[ \t]*```$"
    for text in re.findall(pattern, page.read_text(), re.MULTILINE | re.DOTALL):
        if page.suffix == ".scd":
            text = re.sub(r"\\(.)", r"\1", text)
        yield textwrap.dedent(text)


def steps(block):
    """Yields each command with the lines that it should print."""
    if saved := re.match(r"# ([\w./-]+\.\w+)\n", block):
        yield f"printf %s {shlex.quote(block)} >{saved[1]}", []
    elif block.startswith("$ "):
        for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            command, *lines = step.splitlines()
            while lines and (command.endswith("\\") or re.match(r">( |$)", lines[0])):
                command += "\n" + re.sub(r"^> ?", "", lines.pop(0))
            yield command, lines


def squeezed(lines):
    """Pages may align columns, and separate commands, as they like."""
    return [" ".join(line.split()) for line in lines if line.strip()]


def matches(expected, output):
    pattern = "".join(
        r"(?:.*\n)*" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + "\n"
        for line in squeezed(expected)
    )
    return re.fullmatch(pattern, "".join(f"{line}\n" for line in squeezed(output.splitlines())))


def run(commands, results):
    """Leaves each command's output and exit code in `results`."""
    script = 'sudo() { "$@"; }\nstatus=0\n' + "".join(
        f'{{ (exit "$status"); {command}\n}} >{results}/{number}.out 2>&1\n'
        f"status=$?; echo $status >{results}/{number}.status\n"
        for number, command in enumerate(commands)
    )
    (results / "script").write_text(script)
    subprocess.run(["bash", results / "script"], stdin=subprocess.DEVNULL, check=False)


def main():
    page = Path(sys.argv[1])
    examples = [step for block in blocks(page) for step in steps(block)]
    if not examples:
        sys.exit(f"{page.name} has no example to run")
    with tempfile.TemporaryDirectory() as scratch:
        results = Path(scratch)
        run([command for command, _ in examples], results)
        for number, (command, expected) in enumerate(examples):
            if not (results / f"{number}.status").exists():
                sys.exit(f"{page.name}: the shell ended at\n$ {command}")
            status = int((results / f"{number}.status").read_text())
            output = (results / f"{number}.out").read_text(errors="replace")
            if not matches(expected, output) or (status != 0 and not squeezed(expected)):
                shown = "\n".join(expected)
                sys.exit(
                    f"{page.name}:\n$ {command}\n--- the page shows\n{shown}\n"
                    f"--- it exited with {status} and printed\n{output}"
                )
    print(f"{page.name}: {len(examples)} examples")


if __name__ == "__main__":
    main()
