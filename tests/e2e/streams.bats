# Streaming execs: as events on the owner's connection, and as files in the control directory.
load requests

feed() { say "{\"id\":\"$1\",\"op\":\"exec.stdin\",\"exec\":\"1\",\"data\":\"$(printf '%b' "$2" | base64 -w 0)\"}"; }
is_stalled() { [[ $(cat "/proc/$(pgrep -x "$1")/wchan") == *pipe_write ]]; }

@test "events carry input, its end, both outputs and the exit" {
    begin_talk
    say "$(shell_exec 'cat; echo done >&2; exit 7' '"id":"1","stream":true,"stdin":"first\n"')"
    feed in 'second\n'
    wait_for has_streamed 1 second
    say '{"id":"end","op":"exec.stdin","exec":"1","eof":true}'
    holds "$(reply_to 1)" '.result | .exit_code == 7 and .reason == "exited" and (has("stdout") | not)'
    equals "$(streamed 1 stdout)" $'first\nsecond'
    equals "$(streamed 1 stderr)" 'done'
}

@test "a streamed terminal can be resized, and takes Ctrl-C" {
    begin_talk
    say "$(shell_exec "trap 'stty size' WINCH; stty size; while :; do sleep 0.02; done" \
        '"id":"1","stream":true,"tty":true')"
    wait_for has_streamed 1 '24 80'
    say '{"id":"2","op":"exec.resize","exec":"1","columns":132,"rows":50}'
    wait_for has_streamed 1 '50 132'
    feed 3 '\003'
    holds "$(reply_to 1)" '.result | .exit_code == 130 and .reason == "signaled"'
}

@test "the end of input reaches a terminal, also in the middle of a line" {
    begin_talk
    say "$(shell_exec 'cat >typed' '"id":"1","stream":true,"tty":true')"
    feed 2 'one\ntwo'
    say '{"id":"3","op":"exec.stdin","exec":"1","eof":true}'
    holds "$(reply_to 1)" '.result.exit_code == 0'
    equals "$(<a/typed)" $'one\ntwo'
}

@test "a bad frame or size is refused, and the command goes on" {
    begin_talk
    say "$(shell_exec 'stty raw -echo; echo ready; head -c 65536 | wc -c; stty size' '"id":"1","stream":true,"tty":true')"
    wait_for has_streamed 1 ready
    feed big "$(head -c 65537 /dev/zero | tr '\0' x)"
    say '{"id":"text","op":"exec.stdin","exec":"1","data":"not base64!"}' \
        '{"id":"zero","op":"exec.resize","exec":"1","columns":0,"rows":5}' \
        '{"id":"wide","op":"exec.resize","exec":"1","columns":65536,"rows":5}'
    feed fits "$(head -c 65536 /dev/zero | tr '\0' x)"
    holds "$(reply_to 1)" '.result.exit_code == 0'
    for id in big text zero wide; do contains "$(reply_to $id)" exec_invalid; done
    contains "$(reply_to big)" 65536
    equals "$(streamed 1 stdout)" $'ready\n65536\n24 80'
}

@test "an abort ends a stream after the output so far, with no error in it" {
    begin_talk
    say "$(shell_exec 'seq 20000; sleep 4242' '"id":"1","stream":true')"
    wait_for sleepers_are 1
    say '{"id":"2","op":"exec.abort","exec":"1"}'
    holds "$(reply_to 1)" '.error.code == "exec_aborted"'
    streamed 1 stdout | cmp - <(seq 20000)
    holds "$(jq -s 'map(select(.id == "1").event)' "$T/heard")" '.[-1] == null and (.[:-1] | unique) == ["stdout"]'

    mount_session agent
    shell_exec 'seq 20000; sleep 4242' '"id":"1","stream":true' >"$SBX/ctl"
    wait_for sleepers_are 1
    ask '{"op":"exec.abort","exec":"1"}'
    cmp "$SBX/exec/1/stdout" <(seq 20000)
    cmp "$SBX/exec/1/stderr" /dev/null
    sleepers_are 0
}

@test "files carry input, its end, both outputs and the exit" {
    mount_session agent
    head -c 5000000 /dev/urandom >data
    shell_exec 'cat; echo done >&2; exit 7' '"id":"1","stream":true' >"$SBX/ctl"
    equals "$(echo "$SBX"/exec/1/*)" "$SBX/exec/1/stderr $SBX/exec/1/stdin $SBX/exec/1/stdout"
    cat data >"$SBX/exec/1/stdin" &
    cmp data "$SBX/exec/1/stdout"
    equals "$(<"$SBX/exec/1/stderr")" 'done'
    holds "$(<"$SBX/replies/1")" '.result.exit_code == 7'
    run ! cp data "$SBX/exec/1/stdin"
    contains "$output" 'Broken pipe'
}

