# What a sandbox promises, for root, for an ordinary user and for a profile's user.
# shellcheck disable=SC2016 # the scripts are for the shell in the sandbox
load common
load sandbox/common

setup() { sandbox_setup; }
teardown() { sandbox_teardown; }

# Calls a function for each way to be in a sandbox, with $caller to start sbxfs and $uid inside.
for_each_user() {
    policy_with_profile ''
    chmod 777 a
    caller=env uid=0 "$1"
    policy_with_profile 'user: nobody'
    caller=env uid=65534 "$1"
    sbxfs stop
    policy_with_profile ''
    SBXFS_STATE_DIR=$T/state-of-nobody
    chown nobody "$T" "$T/work"
    caller=as_user uid=65534 "$1"
}
# shellcheck disable=SC2154
confined() { "$caller" sbxfs run -- sh -ec "$1"; }

has_no_privilege() {
    # shellcheck disable=SC2154
    equals "$(confined 'id -u')" "$uid"
    for process in self 1; do
        equals "$(confined "grep -E '^(Cap|NoNewPrivs|Seccomp:)' /proc/$process/status" |
            awk '{ print $2 + 0 }' | xargs)" "0 0 0 0 0 1 2"
    done
    for kind in pid ipc net mnt uts; do
        [[ $(confined "readlink /proc/self/ns/$kind") != "$(readlink /proc/self/ns/$kind)" ]]
    done
    run -1 confined 'unshare --user true'
    contains "$output" "unshare failed"
    equals "$(confined 'exec ls /proc/self/fd' 7<policy.yaml 9<. | xargs)" "0 1 2 3"
    equals "$(confined 'echo /proc/[0-9]*')" "/proc/1 /proc/2"
    equals "$(confined 'kill -KILL 1; kill -STOP 1; ls /proc/1/fd/0 2>/dev/null || echo closed')" closed
}

@test "a command has no privilege, no other's processes and no inherited descriptors" {
    for_each_user has_no_privilege
}

has_only_its_files() {
    equals "$(confined 'ls -A /' | grep -vxE 'lib(32|64|x32)' | xargs)" \
        ".sbx a bin dev etc lib proc run sbin tmp usr var"
    equals "$(confined 'find /var /run -mindepth 1 ! -path /var/lib -prune -print; ls -A "$HOME/.."' |
        grep -vxE '/var/lib/(texmf|ghostscript)' | xargs)" \
        "/var/tmp /run/sbxfs home"
    for dir in / /etc /usr /usr/bin /dev /run /run/sbxfs /var/tmp "$T"; do
        run -1 confined "touch $dir/new"
    done
    confined 'for dir in /a /tmp /dev/shm "$HOME"; do touch $dir/new; rm $dir/new; done'
    run -1 confined 'chmod 755 /run/sbxfs/sbxfs-init || chmod 755 /run/sbxfs/bin/sbxfs'
    equals "$(confined 'find /etc -name "*shadow*" -o -name "ssh_host*" -o -name private -o ! -type l ! -perm -o=r')" ""
    equals "$(confined 'cut -d : -f 2 /etc/passwd /etc/group | sort -u')" x
    confined 'getent hosts localhost && whoami && awk "BEGIN { exit }" && echo >/dev/stdout' | cat
}

@test "a command sees the system read-only, and nothing else of the host" {
    for_each_user has_only_its_files
}

@test "root in a sandbox cannot change the kernel's settings or the host's devices" {
    # Each change would leave things as they are.
    run -1 inside 'test -w /proc/sys/kernel/core_pattern'
    for file in /dev/null /dev/urandom /proc/cpuinfo; do
        run -1 inside "chmod $(stat -c %a $file) $file"
        contains "$output" "Read-only file system"
    done
    run -1 inside "chmod $(stat -c %a /dev/null) /proc/self/fd/0" </dev/null
    inside 'echo >/dev/null; head -c 1 /dev/urandom >/dev/zero'
}

# Fills a directory with private files of the user daemon.
make_others_files() {
    mkdir -p "$1/closed" "$1/sticky"
    echo private | tee "$1"/{file,closed/file} >"$1/sticky/file"
    chmod 600 "$1"/{file,closed/file,sticky/file}
    chmod 700 "$1/closed"
    chmod 1777 "$1/sticky"
    chown -R daemon:daemon "$1"
}

