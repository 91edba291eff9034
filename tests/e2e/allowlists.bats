# What a session may and may not do with files. Each case runs four ways: through a bare mount and
# through `sbxfs run`, on directory mounts and on memory mounts. With is_cached there is one way:
# through `sbxfs run`, in a draft that is applied after each command.
load common

write_policy() {
    local a='source: ./a' b='source: ./b' ro='source: ./ro'
    [[ $kind == dir ]] || a='type: memory, size: 16M' b=$a
    cat <<YAML
mounts:
  /a: {$a, access: write}
  /b: {$b, access: write}
  /ro: {$ro}
profiles:
  agent:
    allow: [/a, /ro]
    rules:
      hide: [".env"]
      deny: [/a/vault/, /a/deep/er/key]
      read-only: [/a/config, /a/project/hooks/]
  other: {allow: [/b]}
  none: {allow: []}
  keeper: {}
YAML
}

# The sources are then at $S/a and $S/b. For memory, that is the view of a session without rules.
prepare() {
    mkdir -p "$T/work/$kind"/{a,b,ro,keeper,agent,other,none}
    cd "$T/work/$kind" || return
    write_policy >policy.yaml
    export SBXFS_POLICY=$PWD/policy.yaml
    S=$PWD
    [[ $kind == dir ]] || { S=$PWD/keeper && mount.fuse.sbxfs policy.yaml keeper -o session=keeper; }
    for name in agent other none; do
        is_cached || mount.fuse.sbxfs policy.yaml "$name" -o "session=$name"
    done
    echo fixed >ro/file
}

fill() {
    sbxfs sync
    find "$S/a" "$S/b" -mindepth 1 -delete
    mkdir -p "$S"/a/{vault,deep/er,project/hooks,holder}
    echo open >"$S/a/file"
    echo settings >"$S/a/config"
    echo secret | tee "$S"/{b/secret.txt,a/.env,a/vault/key,a/deep/er/key} >"$S/a/holder/.env"
    sbxfs sync
}

each_way() {
    local kinds=(dir memory) ways=(mount run)
    ! is_cached || kinds=(dir) ways=(run)
    for kind in "${kinds[@]}"; do
        prepare
        for way in "${ways[@]}"; do
            echo "--- $kind mounts, through $way"
            fill
            "$1"
        done
    done
}

# usage: as SESSION SCRIPT   The script starts in the workspace's "/".
as() {
    if is_cached; then
        local status=0
        sbxfs run -s "$1" --draft --io cached -C / -- bash -c "$2" || status=$?
        sbxfs apply "$1" >>"$T/applied" 2>&1 || { cat "$T/applied" >&2 && status=99; }
        return $status
    elif [[ $way == run ]]; then
        sbxfs run -s "$1" -C / -- bash -c "$2"
    else
        (cd "$1" && bash -c "$2")
    fi
}

state() { sbxfs sync && (cd "$S" && find a b -printf '%p %y %m %n %s %T@ %l\n' | sort && grep -r . a b | sort && getfattr -Rhd a b); }

# Each script must fail with the message, show nothing secret, and leave the sources as they were.
refused() {
    local message=$1 before script
    before=$(state)
    for script in "${@:2}"; do
        run as agent "$script"
        ((status != 0)) || { echo "succeeded: $script" >&2 && return 1; }
        contains "$output" "$message"
        lacks $'\n'"$output"$'\n' $'\nsecret\n'
    done
    equals "$(state)" "$before"
}

# usage: call PYTHON-EXPRESSION   Prints a script that makes a program's own system calls.
call() {
    printf 'python3 -Sc %q' "import os, mmap, ctypes
def libc(name, *arguments):
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments) < 0:
        raise OSError(os.strerror(ctypes.get_errno()))
$1"
}

reads_only_what_is_allowed() {
    equals "$(as agent 'cat a/file')" open
    refused 'Permission denied' 'cat b/secret.txt' 'ls b' 'cd b'
    contains "$(as agent 'cat .sbx/denials')" '/b/secret.txt: not allowed: session agent may not use mount /b'
}

