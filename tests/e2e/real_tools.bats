# Real tools give the same results in a sandbox, and in a draft, as on the host.
load common
load sandbox/common

setup() { sandbox_setup; }

# All three run at one path, which some tools write into their files.
same_as_native() {
    local script=$BATS_TEST_DIRNAME/sandbox/tools.bash
    bash -s "$1" <"$script" >"$T/native"
    find . -mindepth 1 -delete
    sbxfs run -s drafted --draft bash -s "$1" <"$script" >"$T/draft"
    diff "$T/native" "$T/draft"
    equals "$(ls -A)" ""
    sbxfs run bash -s "$1" <"$script" >"$T/direct"
    diff "$T/native" "$T/direct"
    grep -E '^[0-9a-f]{64}  ' "$T/native" | sha256sum --check --quiet
}

@test "git clones, commits, rebases in a linked worktree and collects garbage" { same_as_native git; }
@test "a parallel make builds and rebuilds" { same_as_native make; }
@test "npm installs from a local tarball" { same_as_native npm; }
@test "SQLite in WAL mode loses no row of three writers" { same_as_native sqlite; }
@test "tar packs and unpacks" { same_as_native tar; }
@test "rsync -a copies and updates" { same_as_native rsync; }
@test "a save by rename works" { same_as_native save; }

@test "python makes a virtual environment" {
    work_in_memory
    same_as_native venv
}