@test "in a mount, root in a sandbox has root's power over others' files, within the policy" {
    for dir in a b; do make_others_files $dir; done
    echo secret >a/.env
    install -m 4755 /bin/true a/given
    install -m 4755 /bin/true a/written
    policy <<END
mounts: {/a: {source: ./a, access: write}, /b: {source: ./b, access: read}}
rules: {deny: [.env]}
END
    equals "$(inside 'cat /a/file /b/closed/*' | xargs)" "private private"
    inside 'cd /a; echo more >>file; chmod 640 file; touch -d @1 file; chown bin:bin file given
        chown root closed/file; setfacl -m u:nobody:r closed/file; mv sticky/file sticky/moved; rm sticky/moved
        mkdir copy; tar -cC /b/closed . | tar -xC copy; echo >>written'
    equals "$(stat -c '%U:%G %a %Y %s' a/file)" "bin:bin 640 1 13"
    equals "$(stat -c '%U %a' a/{copy/file,given,written} | xargs)" "daemon 600 bin 755 root 755"
    contains "$(getfacl a/closed/file)" user:nobody:r--
    equals "$(ls a/sticky)" ""

    before=$(stat -c '%n %U %a %z' a/{.env,file,given} b/file)
    for script in 'cat .env' 'chown bin .env' 'chown bin /b/file' 'chmod 666 /b/file' 'chmod u+s given' \
        'chmod g+s given' 'mknod null c 1 3' 'setfattr -n trusted.x -v 1 file' 'setcap cap_chown+p given' \
        'setfacl -m u:nobody:r file'; do
        run -1 inside "cd /a; $script"
    done
    equals "$(stat -c '%n %U %a %z' a/{.env,file,given} b/file)" "$before"
    [[ ! -e a/null ]]
}

@test "root has that power in --read and --write paths and drafts, and under a disk limit in its home" {
    for dir in . "$T/read" "$T/write"; do make_others_files "$dir"; done
    equals "$(inside -s trial --draft --read "$T/read" --write "$T/write" "
        chown bin file $T/write/file; cat closed/file $T/read/file; stat -c %U file" | xargs)" \
        "private private bin"
    equals "$(stat -c %U file "$T/write/file" | xargs)" "daemon bin"
    policy_with_profile 'limits: {disk: 4M}'
    inside 'touch ~/file /tmp/file; chown bin ~/file /tmp/file'
}

@test "outside its mounts root in a sandbox has no power over others' files, nor has a profile's user" {
    for dir in a "$T/system"; do make_others_files "$dir"; done
    (umask 077 && echo roots >"$T/system/roots")
    policy_with_profile ''
    echo "system: [$T/system]" >>policy.yaml
    equals "$(sbxfs run cat "$T/system/roots")" roots
    run -1 sbxfs run cat "$T/system/file"
    for file in '$HOME/file' /tmp/file /dev/shm/file; do
        run -1 inside "touch $file; chown bin $file"
        contains "$output" "Operation not permitted"
    done
    policy_with_profile 'user: nobody'
    inside 'touch /a/sticky/own'
    for script in 'cat file' 'rm -f sticky/file' 'chown bin sticky/own'; do
        run -1 inside "cd /a; $script"
    done
    equals "$(stat -c %U a/sticky/* | xargs)" "daemon nobody"
}

@test "a key that lies among the certificates is not in the sandbox" {
    mkdir -p certs/more certs/closed
    echo text | tee certs/{public.pem,more/server.key} >certs/closed/file
    chmod 700 certs/more/server.key certs/closed
    equals "$(unshare --mount sh -c 'mount --bind certs /etc/ssl/certs
        sbxfs run grep -Rls text /etc/ssl/certs')" /etc/ssl/certs/public.pem
}

@test "a standard stream gives no other access to the host file behind it" {
    echo original >"$T/input"
    echo earlier >"$T/log"
    inside 'head -n 1; echo changed >/proc/self/fd/0; chmod 4777 /proc/self/fd/0 /proc/self/fd/1
        : >/proc/self/fd/1' <"$T/input" >>"$T/log"
    equals "$(cat "$T/input" "$T/log" | xargs)" "original earlier original"
    equals "$(stat -c %a "$T/input" "$T/log" | xargs)" "644 644"
    run -125 sbxfs run true <"$T"
    contains "$output" "standard input is a directory"
}

