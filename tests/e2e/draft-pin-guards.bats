# What a pin must not reveal, miss or hold up.
load drafts

job() { sbxfs run -qs s --draft -- sh -ec "$1"; }
pins() { find "$SBXFS_STATE_DIR"/*/sessions/*/draft -name pin | wc -l; }
open_rules() {
    policy <<EOF
mounts:
  /project: {source: source, access: write}
$1
EOF
}
lock_file() { echo "$(dirname "$SBXFS_STATE_DIR"/*/sessions)/review.lock"; }
pin_programs() { pgrep -f 'sbxfs-review pin'; }

@test "pinning merges nothing into a copy that the profile's user may no longer read on the host" {
    mkdir dir
    seq 20 | tee dir/file >file
    commit_all
    chown -R nobody .
    open_rules 'profiles: {default: {user: nobody}}'
    job 'echo job | tee -a file >>dir/file'
    chown root dir
    chmod 700 dir
    sed -i '1i secret' dir/file
    sed -i '1i plain' file
    equals "$(job 'touch .git/mine; head -qn 1 file dir/file' | xargs)" "plain 1"
    equals "$(pins) $(head -n 1 dir/file)" "1 secret"
}

@test "a repository that the session has moved is pinned before its state changes" {
    (mkdir repo && cd repo && touch file && commit_all)
    open_rules
    job 'mv repo moved; git -C moved tag mine'
    equals "$(pins)" 1
}

@test "a short symlink or a hard link does not change git's state without a pin" {
    touch file
    commit_all
    open_rules
    for change in 'ln -s a .git/b' 'ln .git/HEAD head; echo >>head'; do
        job "$change"
        equals "$(pins)" 1
        sbxfs close --force s
    done
}

@test "commands that wait for a pin can be killed, and start only one between them" {
    touch file
    commit_all
    job true
    exec {lock}>"$(lock_file)"
    flock $lock
    job 'for tag in a b c; do timeout -s KILL 0.3 git tag $tag || true; done' {lock}>&-
    equals "$(pin_programs | wc -l)" 1
    exec {lock}>&-
    equals "$(job 'git tag mine; git tag') $(pins)" "mine 1"
}

@test "an apply and a change that waits for a pin do not wait for each other" {
    touch file
    commit_all
    in_draft 'echo job >file; git log'
    exec {lock}>"$(lock_file)"
    flock $lock
    touch ../mnt/.git/mine {lock}>&- 2>"$T/errors" &
    change=$!
    wait_for pin_programs
    pin=$(pin_programs)
    kill -STOP "$pin"
    wait_for grep -q '^State:.T' "/proc/$pin/status"
    exec {lock}>&-
    run timeout -s KILL 30 sbxfs apply s
    kill -CONT "$pin"
    equals "$status $(cat file)" "0 job"
    wait $change || true
    contains "$(cat "$T/errors")" "Device or resource busy"
    in_draft 'git tag mine'
    equals "$(pins)" 1
}

@test "a view that is mounted inside its source does not hold up its own pin" {
    mkdir built
    echo old | tee file >built/file
    printf 'built/\nignored*\n' >.gitignore
    commit_all
    for view in view 'ignored[1]' built/view; do
        mkdir "$view"
        mount.fuse.sbxfs "$PWD" "$view" -o session=s,draft
        timeout -s KILL 20 touch "$view/.git/mine"
        echo "$view" | tee file >built/file
        has_new() { [[ $(cat "$view/built/file") == "$view" ]]; }
        wait_for has_new
        equals "$(cat "$view/file")" old
        git checkout -q file
        umount "$view"
        sbxfs close --force s
    done
}
