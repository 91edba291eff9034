# A new policy, applied to sessions that are running.
load requests

setup() {
    common_setup
    mkdir -p a/dir b
    echo public | tee a/{file,other,dir/inner} b/file >/dev/null
    rules '{}'
}

# usage: rules RULES [PROFILE]   /a passes every read and write through the daemon; /b need not.
rules() {
    local a=', io: checked' b=
    ! is_cached || a=', io: cached' b=$a
    policy <<YAML
mounts:
  /a: {source: ./a, access: write$a}
  /b: {source: ./b, access: write$b}
rules: $1
profiles: {default: {}, agent: ${2:-{\}}}
YAML
}

listing() { (cd "$1" && echo *); }

mount_agent() {
    if is_cached; then
        mkdir "$T/mnt"
        link_cached_view "$T/mnt/agent" /a -s agent
    else
        mount_session agent
    fi
    A=$T/mnt/agent/a B=$T/mnt/agent/b
}

# usage: hold SESSION SCRIPT   Runs it in a sandbox, which then sleeps.
hold() {
    sbxfs run -s "$1" -- sh -c "$2; touch /a/holding.$1; exec sleep 4242" >"$T/held.$1" 2>&1 3>&- &
    wait_for test -e "a/holding.$1"
}

has_passthrough() { [[ $(sbxfs ctl '{"op":"status"}' | jq .result.daemon.passthrough) == true ]]; }

# bats test_tags=cached
@test "new rules hold at once for names, listings and content that the kernel has cached" {
    mount_agent
    grep -r public "$A" "$B"
    rules '{hide: [/a/file, /b/file], deny: [/a/dir/], read-only: [other]}'
    run -0 sbxfs reload
    equals "$output" ""
    [[ ! -e $A/file && ! -e $B/file ]]
    equals "$(listing "$A")" "dir other"
    run -1 cat "$A/dir/inner"
    run -1 stat "$A/dir/inner"
    run -1 tee "$A/other" <<<new
    equals "$(<"$A/other")" public
}

# bats test_tags=cached
@test "a looser policy holds at once too, for names that were cached as missing" {
    rules '{hide: [file], deny: [dir/]}' '{allow: {/a: read}}'
    mount_agent
    run -1 cat "$A/file" "$A/dir/inner" "$B/file"
    equals "$(listing "$A")" "dir other"
    rules '{}'
    sbxfs reload
    equals "$(cat "$A/file" "$A/dir/inner" "$B/file" | uniq)" public
    equals "$(listing "$A")" "dir file other"
    echo new >"$A/file"
}

# bats test_tags=cached
@test "files and directories that are open lose the access that the new policy takes away" {
    mount_agent
    cat "$A/file"
    exec {reader}<"$A/file" {writer}>>"$A/other" {kept}>>"$A/kept"
    cd "$A/dir"
    rules '{deny: [/a/file, /a/dir/], read-only: [other]}'
    sbxfs reload
    run -1 cat <&"$reader"
    run -1 bash -c "echo new >&$writer"
    run -1 cat inner
    run -2 ls
    echo still >&"$kept"
    exec {writer}>&- {kept}>&-
    ! is_cached || sbxfs apply agent
    equals "$(cat "$T"/work/a/{other,kept} | xargs)" "public still"
}

# bats test_tags=cached
@test "a running sandbox is bound by the new policy, and goes on" {
    mkfifo go
    ! is_cached || sbxfs run -s agent --draft -- true
    sbxfs run -q -s agent -- sh -c 'cat /a/file /b/file; read -r line; cat /a/file /b/file /a/other' \
        <go >out 2>/dev/null 3>&- &
    exec {go}>go
    wait_for eval '[[ $(wc -l <out) == 2 ]]'
    rules '{deny: [/a/file]}' '{allow: [/a]}'
    run -0 sbxfs reload
    equals "$output" ""
    echo last >a/other
    sbxfs sync
    echo >&"$go"
    wait $! || true
    equals "$(xargs <out)" "public public last"
}

# bats test_tags=cached
@test "a bad policy changes nothing" {
    rules '{deny: [/a/file]}'
    mount_agent
    for bad in '{deni: [other]}' '{deny: [other' '{deny: [other]}, '; do
        rules "$bad"
        run -1 sbxfs reload
        contains "$output" "policy.yaml:"
        contains "$output" "has not changed"
    done
    rules '{deny: [other]}'
    mv b gone
    run -1 sbxfs reload
    rm "$SBXFS_POLICY"
    run -1 sbxfs reload
    run -1 cat "$A/file"
    cat "$A/other"
    mv gone b
    rules '{deni: [other]}'
    crash_sidecar
    run -1 cat "$A/file"
    cat "$A/other"
}

