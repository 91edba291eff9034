# With `io: cached` the daemon hears of no open and no close. Open files must work all the same, and
# the files that the daemon keeps open must not outlive their names or their permissions.
# shellcheck disable=SC2016 # the scripts are for the shell in the draft
load cached

keeps_open_files() {
    cached 'python3 -S - <<END
import os, resource, tempfile

def check(fd, text):
    os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
    assert os.pread(fd, 99, 0) == text, (os.pread(fd, 99, 0), text)
    assert os.fstat(fd).st_size == len(text)

borrowed, replaced = os.open("file", os.O_RDONLY), os.open("other", os.O_RDONLY)
own = os.open("own", os.O_RDWR | os.O_CREAT)
fixed = os.open("fixed", os.O_RDWR | os.O_CREAT, 0o444)
nameless = tempfile.TemporaryFile(dir=".")
os.unlink("file")
os.unlink("own")
os.rename("fixed", "other")
for fd in own, fixed, nameless.fileno():
    os.write(fd, b"written")
    os.ftruncate(fd, 5)
    os.fsync(fd)
    check(fd, b"writt")
check(borrowed, b"one\n")
check(replaced, b"other\n")
assert os.fstat(borrowed).st_nlink == os.fstat(replaced).st_nlink == 0

most = min(resource.getrlimit(resource.RLIMIT_NOFILE)[1], 3000)
resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
os.mkdir("many")
files = [os.open(f"many/{i}", os.O_RDWR | os.O_CREAT, 0o444) for i in range(most - 50)]
for fd in files:
    os.write(fd, b"%d" % fd)
for i in range(len(files)):
    os.unlink(f"many/{i}")
for fd in files:
    check(fd, b"%d" % fd)
END
        stat -c %a other; cp other copy; cat copy' >"$T/out"
    equals "$(xargs <"$T/out")" '444 writt'
    equals "$(<file) $(<other)" 'one other'
    rm "$T/out"
}

@test "open files work without a name, with mode 0444, and by the thousand" {
    echo other >other
    for_each_user keeps_open_files
}

@test "apply and rewind refuse while a file of the draft is open or mapped for writing" {
    policy <<<'mounts: {/w: {source: ./project, access: write}, /own: {type: private, access: write}}'
    cp "$BATS_TEST_DIRNAME/hold_mapping.py" .
    as_ordinary_user
    start_shell -s s --pin --io cached
    in_shell 'exec 4>>file 5<file 6>/own/log; echo two >&4; sbxfs checkpoint first' >/dev/null
    run -1 sbx apply s
    contains "$output" 'has a file of its draft open for writing'
    in_shell 'echo three >&4; exec 4>&-; echo x >mapped; python3 hold_mapping.py mapped >/tmp/out &'
    wait_for in_shell 'grep -qs mapped /tmp/out'
    run -1 sbx rewind s first
    contains "$output" 'has a file of its draft open for writing'
    in_shell 'kill $!; wait'
    sbx discard s /w/mapped
    sbx apply s
    equals "$(xargs <file)" 'one two three'
}

writes_after_unlink() {
    cached 'python3 -S - <<END
import mmap, os
fd = os.open("a", os.O_RDWR)
number = os.fstat(fd).st_ino
os.unlink("a")
os.pwrite(fd, b"O", 0)
assert os.fstat(fd).st_ino == number
os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
assert os.pread(fd, 9, 0) == b"One\n"

fd, reader = os.open("b", os.O_WRONLY | os.O_APPEND), os.open("b", os.O_RDONLY)
os.rename("file", "b")
os.write(fd, b"two\n")
assert os.read(reader, 9) == b"one\ntwo\n"

mapping = mmap.mmap(os.open("c", os.O_RDWR), 0)
mapping[:3] = b"new"
os.unlink("c")
mapping.flush()
assert mapping[:] == b"new\n"
END'
    equals "$(cat a b c | xargs) $(cached 'ls; cat b' | xargs)" 'one one one b one'
}

@test "a file of the host can be written after the session has removed or replaced it" {
    tee a b c <file >/dev/null
    for_each_user writes_after_unlink
}

@test "such a write is refused if another hard link would miss it" {
    ln file link
    run -1 cached 'exec 4>>file; rm file; echo two >&4'
    contains "$output" 'Stale file handle'
    equals "$(cached 'echo two >>link; xargs <link') $(<./link)" 'one two one'
}

@test "the copy for such a write needs the file's permission, and counts towards the disk limit" {
    head -c 1M /dev/zero | tee a b c >/dev/null
    install -m 444 file fixed
    policy <<<'{mounts: {/w: {source: ./project, access: write}}, profiles: {default: {limits: {disk: 4608K}}}}'
    as_ordinary_user
    start_shell -s s --draft --io cached
    # The draft keeps 3 MiB for the removed files, so one copy fits.
    in_shell 'exec 4<>a 5<>b 6<>c 7<>fixed; rm -f a b c fixed; echo x >&4'
    run -1 in_shell 'echo x >&5'
    contains "$output" 'quota exceeded'
    run -1 in_shell 'echo x >&7'
    contains "$output" 'Permission denied'
    in_shell 'exec 4>&-'
    wait_for in_shell 'echo x >&6'
    end_shell
}

@test "a file that the session has renamed shows nothing of what the host does to the old one" {
    cp file other
    start_shell -s s --draft --io cached
    in_shell 'cat file other >/dev/null; mv file moved; mv other gone; exec 4<gone; rm gone'
    mv file .env
    echo SECRET 1<>.env && echo SECRET 1<>other
    sbx sync
    gives 'dd if=moved iflag=nocache count=0 status=none; cat moved' one
    gives 'dd iflag=nocache count=0 status=none <&4; cat <&4' one
    end_shell
}

