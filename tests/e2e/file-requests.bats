# file.read, file.write, file.list and file.remove.
load requests

setup() {
    common_setup
    user=()
    mkdir -p a/sub a/kept b ro
    echo public >a/file
    echo classified | tee a/denied a/kept/.env b/secret.txt >"$T/outside"
    echo fixed >ro/file
    : >a/denied-empty
    policy <<YAML
mounts:
  /a: {source: ./a, access: write}
  /b: {source: ./b, access: write}
  /deep/ro: {source: ./ro, access: read}
rules:
  hide: [.env]
  deny: [/a/denied, /a/denied-empty]
profiles:
  default: {exec: true, allow: [/a, /deep/ro]}
  idle: {exec: false}
  small: {exec: true, limits: {disk: 1M}}
boxes: {profiles: [idle], max: 1, idle: 50ms}
YAML
}

sbx() { "${user[@]}" timeout -s KILL 60 sbxfs "$@"; }

# usage: request OP PATH [MEMBERS]   For $session, or else the default one.
request() { printf '{"op":"file.%s","path":"%s"%s%s}\n' "$1" "$2" "${session:+,\"session\":\"$session\"}" "${3:+,$3}"; }
send() { request "$@" | sbx ctl; }
content_of() { send read "$@" | jq -j .result.content; }
put() { send write "$1" "\"content\":\"$2\"${3:+,$3}"; }
names_in() { send list "$@" | jq -r '[.result.items[].name] | join(" ")'; }
output_of() { shell_exec "$1" "${session:+\"session\":\"$session\"}" | sbx ctl | jq -j .result.stdout; }

# usage: fails CODE ERRNO COMMAND...   It leaves the reply in $output.
fails() {
    run -1 "${@:3}"
    contains "$output" "\"code\":\"$1\"" && contains "$output" "\"errno\":\"$2\""
}

# usage: use_session NAME [MEMBERS]
use_session() {
    sbx ctl "{\"op\":\"session.open\",\"session\":\"$1\"${2:+,$2}}" >/dev/null
    session=$1
}

@test "a file is written with its directories, read in parts, listed and removed" {
    holds "$(sbx ctl '{"op":"status"}')" '.result.features | any(. == "files")'
    holds "$(put new/dir/f 'héllo\r\n')" '.result == {session: "default", path: "/a/new/dir/f", size: 8}'
    equals "$(stat -c %a a/new a/new/dir/f | xargs)" "755 644"
    holds "$(send read /a/new/dir/f)" '.result | .content == "héllo\r\n" and .eof and .size == 8'
    holds "$(send read new/dir/f '"offset":3,"length":2')" '.result | .content == "ll" and .offset == 3 and (.eof | not)'
    holds "$(send read new/dir/f '"length":2')" '.result.content_base64 == "aMM="'
    holds "$(send read new/dir/f '"offset":99')" '.result | .content == "" and .eof'
    put new/dir/f abc '"mode":511'
    holds "$(send write new/dir/f '"content_base64":"WABa","offset":2')" '.result.size == 5'
    cmp a/new/dir/f <(printf 'abX\0Z')
    fails file_exists EEXIST put new/dir/f no '"exclusive":true'
    put new/dir/e '' '"exclusive":true'

    ln -s ../nowhere a/new/dir/link
    mkfifo a/new/dir/pipe
    mkdir a/new/dir/$'\xff'
    touch -d @1500000000.25 a/new/dir/f
    holds "$(send list new/dir)" '.result | .eof and (.items | map(.type) == ["file", "file", "symlink", "other", "directory"])' \
        '.result.items[1] == {name: "f", type: "file", size: 5, mode: 511, mtime_ms: 1500000000250}' \
        '.result.items | .[2].target == "../nowhere" and .[4].name_base64 == "/w=="'
    holds "$(send list new/dir '"offset":1,"length":2')" '.result | (.eof | not) and (.items | map(.name) == ["f", "link"])'
    equals "$(names_in /) $(names_in /deep)" "a b deep var ro"

    send remove new/dir/f
    fails file_not_found ENOENT send remove new/dir/f
    fails file_invalid ENOTEMPTY send remove new
    send remove new/ '"recursive":true'
    [[ ! -e a/new ]]
}