@test "reload only checks the policy of a workspace that is not running" {
    run -0 sbxfs reload
    contains "$output" "not running"
    run -1 pgrep -x sbxfs-keeper
    rules nonsense
    run -1 sbxfs reload
}

# bats test_tags=cached
@test "a session whose profile is gone is refused everything, until it is back" {
    mount_agent
    cat "$A/file"
    sed -i 's/, agent: {}//' "$SBXFS_POLICY"
    run -0 sbxfs reload
    contains "$output" "session agent"
    run -1 cat "$A/file"
    rules '{}'
    sbxfs reload
    cat "$A/file"
}

@test "a sandbox that holds a file in passthrough is stopped, and no other" {
    hold default 'exec 4>>/b/other'
    bystander=$!
    hold agent 'exec 4>>/b/file'
    needs_kernel "FUSE passthrough" has_passthrough
    rules '{read-only: [/b/file]}'
    run -0 sbxfs reload
    equals "$output" "sbxfs: stopped a command of session agent, which held /b/file open"
    wait $! || true
    contains "$(<"$T/held.agent")" "new policy"
    wait_for sleepers_are 1
    kill -0 "$bystander"
}

@test "a sandbox that has mapped a file in passthrough is stopped, though it has closed the file" {
    cp "$BATS_TEST_DIRNAME/hold_mapping.py" a/
    sbxfs run -- python3 /a/hold_mapping.py /b/file >bystander 3>&- &
    bystander=$!
    sbxfs run -s agent -- python3 /a/hold_mapping.py /b/file >out 2>&1 3>&- &
    wait_for grep -q mapped out
    wait_for grep -q mapped bystander
    needs_kernel "FUSE passthrough" has_passthrough
    rules '{read-only: [/b/other]}'
    holds "$(sbxfs reload --json)" '.holders == []'
    rules '{}' '{allow: {/a: write, /b: read}}'
    holds "$(sbxfs reload --json)" '.holders | map([.session, .path, .stopped]) == [["agent", "/b/file", true]]'
    wait $! || true
    contains "$(<out)" "new policy"
    kill -0 "$bystander"
}

@test "a sandbox that has closed a file, and has not mapped it, goes on" {
    hold agent 'exec 4<>/b/file; exec 4<&-'
    rules '{deny: [/b/file]}'
    holds "$(sbxfs reload --json)" '.holders == []'
    wait_for sleepers_are 1
}

# bats test_tags=cached
@test "a mapping without passthrough can no longer write the file, and then no longer read it" {
    export SBXFS_NO_PASSTHROUGH=1
    mount_agent
    python3 "$BATS_TEST_DIRNAME/hold_mapping.py" "$B/file" >out 3>&- &
    wait_for grep -q mapped out
    rules '{read-only: [/b/file]}'
    sbxfs reload
    cp b/file before
    rounds=$(wc -l <out)
    has_gone_on() { (($(wc -l <out) > rounds + 3)); }
    wait_for has_gone_on
    cmp before b/file
    rules '{deny: [/b/file]}'
    sbxfs reload
    code=0
    wait $! || code=$?
    equals "$(kill -l $code)" BUS
    cmp before b/file
}

@test "holders outside a sandbox are named by process id, and left alone" {
    mount_agent
    needs_kernel "FUSE passthrough" has_passthrough
    python3 "$BATS_TEST_DIRNAME/hold_mapping.py" "$B/file" >out 3>&- &
    holder=$!
    sleep 4242 4<b/file 3>&- &
    wait_for grep -q mapped out
    rules '{deny: [/b/file]}'
    run -0 sbxfs reload
    contains "$output" "/b/file stays open in session agent"
    equals "${output##*end }" "process $holder"
    kill "$holder"
    wait "$holder" || true
    wait_for eval '[[ -z $(sbxfs reload 2>&1) ]]'
}

@test "a holder is found when the process that opened the file has ended" {
    mount_agent
    needs_kernel "FUSE passthrough" has_passthrough
    heir=$(sh -c "exec 4>>'$B/file'; sleep 4242 >/dev/null 3>&- & echo \$!")
    rules '{hide: [/b/file]}'
    holds "$(sbxfs reload --json)" ".holders | map([.pids, .stopped]) == [[[$heir], false]]"
}

# bats test_tags=cached
@test "reloads under load never open what both policies deny, nor refuse what both allow" {
    rules '{deny: [/a/file]}'
    mount_agent
    (
        until [[ -e enough ]]; do
            read -r _ <"$A/other" || echo refused
            read -r _ 2>/dev/null <"$A/file" && echo leaked
            echo new >"$B/file" || echo refused
        done
    ) >faults 2>&1 3>&- &
    for i in {1..20}; do
        rules "{deny: [/a/file, other$i]}"
        sbxfs reload
    done
    touch enough
    wait $!
    equals "$(<faults)" ""
}