# bats test_tags=cached
@test "a session reads its own mount, and is told why it may not read another" {
    each_way reads_only_what_is_allowed
}

@test "without profiles the default session has every mount, and --allow narrows it" {
    mkdir a b all narrow
    policy <<<'mounts: {/a: {source: ./a, access: write}, /b: {type: memory, size: 1M, access: write}}'
    mount.fuse.sbxfs policy.yaml all
    mount.fuse.sbxfs policy.yaml narrow -o session=agent,allow=/a
    echo one >all/a/file
    sbxfs run -- sh -c 'echo two >/b/file'
    equals "$(cat all/a/file all/b/file)" "$(sbxfs run -- cat /a/file /b/file)"
    equals "$(cat narrow/a/file)" one
    run -1 cat narrow/b/file
    run -1 sbxfs run --allow /a -- cat /a/file /b/file
    equals "${lines[0]}" one
    contains "$output" 'read /b/file: not allowed'
}

writes_reach_the_source() {
    as agent 'echo new >a/new && echo more >>a/file && cat ro/file'
    [[ $kind == dir ]] || sbxfs sync
    equals "$(cat "$S/a/new" "$S/a/file")" $'new\nopen\nmore'
    refused 'Permission denied' 'echo x >ro/file' 'echo x >ro/new' 'rm ro/file' 'mkdir ro/dir'
    equals "$(ls ro) $(cat ro/file)" 'file fixed'
}

# bats test_tags=cached
@test "a write reaches the source, unless the mount is for reading" {
    each_way writes_reach_the_source
}

history_is_private() {
    sbxfs run -s agent -- true agent-was-here
    sbxfs run -s none -C / -- true none-was-here
    run -0 as none 'cat .sbx/history'
    contains "$output" none-was-here
    lacks "$output" agent-was-here
    run -1 as none 'cat a/file'
}

@test "history is readable with an empty allowlist, and shows only the session's own commands" {
    each_way history_is_private
}

own_calls_are_checked() {
    # With cached I/O, a file that the session can see is refused at its first use.
    local read=
    ! is_cached || read='.read()'
    cp /bin/true "$S/a/true"
    cp /bin/true "$S/a/vault/true"
    cp /bin/true "$S/b/true"
    sbxfs sync
    as agent "$(call 'a = os.open("a", os.O_PATH)
assert mmap.mmap(os.open("file", os.O_RDWR, dir_fd=a), 0)[:] == b"open\n"
assert mmap.mmap(os.open("a/config", os.O_RDONLY), 0, prot=mmap.PROT_READ)[:] == b"settings\n"
os.execv("a/true", ["true"])')"
    refused 'Permission denied' \
        "$(call 'os.open("b/secret.txt", os.O_RDONLY)')" \
        "$(call 'os.open("secret.txt", os.O_RDONLY, dir_fd=os.open("b", os.O_PATH))')" \
        "$(call 'open("/proc/self/fd/%d" % os.open("a/deep/er/key", os.O_PATH))'"$read")" \
        "$(call 'mmap.mmap(os.open("a/config", os.O_RDONLY), 0)')" \
        "$(call 'os.execv("b/true", ["true"])')" 'a/vault/true'
}

# bats test_tags=cached
@test "a program's own open, openat, mmap and execve are refused like a shell tool's" {
    each_way own_calls_are_checked
}

pipes_carry_nothing_denied() {
    equals "$(as agent 'cat a/file | tr a-z A-Z')" OPEN
    run -0 --separate-stderr as agent 'cat b/secret.txt 2>/dev/null | wc -c'
    equals "$output" 0
    [[ $way == mount ]] || contains "$stderr" 'sbxfs: read /b/secret.txt: not allowed'
    contains "$(sbxfs log -s agent --denied)" /b/secret.txt
}

# bats test_tags=cached
@test "nothing of a denied file flows into a pipe, and the denial is reported all the same" {
    each_way pipes_carry_nothing_denied
}