@test "a copy stays open and readable when the host replaces the file that it came from" {
    mkdir many ../bare
    cp file other
    start_shell -s s --draft --io cached
    for name in file other; do
        in_shell "exec 4>>$name; echo two >&4; cat $name; (cd many; seq 300 | xargs truncate -s 0)" >/dev/null
        echo host >new && mv new "$name"
        sbx sync
        gives "echo three >&4; xargs <$name" 'one two three'
        # The second time, another mount could have replaced the copy.
        mountpoint -q ../bare || sbxfs open s ../bare
        find ../bare >/dev/null
    done
    umount ../bare
    end_shell
}

@test "the owner's edits through another mount show, also after that has gone" {
    mkdir ../bare
    start_shell -s s --draft --io cached
    in_shell 'echo aaa >own; cat own file' >/dev/null
    sbxfs open s ../bare
    own=$(find ../bare -name own)
    gives 'cat own; echo bbb 1<>own' aaa
    touch -r "$own" ../time && echo ccc 1<>"$own" && touch -r ../time "$own"
    echo edited >"${own%own}file"
    umount ../bare
    wait_for has_connections 2
    sbx sync
    gives 'cat own file' $'ccc\nedited'
    end_shell
}

@test "a profile's user cannot read a file again that the host has given to root, or locked away" {
    install -o nobody -m 600 file own
    install -D file dir/file
    chmod 755 "$T" "$T/work"
    policy <<<'{mounts: {/w: {source: ./project, access: write}}, profiles: {default: {user: nobody}}}'
    equals "$(cached 'cat /w/own /w/dir/file' | xargs)" 'one one'
    chown root own && chmod 700 dir && echo SECRET | tee own >dir/file
    run -1 cached 'cat /w/own /w/dir/file'
    lacks "$output" SECRET
}

outlives_the_draft() {
    local command
    start_shell -s s --pin --io cached
    for command in 'rewind s first' 'discard s' 'apply s'; do
        in_shell 'sbxfs checkpoint first; seq 300000 >own; exec 4<own; echo log >log; exec 5<log; rm log
            cp /bin/bash shell; mkfifo /tmp/go; ./shell -c "read </tmp/go; help | grep -c ulimit" >/tmp/out &
            exec 6>/tmp/go; rm /tmp/go; mkdir -p many; (cd many; seq 300 | xargs touch)' >/dev/null
        # shellcheck disable=SC2086 # it has several words
        sbx $command
        in_shell 'echo more >more' && sbx discard s
        gives 'wc -l <&4; cat <&5; exec 6>&-; wait $! && cat /tmp/out' $'300000\nlog\n1'
    done
    end_shell
}

@test "readers and running programs neither hold up an apply, a rewind or a discard, nor notice one" {
    for_each_user outlives_the_draft
}

@test "an edited file stays readable through several applies" {
    start_shell -s s --pin --io cached
    in_shell 'seq 300000 >file; exec 4<file'
    for round in 1 2 3; do
        sbx apply s
        in_shell "stat -L /dev/fd/4 >new$round"
    done
    gives 'wc -l <&4' 300000
    end_shell
}

@test "files that are opened during an apply can be read" {
    cat >"$T/read.py" <<'END'
import itertools, os, time
for number in itertools.cycle(range(1, 301)):
    with open(f"many/{number}", "rb", buffering=0) as file:
        time.sleep(0.01)
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        assert file.read() == b"%d\n" % number
    if os.path.exists("/tmp/stop"):
        break
END
    start_shell -s s --pin --io cached --read "$T/read.py"
    in_shell "mkdir many; for i in {1..300}; do echo \$i >many/\$i; done
        for _ in 1 2 3; do python3 -S $T/read.py >>/tmp/out 2>&1 & done"
    sbx apply s
    gives 'touch /tmp/stop; wait; cat /tmp/out' ''
    equals "$(<many/300)" 300
    end_shell
}

@test "apply refuses while a mapping that is read-only now may hold a store" {
    cat >"$T/store.py" <<'END'
import ctypes, mmap, os, time
libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_void_p
fd = os.open("file", os.O_RDWR)
at = ctypes.c_void_p(libc.mmap(None, 4, mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED, fd, 0))
os.close(fd)
ctypes.memmove(at, b"new", 3)
libc.mprotect(at, 4, mmap.PROT_READ)
print("stored", flush=True)
time.sleep(100)
END
    start_shell -s s --pin --io cached --read "$T/store.py"
    in_shell "echo two >file; python3 -S $T/store.py >/tmp/out &"
    wait_for in_shell 'grep -qs stored /tmp/out'
    run -1 sbx apply s
    contains "$output" 'has a file of its draft open for writing'
    in_shell 'kill $!; wait'
    sbx apply s
    equals "$(<file)" new
}

@test "the files that the daemon keeps open leave descriptors for other sessions" {
    mkdir many
    for i in {1..300}; do echo "$i" >"many/$i"; done
    ulimit -n 1024
    for session in 1 2 3 4 5 6; do
        equals "$(sbx run -s "s$session" --draft --io cached -- sh -c 'cat many/* | wc -l')" 300
    done
    cached 'python3 -Sc "
import os
here = os.open(\".\", os.O_RDONLY)
for fd in [os.open(\".\", os.O_TMPFILE | os.O_RDWR) for _ in range(300)]:
    os.link(f\"/proc/self/fd/{fd}\", f\"linked{fd}\", dst_dir_fd=here, follow_symlinks=True)"'
    (($(find "/proc/$(daemon pid)/fd" | wc -l) < 500))
}
