# The placeholders that the built-in policy shows for secrets that git tracks.
# shellcheck disable=SC2016 # the scripts are for the shell in the sandbox
load common
load sandbox/common

setup() { sandbox_setup; }
teardown() { sandbox_teardown; }

SECRETS=(.env.test .aws/deep/config sub/id_rsa)

# Makes a repository with an index of this kind. As just after a clone, git cannot tell from the
# secrets' times that they are unchanged.
make_clone() {
    git init -q -b main --object-format="$([[ $1 == sha256 ]] && echo sha256 || echo sha1)" .
    mkdir -p .aws/deep sub far
    echo PIN=4711 | tee "${SECRETS[@]}" far/.env >/dev/null
    ln -s nowhere .env.link
    echo one >file
    touch -h -d yesterday "${SECRETS[@]}" far/.env .env.link file
    git add -A && git commit -qm first
    case $1 in
    version-4) git update-index --index-version 4 ;;
    split) git update-index --split-index ;;
    split-replaced)
        git config splitIndex.maxPercentChange 100
        git update-index --split-index
        touch -d '25 hours ago' .env.test && git add .env.test
        ;;
    sparse) git sparse-checkout set --sparse-index sub .aws ;;
    esac
    touch -r .env.test .git/index
}

# Works beside the secrets with the given options of run, in a repository of each kind.
work_in_each_kind() {
    for kind in plain version-4 sha256 split split-replaced sparse; do
        echo "$kind"
        mkdir "$T/$kind" && cd "$T/$kind" || return
        make_clone "$kind"
        run -0 --separate-stderr sbxfs run "$@" -- sh -ec 'git status --porcelain; echo two >file
            git diff --name-only; git stash -q; cat file; git stash pop -q
            git commit -qam second; git reset -q --hard; git add -A; git status --porcelain
            git fsck --no-dangling; git show --format= --name-only'
        equals "$output" $'file\none\nfile'
        lacks "$stderr" "not allowed"
        equals "$(cat "${SECRETS[@]}" | uniq; git status --porcelain)" PIN=4711
        git fsck
        sbxfs stop
    done
}

@test "status, diff, stash and commit -a work beside tracked secrets, with every kind of index" {
    work_in_each_kind
}

@test "they work in a draft too, with every kind of index" {
    work_in_each_kind --draft
}

@test "they work beside a secret that the owner has changed or removed, and leave that to the owner" {
    make_clone plain
    echo PIN=123456 >.env.test
    rm sub/id_rsa
    run -0 inside 'echo two >file; git stash -q; git stash pop -q; git commit -qam second
        git status --porcelain; stat -c %s .env.test sub/id_rsa'
    equals "$output" $'9\n9'
    equals "$(git show --format= --name-only)" file
    equals "$(git status --porcelain)" $' M .env.test\n D sub/id_rsa'
}

@test "the host's git still notices an edit to a secret that only its content tells" {
    make_clone plain
    git config core.trustCtime false
    echo PIN=0000 >.env.test
    touch -r .git/index .env.test
    inside 'echo two >file; git commit -qam second'
    equals "$(git status --porcelain)" " M .env.test"
    echo PIN=1111 >sub/id_rsa
    equals "$(git status --porcelain)" $' M .env.test\n M sub/id_rsa'
}

@test "the host's git may refresh the index during a run" {
    make_clone plain
    start_inside 'git status --porcelain; touch ready; until [ -e go ]; do sleep 0.05; done
        echo two >file; git commit -qam second; touch finished'
    wait_for test -e ready
    touch -d '2 days ago' .env.test
    git update-index --refresh
    touch go
    wait_for test -e finished
    equals "$(git log -1 --format=%s --name-only | xargs)" "second file"
}

@test "a fresh submodule with a tracked secret can commit -a" {
    mkdir "$T/library" && (cd "$T/library" && make_clone plain)
    make_repository
    git -c protocol.file.allow=always submodule -q add "$T/library" library
    touch -r library/.env.test .git/modules/library/index
    inside 'cd library; echo two >file; git commit -qam second'
    equals "$(git -C library log -1 --format=%s --name-only | xargs)" "second file"
}