# shellcheck disable=SC2016 # the session's shell expands these
children_are_bound() {
    equals "$(as agent 'echo $(cat a/file); (cat a/file); cat a/file & wait $!')" $'open\nopen\nopen'
    refused 'Permission denied' 'x=$(cat b/secret.txt) && echo "$x"' '(cat b/secret.txt)' \
        'cat b/secret.txt & wait $!'
}

# bats test_tags=cached
@test "command substitution, a subshell and a background job are bound like their parent" {
    each_way children_are_bound
}

lists_stop_and_go_on() {
    run -0 --separate-stderr as agent \
        'cat b/secret.txt && echo wrong; cat b/secret.txt || echo next; cat a/file && echo then'
    equals "$output" $'next\nopen\nthen'
}

# bats test_tags=cached
@test "after a denial && stops and || goes on" {
    each_way lists_stop_and_go_on
}

copies_are_checked_at_both_ends() {
    refused 'Permission denied' 'echo x >b/new' 'echo x >>b/secret.txt' 'cat <b/secret.txt' \
        'cp a/file b/new' 'cp b/secret.txt a/new' 'mv a/file b/' 'mv b/secret.txt a/' \
        'ln b/secret.txt a/new' 'ln a/file b/new' \
        "$(call 'os.copy_file_range(os.open("a/file", os.O_RDONLY), os.open("a/config", os.O_WRONLY), 4)')"
    # With cached I/O, cp has made its empty copy by the time of the refusal.
    ! is_cached || as agent 'cp a/deep/er/key a/new || { test ! -s a/new && rm a/new; }'
    is_cached || refused 'Permission denied' 'cp --reflink=auto a/deep/er/key a/new'
    as agent "cp --reflink=auto a/config a/1 && mv a/1 a/2 && ln a/2 a/3 && cat <a/3 >>a/file &&
        $(call 'os.copy_file_range(os.open("a/file", os.O_RDONLY), os.open("a/4", os.O_WRONLY | os.O_CREAT), 99)')"
    sbxfs sync
    equals "$(cat "$S/a/4")" $'open\nsettings'
}

# bats test_tags=cached
@test "redirects, copies, moves and links into or out of a denied mount fail and leave nothing" {
    each_way copies_are_checked_at_both_ends
}

# shellcheck disable=SC2016 # the session's shell expands these
sessions_do_not_share_caches() {
    local loop='for i in {1..50}; do read -r x <$mine && ! read -r y 2>/dev/null <$theirs || exit; done; echo $x'
    as agent "mine=a/file theirs=b/secret.txt; $loop" >agent.out 2>/dev/null &
    as other "mine=b/secret.txt theirs=a/file; $loop" >other.out 2>/dev/null
    wait $!
    equals "$(cat agent.out other.out)" $'open\nsecret'
    refused 'Permission denied' 'cat b/secret.txt' 'stat b/secret.txt'
}

# bats test_tags=cached
@test "two sessions with opposite allowlists each get only their own, at the same time" {
    each_way sessions_do_not_share_caches
}

symlinks_lead_nowhere() {
    echo secret >"$T/outside"
    as agent "ln -s ../b/secret.txt a/denied && ln -s .env a/hidden && ln -s file a/fine &&
        ln -s $T/outside a/outside && ln -s vault a/dir"
    sbxfs sync
    equals "$(as agent 'cat a/fine')" open
    refused 'Permission denied' 'cat a/denied' 'cat a/dir/key' 'echo x >a/hidden'
    refused 'No such file' 'cat a/hidden'
    [[ $way == mount ]] || refused 'No such file' 'cat a/outside'
}

# bats test_tags=cached
@test "a symlink to a denied, hidden or outside path gives nothing" {
    each_way symlinks_lead_nowhere
}

@test "the daemon follows no symlink, even while the host swaps a directory for one" {
    kind=dir way=run
    prepare
    mkdir a/dir "$T/outside"
    echo open >a/dir/file
    echo secret >"$T/outside/file"
    ln -s "$T/outside" a/link
    bash -c "exec $(call 'while not os.path.exists("stop"): libc("renameat2", -100, b"a/dir", -100, b"a/link", 2)')" &
    run -0 as agent "$(call 'seen, tries = set(), 0
while tries < 3000 or not seen:
    tries += 1
    try:
        seen.add(open("a/dir/file").read())
        open("a/dir/made", "w")
    except OSError:
        pass
print(*seen)')"
    touch stop
    wait $!
    equals "$output" open
    equals "$(ls "$T/outside")" file
}

