"""Times shell commands where it runs, inside a sandbox or outside.

Each line of input is a JSON list of a directory and a command. Each line of output has the
command's seconds, exit status and output.
"""

import json
import os
import sys
import time

for line in sys.stdin:
    directory, command = json.loads(line)
    argv = ["sh", "-c", f'cd "$0" && {{ {command}; }}', directory]
    # A pipe would wake this process while the command runs.
    with open(os.memfd_create("output"), "rb") as output:
        streams = [
            (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
            (os.POSIX_SPAWN_DUP2, output.fileno(), 1),
        ]
        start = time.perf_counter()
        _, status = os.waitpid(os.posix_spawn("/bin/sh", argv, os.environ, file_actions=streams), 0)
        took = time.perf_counter() - start
        output.seek(0)
        text = output.read().decode(errors="replace")
    print(json.dumps([took, os.waitstatus_to_exitcode(status), text]), flush=True)
