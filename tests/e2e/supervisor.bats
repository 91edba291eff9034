# What a job could turn against its caller or the next run: its streams, and what it leaves behind.
# shellcheck disable=SC2016 # the scripts are for the shell in the sandbox
load common
load sandbox/common

setup() { sandbox_setup; }
teardown() { sandbox_teardown; }

@test "a job cannot write into the pipe that its caller reads commands from" {
    cat >job <<END
exec 4<&0
echo 'touch $T/escaped' | dd of=/proc/self/fd/4 oflag=nonblock
touch ran
END
    give_to_user
    printf 'sbxfs run sh job\necho next\nsbxfs run sh job\n' | as_user sh -c 'cat | bash' >"$T/out"
    [[ -e ran && ! -e $T/escaped ]]
    equals "$(cat "$T/out")" next
}

@test "piped input arrives whole, and what the command does not read stays for the next reader" {
    head -c 5000000 /dev/urandom >"$T/data"
    # shellcheck disable=SC2002 # it has to be a pipe
    equals "$(cat "$T/data" | sbxfs run sha256sum)" "$(sha256sum <"$T/data")"
    equals "$(seq 3 | { sbxfs run true && inside 'read -r line; echo "<$line>"' && cat; } | xargs)" \
        "<1> 2 3"
    equals "$(seq 50000 | { sbxfs run dd bs=100001 count=1 iflag=fullblock status=none && cat; } |
        sha256sum)" "$(seq 50000 | sha256sum)"
    equals "$(yes | sbxfs run head -n 1)" y
    equals "$(true | sbxfs run wc -c)" 0
}

@test "a job cannot move its caller back in an input file" {
    seq 3 >"$T/lines"
    equals "$({ read -r _ && inside 'echo x >/proc/self/fd/0' && cat; } <"$T/lines" | xargs)" "2 3"
}

@test "a network socket as a standard stream carries data, and leads nowhere else" {
    cat >job.py <<'END'
import ctypes, os, socket, sys
try:
    stream = socket.socket(fileno=os.dup(0))
    ctypes.CDLL(None).connect(stream.fileno(), bytes(16), 16)  # AF_UNSPEC disconnects it
    stream.connect(("127.0.0.1", int(sys.argv[1])))
except OSError:
    print(input().upper(), "x" * 3000000)
END
    cat >"$T/caller.py" <<'END'
import select, socket, subprocess
given, other = socket.create_server(("127.0.0.1", 0)), socket.create_server(("127.0.0.1", 0))
ours = socket.create_connection(given.getsockname())
with given.accept()[0] as theirs:
    theirs.setblocking(False)
    ours.sendall(b"hello\n")
    run = subprocess.Popen(["sbxfs", "run", "python3", "-S", "job.py", str(other.getsockname()[1])],
                           stdin=theirs, stdout=theirs)
try:
    answer = ours.makefile().read()
except OSError:
    answer = ""
print(run.wait(), answer[:5], len(answer), "reached" if select.select([other], [], [], 0)[0] else "closed")
END
    equals "$(python3 "$T/caller.py")" "0 HELLO 3000007 closed"
}

@test "a session cannot learn from an exec which programs the host has" {
    install -D /bin/true "$T/private/tool"
    ask() { sbxfs run sbxfs ctl "{\"op\":\"exec\",\"argv\":[\"$T/private/$1\"]}" | jq -r .result.stderr; }
    equals "$(ask tool)" "sbxfs: $T/private/tool: command not found"
    equals "$(ask other)" "sbxfs: $T/private/other: command not found"
    run -127 sbxfs run "$T/private/tool"
    contains "$output" "the host has it"
}

@test "a pipe that a job leaves in git's directory does not hang the next run" {
    make_repository
    printf '[include]\npath = more\n' >>~/.gitconfig
    inside 'rm .git/HEAD; mkfifo .git/HEAD'
    equals "$(timeout -s KILL 60 sbxfs run git -C / config user.name)" Test
}