rules_survive_moves() {
    as agent 'mkdir -p a/mine/hooks a/plain && echo evil >a/mine/hooks/run && echo x >a/plain/x'
    sbxfs sync
    refused 'Permission denied' 'mv a/config a/moved' 'mv a/file a/config' 'mv a/file a/.env' \
        'mv a/vault a/moved' 'mv a/deep a/moved' 'mv a/deep/er a/moved' 'mv a/project a/moved' \
        'mv -T a/mine/hooks a/project/hooks' 'mv -T a/mine a/project' 'ln a/config a/link' \
        'ln a/deep/er/key a/link' 'ln a/file a/project/hooks/run' 'rm a/config' \
        "$(call 'libc("renameat2", -100, b"a/file", -100, b"a/config", 2)')" \
        "$(call 'libc("renameat2", -100, b"a/plain", -100, b"a/deep", 2)')" \
        "$(call 'libc("linkat", -100, b"/proc/self/fd/%d" % os.open("a", os.O_TMPFILE | os.O_RDWR), -100, b"a/project/hooks/run", 0x400)')"
    as agent "mv a/holder a/moved && ln a/file a/link &&
        $(call 'libc("renameat2", -100, b"a/plain", -100, b"a/mine", 2)
libc("linkat", -100, b"/proc/self/fd/%d" % os.open("a", os.O_TMPFILE | os.O_RDWR), -100, b"a/made", 0x400)')"
    sbxfs sync
    ls "$S"/a/{moved/.env,link,mine/x,made}
    refused 'No such file' 'cat a/moved/.env'
}

# bats test_tags=cached
@test "no rename, exchange or link gets round a rule" {
    each_way rules_survive_moves
}

rules_cover_attributes() {
    refused 'Permission denied' 'truncate -s 0 a/config' "$(call 'os.truncate("a/deep/er/key", 0)')" \
        "$(call 'os.open("a/config", os.O_RDONLY | os.O_TRUNC)')" 'chmod 777 a/config' \
        "$(call 'os.fchmod(os.open("a/config", os.O_RDONLY), 0o777)')" 'chmod 0 a/vault' \
        'touch -c -d 2001-01-01 a/config' 'setfattr -n user.x -v 1 a/config'
    as agent 'truncate -s 1 a/file && chmod 600 a/file && touch -d @5 a/file && setfattr -n user.x -v 1 a/file &&
        [[ $(stat -c %Y a/file) == 5 ]]'
    sbxfs sync
    # An applied file has the time of the apply.
    ! is_cached || touch -d @5 "$S/a/file"
    equals "$(stat -c '%s %a %Y' "$S/a/file") $(getfattr --only-values -n user.x "$S/a/file" 2>/dev/null)" '1 600 5 1'
}

# bats test_tags=cached
@test "truncation, chmod, utimes and extended attributes do not get round a rule" {
    each_way rules_cover_attributes
}

# bats test_tags=cached
@test "a symlink cannot be put where a rule expects a directory" {
    kind=dir way=mount
    prepare
    mkdir -p a/mine/hooks a/holder
    ln -s ../mine/hooks a/holder/hooks
    refused 'Permission denied' 'ln -s mine a/project' 'ln -s mine a/vault' 'mv a/holder a/project'
    as agent 'ln -s mine a/elsewhere && mkdir a/project'
}

hidden_files_are_out_of_reach() {
    equals "$(as agent 'ls -A a/holder')" ''
    refused 'not empty' 'rm -r a/holder' 'rmdir a/holder'
    refused 'Permission denied' 'touch a/.env' 'touch a/deep/.env' 'mkdir a/.env'
    as agent 'mkdir a/plain && touch a/plain/file && rm -r a/plain'
    lacks "$(as agent 'cat .sbx/denials')" holder/
}

# bats test_tags=cached
@test "a directory that holds hidden files cannot be removed, and they survive" {
    each_way hidden_files_are_out_of_reach
}

no_privileged_files() {
    refused 'not permitted' 'chmod u+s a/file' 'chmod g+s a/file' 'mknod a/null c 1 3' \
        "$(call 'os.open("a/new", os.O_CREAT | os.O_WRONLY, 0o4755)')" \
        "$(call 'os.setxattr("a/file", "security.capability", bytes([0, 0, 0, 2, 128] + 15 * [0]))')"
    equals "$(getcap -r "$S/a")" ''
    as agent 'chmod 755 a/file && mkfifo a/fifo && chmod g+s a/holder'
}

# bats test_tags=cached
@test "a session cannot make a setuid or setgid file, a device node or a file capability" {
    each_way no_privileged_files
}

@test "opening a privileged program for writing takes its privileges away" {
    kind=dir way=mount
    prepare
    install -m 6755 /bin/true a/setuid
    install /bin/true a/capable
    setcap cap_net_raw+p a/capable
    refused 'not permitted' 'ln a/setuid a/kept'
    as agent 'a/setuid && a/capable'
    equals "$(stat -c %a a/setuid) $(getcap a/capable)" '6755 a/capable cap_net_raw=p'
    as agent "$(call 'for name in "a/setuid", "a/capable": mmap.mmap(os.open(name, os.O_RDWR), 0)[100] = 1')"
    equals "$(stat -c %a a/setuid) $(getcap a/capable)" '755 '
}

# bats test_tags=cached
@test "two links to one file keep their different verdicts" {
    kind=dir way=mount
    prepare
    fill
    ln a/config a/twin
    as agent 'cat a/config && echo more >>a/twin'
    refused 'Permission denied' 'echo x >>a/config' 'chmod 600 a/config'
    equals "$(stat -c %i agent/a/config)" "$(stat -c %i agent/a/twin)"
}

@test "what the host moves into a denied directory is out of reach of a process that was in it" {
    kind=dir way=mount
    prepare
    fill
    mkdir a/dir
    echo open >a/dir/file
    cd agent/a/dir
    cat file
    mv "$S/a/dir" "$S/a/vault/dir"
    run -1 cat file
    run -1 touch new
    equals "$(ls "$S/a/vault/dir")" file
}

@test "a second session cannot swap what a rename has been judged by" {
    mkdir -p src/{d,open} one two
    echo secret >src/d/.env
    touch src/x
    policy <<<'{mounts: {/w: {source: ./src, access: write}}, rules: {hide: [.env, "!/w/open/*/.env"]}}'
    mount.fuse.sbxfs policy.yaml one -o session=one
    mount.fuse.sbxfs policy.yaml two -o session=two
    bash -c "exec $(call 'while not os.path.exists("stop"): ctypes.CDLL(None).renameat2(-100, b"two/w/x", -100, b"two/w/d", 2)')" &
    bash -c "$(call 'moved = 0
while moved < 300:
    try:
        os.rename("one/w/x", "one/w/open/x")
    except OSError:
        continue
    moved += 1
    assert not os.path.exists("src/open/x/.env")
    os.rename("one/w/open/x", "one/w/x")')"
    touch stop
    wait $!
}

@test "a name that is hidden as a directory cannot be made as anything, whether or not it exists" {
    mkdir -p src/with/.ssh src/without mnt
    mount.fuse.sbxfs src mnt
    for command in {touch,mkfifo,mkdir}' mnt/'{with,without}/.ssh; do
        run -1 sh -c "$command"
        contains "$output" 'Permission denied'
    done
    touch mnt/without/ssh
    equals "$(ls -A src/without)" ssh
}

@test "a device node that lies in a source cannot be opened to other users" {
    mkdir src mnt
    mknod -m 600 src/null c 1 3
    touch src/file
    mount.fuse.sbxfs src mnt
    chmod 666 mnt/file
    run -1 chmod 666 mnt/null
    run -1 chown nobody mnt/null
    run -1 setfacl -m u:nobody:rw mnt/null
    equals "$(stat -c '%a %u' src/null)" '600 0'
}