@test "the filter refuses the calls that reach past a sandbox" {
    cp "$(command -v filtered-calls)" .
    run -0 sbxfs run ./filtered-calls
    equals "$(xargs <<<"$output")" "clone:EPERM unshare:EPERM clone3:ENOSYS setns:EPERM \
TIOCSTI:EPERM TIOCSTI-high:EPERM TIOCLINUX:EPERM TCGETS:EBADF vsock:EAFNOSUPPORT keyctl:ENOSYS \
add_key:ENOSYS io_uring_setup:ENOSYS bpf:EPERM perf_event_open:EPERM"
}

@test "a profile's user really owns what it makes, and cannot read root's files" {
    policy_with_profile 'user: nobody'
    chmod 777 a
    (umask 077 && echo secret >a/roots)
    run -1 inside 'touch made "$HOME/made"; id -G; cat roots'
    equals "${lines[0]}" 65534
    lacks "$output" secret
    equals "$(stat -c %U a/made "$SBXFS_STATE_DIR"/*/sessions/*/home/made | xargs)" "nobody nobody"
}

@test "a source, the policy, a credential, the state or a mount is not reachable as a system directory" {
    mount -t tmpfs tmpfs "$T/work"
    cd "$T/work"
    mkdir a bare
    echo secret | tee a/.env token >a/open
    echo tool >tool
    SBXFS_STATE_DIR=$PWD/state
    policy <<END
mounts: {/a: {source: ./a}}
rules: {hide: [.env]}
system: [$PWD]
credentials: {forge: {file: ./token, env: TOKEN}}
END
    mount -t fuse.sbxfs policy.yaml bare -o "session=other,state=$SBXFS_STATE_DIR"
    equals "$(inside "cat /a/open $PWD/tool; cd $PWD; find a bare state -mindepth 1" | xargs)" \
        "secret tool"
    run -1 inside "cat $PWD/token $PWD/policy.yaml"
    lacks "$output" secret
    lacks "$output" mounts
    run -1 inside "touch $PWD/a/new"
}

@test "a project under /usr, or one that is /tmp, is served at its own path" {
    mkdir "$T/src" "$T/tmp"
    mount --bind "$T/src" /usr/src
    mkdir /usr/src/app
    echo secret >/usr/src/app/.env
    (cd /usr/src/app && inside 'test ! -e .env; touch made')
    umount -l /usr/src
    [[ -e $T/src/app/made ]]
    unshare --mount sh -ec "mount --bind $T/tmp /tmp; cd /tmp
        sbxfs run sh -ec 'touch /tmp/made \$TMPDIR/private'"
    equals "$(ls "$T/tmp")" made
}

@test "sbxfs works in the sandbox when it is installed under /usr" {
    equals "$(unshare --mount sh -c 'mount --bind /run/build /usr/src
        /usr/src/sbxfs run sh -c "readlink /run/sbxfs/bin/sbxfs; sbxfs --version"')" \
        "/usr/src/sbxfs"$'\n'"$(sbxfs --version)"
}

@test "the home is private to its session, and lasts" {
    echo host >~/file
    inside -s one 'test ! -e ~/file; echo one >~/file; chmod 0 ~'
    inside -s two 'test ! -e ~/file'
    sbxfs stop
    equals "$(inside -s one 'echo "$HOME"; cat ~/file')" "$HOME"$'\none'
    equals "$(cat ~/file)" host
}

@test "a home that cannot keep its path is still there, and hides nothing" {
    for home in / /bin /usr/sbin /usr/missing "$PWD/home"; do
        equals "$(HOME=$home inside 'touch ~/file; test -x /bin/sh; echo "$HOME"')" /run/sbxfs/home
    done
    equals "$(ls -A)" ""
}

@test "a symlink that a session leaves in its home does not move a later mount" {
    mkdir -p ~/.config/agent "$T/outside"
    echo login >~/.config/agent/file
    inside "ln -s /oldroot$T/outside ~/.config"
    equals "$(inside --read ~/.config/agent 'cat ~/.config/agent/file; ls -d ~/.config.moved-* | wc -l' | xargs)" \
        "login 1"
    equals "$(ls "$T/outside")" ""
}