@test "a placeholder cannot be read, changed or moved, and shows nothing else of its directory" {
    make_clone plain
    echo other >.aws/credentials
    before=$(tar -c "${SECRETS[@]}" .aws | sha256sum)
    run -0 sbxfs run -- sh -c 'for try in "cat .env.test" "cat .aws/deep/config" "rm .env.test" \
        "readlink .env.link" "mv .env.test x" "mv file .env.test" "ln .env.test x" "mv sub x" \
        "chmod 0 .env.test" "truncate -s 0 .env.test" "chmod 0 .aws" "mv .aws x" "touch .aws/new" \
        "rmdir .aws/deep" "stat .aws/credentials" "mkdir x" "mv x y" "find .aws"; do
        $try 2>/dev/null && echo "$try"; done' 2>&1
    equals "$(grep -v ^sbxfs: <<<"$output")" $'mkdir x\nmv x y\n.aws\n.aws/deep\n.aws/deep/config\nfind .aws'
    contains "$output" "read $PWD/.env.test: not allowed: denied: the built-in policy keeps secrets"
    lacks "$output" credentials
    equals "$(tar -c "${SECRETS[@]}" .aws | sha256sum)" "$before"
}

@test "a session that may not read the index learns nothing from it" {
    make_clone plain
    equals "$(inside --allow "$PWD/sub" "ls -A $PWD/sub")" ""
    equals "$(inside --allow "$PWD/sub" --allow "$PWD/.git=read" "ls -A $PWD/sub")" id_rsa
}

@test "a placeholder also shows through a --read path in the worktree" {
    make_clone plain
    equals "$(inside --read sub 'ls -A sub; git status --porcelain')" id_rsa
}

@test "a learned policy hides the secrets, and git finds the tracked ones unchanged" {
    make_clone plain
    echo other | tee .env >.aws/credentials
    inside -s job --learn 'touch new; rm new; git status'
    sbxfs learn job >"$T/learned.yaml"
    for path in "${SECRETS[@]}" .env .aws/credentials; do
        run -1 sbxfs why -p "$T/learned.yaml" "$path"
        contains "$output" hidden
    done
    equals "$(inside -p "$T/learned.yaml" 'git status --porcelain')" ""
}

@test "an index with a wrong checksum is left as it is, and the run says so" {
    make_clone plain
    printf wrong | dd of=.git/index bs=1 seek=$(($(stat -c %s .git/index) - 5)) conv=notrunc
    touch -r .env.test .git/index
    before=$(sha256sum <.git/index)
    run -0 sbxfs run true
    contains "$output" "index cannot be prepared: its checksum is wrong"
    equals "$(sha256sum <.git/index)" "$before"
    [[ ! -e .git/index.lock ]]
}

# Prints what a job sees after it has put guesses at hidden files into the index. $1 makes those
# files on the host, and the rest are options of run.
guess() {
    local work
    work=$(mktemp -d -p "$T") && cd "$work" || return
    mkdir sub && echo kept >sub/kept && echo dummy >.env.production
    make_repository
    sh -ec "$1"
    shift
    local forge='blob=$(echo PIN=4711 | git hash-object -w --stdin)
        for path in .env sub/.env .ssh/id_rsa; do
            git update-index --add --cacheinfo "100644,$blob,$path"
        done; touch -d @1000000000 .git/index; ! stat .env sub/.env .ssh 2>/dev/null'
    inside "$forge"
    sbxfs run -q "$@" -- sh -c 'git ls-files --debug .env sub/.env .ssh; ls -AR sub .ssh; ls -A
        stat -c "%n %F %s %h %a %Y %Z %i" .env sub/.env .ssh/id_rsa; stat -c "%F %s %h %a" .ssh
        cat .env .ssh/other; rm .env; rmdir .ssh; mv sub moved; git status --porcelain; true' 2>&1
    sbxfs stop >&2
}

compare_guesses() {
    local absent hidden
    absent=$(guess : "$@")
    contains "$absent" ".env regular empty file 0"
    for hidden in 'mkdir .ssh; echo PIN=4711 | tee .env sub/.env .ssh/id_rsa >.ssh/other' \
        'mkdir -p .ssh/id_rsa .env; echo PIN=123456 >sub/.env'; do
        equals "$(guess "$hidden" "$@")" "$absent"
    done
}

@test "entries that a job adds to the index reveal no hidden file's content, size or existence" {
    compare_guesses
}

@test "nor do they to a job with a draft" {
    compare_guesses --draft
}

@test "a guess at the content of a tracked secret is not confirmed" {
    make_clone plain
    for pin in 1234 4711; do
        sbxfs run -q --draft -s "pin-$pin" -- sh -ec 'git update-index --cacheinfo \
            "100644,$(echo "PIN=$0" | git hash-object -w --stdin),.env.test"
            touch -d @1000000000 .git/index' "$pin"
        inside -s "pin-$pin" 'git ls-files --debug .env.test; stat -c "%s %Y" .env.test' >"$T/$pin"
    done
    contains "$(cat "$T/4711")" "size: 0"
    equals "$(cat "$T/4711")" "$(cat "$T/1234")"
}