@test "bad fields and the wrong kind of file are refused with the cause" {
    refused "$(request write f)" invalid_request content_base64
    refused "$(request write f '"content_base64":"@@"')" invalid_request content_base64
    refused "$(request write f '"content":"","mode":2541')" invalid_request mode
    refused "$(request read file '"offset":-1')" invalid_request offset
    refused "$(request read '')" invalid_request path
    refused "$(request read file '"length":16777217')" limit_exceeded 16777216
    refused "$(session=unknown request read file)" session_not_found
    mkfifo a/pipe
    ln -s loop a/loop
    fails file_invalid EINVAL send read pipe
    fails file_invalid EINVAL put pipe x
    fails file_invalid ELOOP send read loop
    fails file_invalid EISDIR send read sub
    fails file_invalid EISDIR put f/ x
    fails file_invalid ENOTDIR send list file
    fails file_invalid ENOTDIR put file/f x
    fails file_invalid EINVAL send remove sub/.. '"recursive":true'
    fails file_forbidden EPERM send remove /a '"recursive":true'
    [[ -e a/file && ! -e a/f ]]
    contains "$(sbxfs run -q -- sbxfs ctl "$(request read file)")" op_forbidden
}

@test "large content comes back whole, 16 MiB at a time" {
    head -c 17M /dev/urandom >data
    { printf '{"op":"file.write","path":"big","content_base64":"' && base64 -w 0 data && echo '"}'; } | sbx ctl
    cmp data a/big
    send read big >first
    send read big '"offset":16777216' >second
    grep -q '"eof":false' first
    grep -q '"eof":true' second
    grep -ho '"content_base64":"[^"]*' first second | cut -d '"' -f 4 | base64 -d | cmp - data
}

check_policy() {
    equals "$(content_of /deep/ro/file)" fixed
    fails file_forbidden EACCES send read denied
    holds "$output" '.error.details.denials | length == 1 and .[0].path == "/a/denied"'
    fails file_forbidden EACCES send read denied '"offset":99'
    fails file_forbidden EACCES send read denied-empty
    fails file_forbidden EACCES send read /b/secret.txt
    fails file_forbidden EACCES send list /b
    fails file_forbidden EACCES put /deep/ro/file changed
    fails file_forbidden EACCES put /deep/ro/file '' '"offset":0'
    fails file_forbidden EACCES put /deep/ro/new/file x
    fails file_forbidden EACCES send remove /deep/ro/file
    fails file_not_found ENOENT send read kept/.env
    fails file_forbidden EACCES put kept/.env changed
    put kept/other x
    equals "$(names_in kept)" other
    run -1 send remove kept '"recursive":true'
    contains "$output" "what could be removed in it is gone"
    equals "$(names_in kept)" ""
    equals "$(cat ro/* a/kept/.env | xargs)" "fixed classified"
}

@test "a hidden mount is like one that does not exist, and leaves no gap between pages" {
    sed -i 's|hide: \[|&/b, /deep/ro, |' policy.yaml
    use_session idle
    equals "$(names_in / '"length":1') $(names_in / '"offset":1')" "a var"
    equals "$(names_in / '"offset":2')" ""
    fails file_invalid EXDEV send list /b
    fails file_invalid EXDEV send list /deep
    equals "$(content_of file)" public
}

@test "the policy judges each request, and a hidden file outlasts a recursive remove" {
    check_policy
    chmod 555 a/kept
    run -1 send remove kept '"recursive":true'
    equals "$(stat -c %a a/kept)" 700
    session=idle
    open_session idle
    equals "$(content_of /b/secret.txt)" classified
    sed -i 's|deny: \[|&/b/secret.txt, |' policy.yaml
    fails file_forbidden EACCES send read /b/secret.txt
}

@test "so it does for an ordinary user, with a draft and cached I/O beside a running command" {
    sed -i 's/access: [a-z]*/&, io: cached/' policy.yaml
    give_to_user
    user=(as_user)
    use_session s '"profile":"default","draft":true'
    check_policy
    sbx run -q -s s -- sh -c 'until grep -qx new /a/file; do echo waiting; sleep 0.05; done; echo back >/a/file' >"$T/out" 3>&- &
    wait_for test -s "$T/out"
    holds "$(sbx status --json)" '.cached_jobs == 1'
    put file new '"mode":420'
    wait $!
    equals "$(content_of file) $(<a/file)" "back public"
    put locked text '"mode":256'
    equals "$(output_of 'stat -c %a locked; cat locked')" $'400\ntext'
}

@test "symlinks lead where they do for a command, and never out of the session's files" {
    ln -s ../file a/sub/relative
    ln -s /deep/ro a/absolute
    ln -s sub/made a/dangling
    equals "$(content_of sub/relative) $(content_of absolute/../ro/file)" "public fixed"
    equals "$(content_of /../../a/file)" public
    fails file_exists EEXIST put dangling x '"exclusive":true'
    holds "$(put dangling through)" '.result.path == "/a/sub/made"'

    for target in "$T/outside" ../../outside /proc/self/fd/0 "/proc/self/root$T/outside" /.sbx/ctl ../runs /tmp/f; do
        ln -sfn "$target" a/out
        fails file_invalid EXDEV send read out
        fails file_invalid EXDEV put out changed
    done
    contains "$output" "only inside a sandbox"
    ln -s /b/secret.txt a/sideways
    fails file_forbidden EACCES send read sideways

    ln -s "$T" a/sub/top
    ln -s /a a/sub/mount
    mkdir -p "a/sub/$(printf 'directory/%.0s' {1..450})"
    fails file_invalid ENOTDIR send remove absolute/ '"recursive":true'
    send remove absolute '"recursive":true'
    send remove sub '"recursive":true'
    [[ ! -e a/sub && ! -L a/absolute ]]
    equals "$(cat "$T/outside" a/file ro/file | xargs)" "classified public fixed"
}