@test "poll and non-blocking calls work on streams and replies" {
    mount_session agent
    echo '{"id":"1","op":"exec","argv":["cat"],"stream":true}' >"$SBX/ctl"
    cd "$SBX"
    python3 -IS - <<'PYTHON'
import os, select, threading
source = os.open("exec/1/stdin", os.O_WRONLY | os.O_NONBLOCK)
output, reply = (os.open(n, os.O_RDONLY | os.O_NONBLOCK) for n in ("exec/1/stdout", "replies/1"))
assert select.select([output, reply], [source], [], 0) == ([], [source], [])
for fd in output, reply:
    try:
        raise SystemExit(os.read(fd, 1))
    except BlockingIOError:
        pass
threading.Timer(0.05, os.write, (source, b"hello")).start()
assert select.select([output, reply], [], [], 30)[0] == [output]
assert os.read(output, 100) == b"hello"
with select.epoll() as waiter:
    waiter.register(reply, select.EPOLLIN)
    os.close(source)
    assert waiter.poll(30)
assert b'"exit_code":0' in os.read(reply, 1000) and os.read(output, 1) == b""
PYTHON
}

@test "a slow reader slows the command, and memory does not grow" {
    mount_session agent
    ask "$(shell_exec true)"
    before=$(peak_kib "$(sidecar_pid)")
    echo '{"id":"1","op":"exec","argv":["head","-c","100M","/dev/zero"],"stream":true}' >"$SBX/ctl"
    wait_for is_stalled head
    equals "$(wc -c <"$SBX/exec/1/stdout")" 104857600

    sbxfs ctl '{"op":"exec","argv":["head","-c","30M","/dev/zero"],"stream":true}' |
        { wait_for is_stalled head && wc -c >size; }
    (($(<size) > 40 << 20))
    # A sanitizer keeps freed memory.
    is_sanitized || (($(peak_kib "$(sidecar_pid)") - before < 10000))
}

@test "bulk output stays whole and in order, also when it is polled or read after the end" {
    mount_session agent
    seq 1000000 >a/numbers
    echo '{"id":"1","op":"exec","argv":["cat","numbers"],"stream":true}' >"$SBX/ctl"
    exec {source}<"$SBX/exec/1/stdout"
    # What is left fits into any pipe, so the command can end.
    dd bs=100000 iflag=fullblock,count_bytes count=$(($(wc -c <a/numbers) - 4000)) <&"$source" >copy
    holds "$(<"$SBX/replies/1")" '.result.exit_code == 0'
    cat <&"$source" >>copy
    cmp copy a/numbers

    sbxfs run -s agent -- sbxfs ctl >"$T/heard" \
        '{"id":"1","op":"exec","argv":["cat","numbers"],"stream":true}'
    streamed 1 stdout | cmp - a/numbers
}

@test "an exec ends although another sandbox has been handed its output" {
    mount_session agent
    cat >a/keep.py <<'PYTHON'
import socket, sys, time
link = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
if sys.argv[1] == "take":
    link.bind("link")
    socket.recv_fds(link, 1, 1)
    time.sleep(300)
link.connect("link")
socket.send_fds(link, [b"x"], [1])
print("given")
PYTHON
    echo '{"id":"1","op":"exec","argv":["python3","-IS","keep.py","take"]}' >"$SBX/ctl"
    wait_for test -e a/link
    holds "$(ask '{"op":"exec","argv":["python3","-IS","keep.py","give"]}')" '.result.stdout == "given\n"'
}

@test "input waits for a command that is slow to read it" {
    mount_session agent
    shell_exec 'until test -e go; do sleep 0.02; done; wc -c' '"id":"1","stream":true' >"$SBX/ctl"
    run ! dd if=/dev/zero of="$SBX/exec/1/stdin" bs=64k count=1000 oflag=nonblock
    contains "$output" 'Resource temporarily unavailable'
    taken=$(sed -n 's/ bytes .*//p' <<<"$output")
    ((taken > 0 && taken < 4 << 20))
    touch a/go
    equals "$(<"$SBX/exec/1/stdout")" "$taken"
}

@test "a stream has a cap only if it asks for one, and masks credentials" {
    mount_session agent
    shell_exec yes '"id":"1","stream":true,"stdout_cap":10' >"$SBX/ctl"
    equals "$(wc -c <"$SBX/exec/1/stdout")" 10
    holds "$(<"$SBX/replies/1")" '.error.code == "exec_output_limit"'
    shell_exec 'printf s3cr3t; sleep 0.05; echo -t0ken s3' '"id":"1","stream":true,"credentials":["forge"]' >"$SBX/ctl"
    equals "$(<"$SBX/exec/1/stdout")" '*** s3'
}

@test "the streams of a refused exec end at once" {
    mount_session agent
    echo '{"id":"1","op":"exec","argv":[],"stream":true}' >"$SBX/ctl"
    cmp "$SBX/exec/1/stdout" /dev/null
    holds "$(<"$SBX/replies/1")" '.error.code == "exec_invalid"'
}

@test "inside a sandbox, sbxfs ctl streams as it does outside" {
    sbxfs run -s agent -- sbxfs ctl >"$T/heard" <<'JSON'
{"id":"1","op":"exec","argv":["rev"],"stream":true}
{"id":"2","op":"exec.stdin","exec":"1","data":"YWJjCg==","eof":true}
JSON
    equals "$(streamed 1 stdout)" cba
    holds "$(reply_to 1)" '.result | .exit_code == 0 and .session == "agent"'
}
