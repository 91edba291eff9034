# Linux before 6.2 cannot expire a cached name, only remove it. SBXFS_NO_EXPIRE_ONLY forces that.
load requests

setup() {
    common_setup
    export SBXFS_NO_EXPIRE_ONLY=1
    mkdir -p a/dir/deep b
    echo public | tee a/{file,dir/inner} b/file >/dev/null
    rules '{}'
}

# usage: rules RULES [PROFILE]   With `cache: none` on /b, a reload expires every name.
rules() {
    policy <<YAML
mounts:
  /a: {source: ./a, access: write}
  /b: {source: ./b, access: write, cache: none}
rules: $1
profiles: {default: {}, agent: ${2:-{\}}}
YAML
}

# The C library's answer. A shell would give the path that it remembers.
WHERE='import os; print(os.getcwd())'
where() { python3 -c "$WHERE"; }

# usage: start_waiting SCRIPT [OPTION]...   Runs a job in /a/dir/deep that waits for go_on.
start_waiting() {
    mkfifo "$T/go"
    sbxfs run -q -s agent -C /a/dir/deep --env "WHERE=$WHERE" "${@:2}" -- \
        sh -c "echo began; read -r line; $1" <"$T/go" >"$T/said" 2>&1 3>&- &
    runner=$!
    exec {go}>"$T/go"
    wait_for grep -q began "$T/said"
}

go_on() {
    echo >&"$go"
    wait "$runner" || true
    output=$(tail -n +2 "$T/said" | xargs)
}

@test "the switch makes the kernel remove a name, where it would otherwise only expire" {
    needs_kernel "FUSE_EXPIRE_ONLY" kernel_is_at_least 6.2
    for switch in 0 1; do
        SBXFS_NO_EXPIRE_ONLY=$switch mount_session agent
        cd "$T/mnt/agent/a/dir"
        mv "$T/work/a/dir" "$T/work/moved"
        sbxfs sync
        run -"$switch" where
        cd "$T/work"
        mv moved a/dir
        sbxfs stop
    done
}

@test "a reload leaves a sandbox its working directory, and takes away what the new rules deny" {
    start_waiting 'python3 -c "$WHERE"; cat /a/dir/inner; test -e /a/file || echo hidden; cat /b/file'
    sbxfs run -s agent -- cat /a/file /b/file
    rules '{hide: [/a/file], deny: [/b/file]}'
    sbxfs reload
    go_on
    equals "$output" "/a/dir/deep public hidden cat: /b/file: Permission denied"
}

@test "a reload leaves mounts on a session's directories, and revokes cached names" {
    mkdir a/point
    mount_session agent
    A=$T/mnt/agent/a
    mount -t tmpfs tmpfs "$A/point"
    touch "$A/point/mark"
    stat "$A/dir/inner" "$A/dir/deep" "$A/file"
    rules '{deny: [/a/dir/], hide: [/a/file]}'
    sbxfs reload
    [[ -e $A/point/mark && ! -e $A/file ]]
    run -1 stat "$A/dir/inner"
    run -1 stat "$A/dir/deep"
    rules '{}'
    sbxfs reload
    equals "$(cat "$A/dir/inner" "$A/file" | uniq)" public
}

@test "a mount that a reload takes away and gives back works again in a running sandbox" {
    start_waiting 'cd / && cd /b && python3 -c "$WHERE" && cat file'
    rules '{}' '{allow: [/a]}'
    sbxfs reload
    rules '{}'
    sbxfs reload
    go_on
    equals "$output" "/b public"
}

@test "apply, discard and a second mount leave a draft's sandbox its working directory" {
    sbxfs run -s agent --draft -- sh -c 'echo drafted >/a/file'
    start_waiting 'python3 -c "$WHERE"; cat /a/file /a/dir/inner' --draft
    sbxfs apply agent
    sbxfs run -s agent -- sh -c 'echo dropped >/a/dir/inner'
    sbxfs discard agent
    mount_session agent
    go_on
    equals "$output" "/a/dir/deep drafted public"
}

@test "a directory that the host makes or renames shows, and a process can stay in it" {
    mount_session agent
    A=$T/mnt/agent/a
    [[ -d $A/dir && ! -e $A/new && ! -e $A/renamed ]]
    mkdir a/new
    mv a/dir a/renamed
    sbxfs sync
    [[ -e $A/renamed/inner && ! -e $A/dir ]]
    cd "$A/new"
    # The daemon repeats its notifications for a while, and then ends the thread that sends them.
    wait_for eval '! grep -sqx refresh /proc/"$(pgrep -ox sbxfs-daemon)"/task/*/comm'
    equals "$(where)" "$A/new"
}