@test "a directory that keeps turning into a symlink leads no request out of the home" {
    mkdir "$T/victim"
    echo classified >"$T/victim/f"
    put "$HOME/d/f" own
    home=$(echo "$SBXFS_STATE_DIR"/*/sessions/1/home)
    ln -s "$T/victim" "$home/l"
    python3 -c 'import ctypes, os, sys
os.chdir(sys.argv[1])
while True: ctypes.CDLL(None).renameat2(-100, b"d", -100, b"l", 2)' "$home" 3>&- &
    wait_for test -L "$home/d"
    for _ in {1..40}; do
        request read "$HOME/d/f"
        request write "$HOME/d/f" '"content":"own"'
    done >requests
    run sbx ctl <requests
    kill $!
    wait $! || true
    equals "${#lines[@]}" 80
    lacks "$output" classified
    equals "$(<"$T/victim/f") $(content_of "$HOME/$(find "$home"/[dl] -maxdepth 0 -type d -printf %f)/f")" "classified own"
}

@test "the home is the one that commands have, with the permissions of the profile's user" {
    sed -i 's/^  idle:/  guest: {exec: true, user: nobody}\n&/' policy.yaml
    put "$HOME/notes/f" root
    equals "$(output_of 'cat ~/notes/f; chmod 0 ~/notes/f')" root
    fails file_forbidden EACCES send read "$HOME/notes/f"
    [[ ! -e $HOME/notes ]]

    use_session guest
    fails file_not_found ENOENT send read "$HOME/notes/f"
    put "$HOME/notes/f" guest
    equals "$(output_of 'stat -c %U ~/notes ~/notes/f' | xargs)" "nobody nobody"
    equals "$(content_of file)" public
    chmod 600 a/file
    fails file_forbidden EACCES send read file
    fails file_forbidden EACCES put sub/f x
    chmod 777 a/sub
    put sub/f x
    equals "$(stat -c %U a/sub/f)" nobody
}

@test "a write past the quota or onto a full disk keeps the old content and leaves no new file" {
    mount -t tmpfs -o size=64k tmpfs b
    large=$(head -c 1100k /dev/zero | tr '\0' x)
    for row in "small $HOME EDQUOT" "small /a/sub EDQUOT" "idle /b ENOSPC"; do
        read -r session dir errno <<<"$row"
        open_session "$session"
        put "$dir/f" old
        fails limit_exceeded "$errno" put "$dir/f" "$large"
        fails limit_exceeded "$errno" put "$dir/new" "$large"
        equals "$(content_of "$dir/f") $(names_in "$dir")" "old f"
    done
}

@test "the host's changes show at once, and the log tells who changed what" {
    for content in one two; do
        echo $content >a/file
        touch -d 2020-01-01 a/file
        equals "$(content_of file)" $content
    done
    put made x
    send remove made
    run -1 send read denied
    run -0 sbx log --json
    holds "$(jq -s . <<<"$output")" \
        'map(select(.action | startswith("file.")) | [.action, .path, .detail] | join(" ")) ==
            (["file.write /a/made", "file.remove /a/made", "file.read /a/denied"] | map(. + " asked for by the owner"))' \
        'map(select(.kind == "change" and .path == "/a/made")) | length >= 2' \
        'any(.kind == "denied" and .path == "/a/denied")' 'all(.kind != "command")'
}

@test "a pinned draft gets a checkpoint before the next command, removal or rewind" {
    use_session s '"profile":"default","pin":true'
    put f one
    put f two
    equals "$(output_of 'cat f')" two
    put f three
    send remove f
    put f four
    holds "$(sbx checkpoints --json s)" '.items | map(.command[0]) == ["sh", "file.remove"]'
    for row in "1 two" "2 three" "3 four"; do
        sbx rewind s "${row% *}"
        equals "$(content_of f)" "${row#* }"
    done
    [[ ! -e a/f ]]
    sbx apply s
    equals "$(<a/f)" four
}

@test "beside rewinds and applies, a write is done whole or refused as busy" {
    use_session s '"profile":"default","pin":true'
    put f first
    sbx checkpoint s
    large=$(head -c 200k /dev/zero | tr '\0' x)
    until [[ -e stop ]]; do put f "$large" || true; done >replies 3>&- &
    for command in "rewind s 1" "rewind s 1" "apply s"; do
        # shellcheck disable=SC2086 # words
        wait_for sbx $command
    done
    touch stop
    wait $!
    holds "$(jq -s . replies)" 'length > 0 and all(.ok or .error.code == "draft_busy")'
    [[ $(<a/f) == first || $(<a/f) == "$large" ]]
}

@test "under the built-in policy, a project in the home is served as it is to commands" {
    unset SBXFS_POLICY
    mkdir -p "$HOME/code/project"
    cd "$HOME/code/project"
    echo classified >"$HOME/code/beside"
    put f own
    put ../note private
    equals "$(names_in ..) $(<f) $(output_of 'cat ../note')" "note project own private"
    fails file_not_found ENOENT send read ../beside
    fails file_forbidden EPERM send remove "$HOME/code" '"recursive":true'
    equals "$(cd .. && echo *)" "beside project"
}

@test "a request reaches only the home beneath a preset, and a later sandbox has the preset again" {
    unset SBXFS_POLICY
    mkdir -p "$HOME/tool" "$HOME/.config/sbxfs/presets"
    echo host >"$HOME/tool/f"
    echo $'version: 1\nsummary: A tool\npaths: [~/tool]' >"$HOME/.config/sbxfs/presets/tool.yaml"
    # shellcheck disable=SC2016 # the sandbox's shell expands it
    sbx run -q -s default --with tool -- sh -c 'cat ~/tool/f; until [ -e go ]; do sleep 0.05; done
        cat ~/tool/f; rm -r ~/tool; ln -s "$0" ~/tool' "$T" >"$T/out" 3>&- &
    wait_for test -s "$T/out"
    fails file_not_found ENOENT send read "$HOME/tool/f"
    send remove "$HOME/tool" '"recursive":true'
    put "$HOME/tool/f" own
    touch go
    wait $!
    equals "$(xargs <"$T/out")" "host own"
    fails file_invalid EXDEV send read "$HOME/tool/outside"
    equals "$(sbx run -q -s default --with tool -- sh -c 'ls ~/tool; cat ~/tool/f' | xargs)" "f host"
    equals "$(<"$HOME/tool/f")" host
}

@test "a request wakes an idle box, if there is room for it" {
    acquire() { sbx ctl "{\"op\":\"box.acquire\",\"reuse_key\":\"$1\"}" | jq -r .result.session; }
    stops_are() { [[ $(sbx log --json | grep -c '"action": *"stop"') == "$1" ]]; }
    session=$(acquire one)
    wait_for stops_are 1
    equals "$(content_of file)" public
    wait_for stops_are 2
    sbx ctl "{\"op\":\"run.open\",\"session\":\"$(acquire two)\"}"
    refused "$(request read file)" limit_exceeded boxes
}

stall_source() {
    mkdir -p real a/slow
    echo old >real/file
    bindfs -f -o attr_timeout=0,entry_timeout=0 real a/slow 3>&- &
    server=$!
    wait_for mountpoint -q a/slow
    open_session default
    kill -STOP $server
}

# Starts a request that waits, since its source has stopped answering.
start_stalled() {
    stall_source
    send "$@" >"$T/reply" 3>&- &
    asker=$!
    wait_for pgrep -x sbxfs-file
}

@test "a request that waits for a stalled source holds up nothing, and ends with its session" {
    start_stalled write slow/file '"content":"new"'
    use_session idle
    equals "$(content_of /b/secret.txt)" classified
    sbx close default
    wait $asker && false
    holds "$(<"$T/reply")" '.error | .code == "session_not_ready" and (.message | contains("was stopped"))'
    run -1 pgrep -x sbxfs-file
    kill -CONT $server
    equals "$(<real/file)" old
}

@test "a write that is under way when the workspace stops is finished or reported" {
    start_stalled write slow/file '"content":"new"'
    sbx stop 3>&- &
    kill -CONT $server
    wait $!
    if wait $asker; then equals "$(<real/file)" new; else contains "$(<"$T/reply")" "was stopped"; fi
}

has_no_child() { ! pgrep -x -r R,S,D sbxfs-file; }

@test "a request ends at the profile's time limit" {
    sed -i 's/default: {/&limits: {timeout: 1s}, /' policy.yaml
    stall_source
    run -1 put slow/file new
    holds "$output" '.error | .code == "unavailable" and (.message | contains("took longer"))'
    has_no_child
    kill -CONT $server
    equals "$(<real/file)" old
}

@test "a write does not outlive its sidecar, to undo a later one" {
    start_stalled write slow/file '"content":"new"'
    kill -KILL "$(sidecar_pid)"
    wait_for has_no_child
    kill -CONT $server
    equals "$(content_of slow/file)" old
}
