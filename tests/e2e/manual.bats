# The examples of the README and the manual do what they show. transcript.py says how to write one.
load common

follow() {
    "$SBXFS_SOURCE/scripts/example-repo" "$HOME/hello"
    cd "$HOME/hello" || return
    "$BATS_TEST_DIRNAME/transcript.py" "$SBXFS_SOURCE/$1"
}

@test "an example that fails or prints something else is noticed" {
    page() { printf '%s\n' '```' "$@" '```' >page.md && "$BATS_TEST_DIRNAME/transcript.py" page.md; }
    page '$ seq 4' 1 ... 4 '$ x=12' '$ echo "a$x' '> b"' 'a...2' b
    run -1 page '$ seq 4' 1 ... 3
    run -1 page '$ echo one'
    run -1 page '$ false'
    run -1 page '$ exit' '$ true'
}

@test "the examples of sbxfs(1) work" { follow man/sbxfs.1.scd; }
@test "the examples of sbxfs-policy(5) work" { follow man/sbxfs-policy.5.scd; }
@test "the examples of sbxfs-config(5) work" { follow man/sbxfs-config.5.scd; }
@test "the examples of sbxfs-files(7) work" { follow man/sbxfs-files.7.scd; }
@test "the examples of sbxfs-sandbox(7) work" { follow man/sbxfs-sandbox.7.scd; }
@test "the examples of sbxfs-network(7) work" { follow man/sbxfs-network.7.scd; }
@test "the examples of sbxfs-git(7) work" { follow man/sbxfs-git.7.scd; }
@test "the examples of sbxfs-presets(7) work" { follow man/sbxfs-presets.7.scd; }
@test "the examples of sbxfs-agents(7) work" { follow man/sbxfs-agents.7.scd; }
@test "the examples of sbxfs-control(7) work" { follow man/sbxfs-control.7.scd; }
@test "the examples of sbxfs-boxes(7) work" { follow man/sbxfs-boxes.7.scd; }
@test "the examples of sbxfs-drafts(7) work" { follow man/sbxfs-drafts.7.scd; }
@test "the examples of sbxfs-approvals(7) work" { follow man/sbxfs-approvals.7.scd; }
@test "the examples of sbxfs-protocol(7) work" { follow man/sbxfs-protocol.7.scd; }
@test "the examples of mount.fuse.sbxfs(8) work" { follow man/mount.fuse.sbxfs.8.scd; }
@test "the examples of the README work" { follow README.md; }