@test "a run does not keep the host's other mounts busy" {
    mkdir "$T/bare"
    mount -t fuse.sbxfs "$PWD" "$T/bare" -o "session=other,state=$SBXFS_STATE_DIR"
    start_inside 'sleep 9010'
    wait_for is_running 'sleep 9010'
    umount "$T/bare"
    is_unmounted() { sbxfs log -s other | grep -q unmount; }
    wait_for is_unmounted
}

@test "a sandbox that cannot be built as asked runs nothing, and says why" {
    run -125 sbxfs run --read /proc/sys touch started
    contains "$output" "cannot put /proc/sys in the sandbox: it needs /proc for itself"
    policy_with_profile ''
    sed -i 's|  /a:|  /usr/no-such-directory: {source: ./a}\n&|' policy.yaml
    run -125 sbxfs run touch /a/started
    contains "$output" "/usr/no-such-directory"
    equals "$(find . -name started)" ""
}

@test "a program on PATH cannot stand in for bubblewrap" {
    mkdir bin
    printf '#!/bin/sh\ntouch %s/escaped\n' "$T" >bin/bwrap
    chmod +x bin/bwrap
    PATH=$PWD/bin:$PATH sbxfs run true
    [[ ! -e $T/escaped ]]
}

@test "a program on PATH cannot stand in for fusermount3" {
    give_to_user
    as_user sbxfs run sh -ec "mkdir bin; printf '#!/bin/sh\ntouch $T/escaped\n' >bin/fusermount3
        chmod +x bin/fusermount3"
    as_user sbxfs stop
    PATH=$PWD/bin:$PATH run as_user sbxfs run true
    [[ ! -e $T/escaped ]]
    equals "$status" 0
}

limits_processes() {
    sed -i 's/default: {/&limits: {processes: 5}, /' policy.yaml
    run confined 'for i in 1 2 3 4 5 6; do sleep 9011 & echo $i; done'
    equals "$(grep -x '[0-9]' <<<"$output" | xargs)" "1 2 3 4"
    contains "$output" "Cannot fork"
}

@test "the process limit counts the command's own processes" {
    for_each_user limits_processes
}

@test "the memory limit kills what passes it, and says so" {
    policy_with_profile 'limits: {memory: 128M}'
    inside 'dd if=/dev/zero of=/dev/null bs=8M count=1'
    run -137 sbxfs run dd if=/dev/zero of=/dev/null bs=256M count=1
    contains "$output" "killed at the profile's \`memory\` limit"
}

@test "a limit that the host cannot enforce stops the run" {
    for limit in 'memory: 1G' 'processes: 100'; do
        policy_with_profile "limits: {$limit}"
        sbxfs run true
        run -125 unshare --mount sh -c 'umount -R /sys/fs/cgroup && sbxfs run touch started'
        contains "$output" "cannot enforce the profile's \`${limit%:*}\` limit"
    done
    [[ ! -e a/started ]]
}

@test "the disk limit covers the home, /tmp and /dev/shm" {
    policy_with_profile 'limits: {disk: 4M}'
    for dir in '$HOME' /tmp /dev/shm; do
        inside "head -c 1M /dev/zero >$dir/small; rm $dir/small
            if head -c 8M /dev/zero >$dir/large; then exit 1; fi; rm $dir/large"
    done
}

# Lists the source files that can start a program.
starters() {
    local calls='exec[lv]p?e?|execveat|fexecve|posix_spawnp?|popen|system|spawn_start|spawn_output'
    (cd "$1" && grep -rlE --include='*.c' "\\b($calls)\\(([^2]|$)" . | LC_ALL=C sort | xargs)
}

@test "every command starts through the one launcher" {
    equals "$(starters "$SBXFS_SOURCE/src")" "$(grep -o '^[^# ]*' "$BATS_TEST_DIRNAME/sandbox/starters" | xargs)"
    equals "$(cd "$SBXFS_SOURCE/src" && grep -rl -e --unshare- .)" ./sandbox/supervisor/bubblewrap.c
    echo 'execvp(argv[0], argv);' >second.c
    equals "$(starters .)" ./second.c

    script='tr "\0" " " </proc/1/cmdline | cut -d " " -f 1; grep Seccomp: /proc/self/status; ls /'
    request=$(jq -nc --arg script "$script" '{op: "exec", argv: ["sh", "-c", $script]}')
    equals "$(sbxfs ctl "$request" | jq -j .result.stdout)" "$(inside "$script")"
}
