# Cloning submodules in the sandbox.
# shellcheck disable=SC2016
load common
load git-config

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    local -x HOME=$PWD
    printf '[user]\nname = Test\nemail = test@example.invalid\n' >.gitconfig
    git config --global protocol.file.allow always
    repository remotes/inner && repository remotes/library && repository remotes/top
    git -C remotes/library submodule -q add ../inner deps/inner
    git -C remotes/library commit -qm inner
    git -C remotes/top submodule -q add ../library libs/m
    git -C remotes/top commit -qm library
}

setup() {
    common_setup
    cp "$BATS_FILE_TMPDIR/.gitconfig" "$HOME"
    cp -r "$BATS_FILE_TMPDIR/remotes" .
    git clone -q remotes/top project
    cd project || return
    flags=(--read "$T/work/remotes")
}

update='git -c protocol.file.allow=always submodule -q update --init --recursive'
state='git submodule status --recursive; git status --porcelain; cat libs/m/{,deps/inner/}.git
    for dir in . libs/m libs/m/deps/inner; do git -C $dir config --local --list; done'

clones_as_outside() {
    cp -a "$T/work" "$T/saved"
    expected=$(bash -ec "$update; $state")
    local here=$PWD
    cd / && rm -rf "$T/work" && mv "$T/saved" "$T/work" && cd "$here" || return
    run -0 inside "$update; $state"
    equals "$output" "$expected"
}

@test "nested submodules are cloned as outside, and the host's git can use them" {
    clones_as_outside
    equals "$(bash -ec "$state")" "$expected"
    equals "$(inside "$update; git submodule -q sync --recursive; $state")" "$expected"
}

@test "a newer git clones them in a linked worktree" {
    with_new_git
    git worktree add -q ../linked
    cd ../linked
    clones_as_outside
    equals "$(bash -ec "$state")" "$expected"
}

@test "they are cloned under a policy that shows the project elsewhere" {
    policy <<<"mounts: {/project: {source: project, access: write, protect: [git]},
        $T/work/remotes: {source: remotes, access: read}}"
    flags=()
    inside "cd /project; $update"
    equals "$(git -C libs/m/deps/inner log --format=%s)$(git status --porcelain)" first
}

@test "a draft clones them, and apply leaves the host able to do the same" {
    flags+=(--draft -s task)
    clones_as_outside
    echo host >other && git add other && git commit -qm host
    sbxfs update task
    inside 'echo job >>file; test -e other -a -e libs/m/deps/inner/file'
    run -0 sbxfs apply task
    contains "$output" "submodules that only the draft has cloned (name one to take its files): libs/m"
    lacks "$output" "to take its commits"
    equals "$(ls -A libs/m)$(tail -n 1 file)" job
    inside 'git -C libs/m commit -qm job --allow-empty'
    run -1 sbxfs close task
    contains "$output" "libs/m --from HEAD"
    $update
    equals "$(cat libs/m/deps/inner/file)" inner
}

@test "a clone that fails leaves nothing behind, and the next one works" {
    mv ../remotes/library ../remotes/away
    mkdir ../remotes/library && cp -a ../remotes/away/.git ../remotes/library
    rm -r ../remotes/library/.git/objects/??
    run ! inside "$update"
    lacks "$output" "not allowed"
    equals "$(find libs/m .git/modules -type f)" ""
    rm -r ../remotes/library && mv ../remotes/away ../remotes/library
    inside "$update"
    equals "$(cat libs/m/file)" library
}

@test "a new submodule is as protected as an old one, in the run that clones it" {
    add="git -c protocol.file.allow=always submodule -q add $T/work/remotes/inner added/config"
    run -0 succeeding "mkdir -p evil; $update && $add" < <(
        for pair in libs/m:libs/m libs/m/deps/inner:libs/m/modules/deps/inner added/config:added/config; do
            tree=${pair%:*} dir=.git/modules/${pair#*:}
            cat <<SH
echo 'gitdir: $PWD/evil' >$tree/.git
rm $tree/.git
mv $tree moved
mv ${tree%/*} moved
git -C $tree config core.fsmonitor x
git -C $tree config core.worktree $PWD/.git
git -C $tree config --unset core.worktree
git -C $tree remote set-url origin https://example.invalid/
echo x >>$dir/config
rm $dir/config
chmod 666 $dir/config
echo x >$dir/hooks/post-checkout
mv $dir/hooks/pre-commit.sample $dir/hooks/pre-commit
mv $dir/hooks $dir/old
ln -s $PWD/evil $dir/link
echo x >$dir/commondir
echo x >$dir/config.worktree
mkdir -p $dir/remotes; echo x >$dir/remotes/x
mv $dir .git/modules/moved
SH
        done
        echo 'git -C added/config commit -qm works --allow-empty'
    )
    equals "$output" "git -C added/config commit -qm works --allow-empty"
    equals "$(git submodule foreach -q --recursive git rev-parse --show-toplevel)" \
        "$(printf "$PWD/%s\n" added/config libs/m libs/m/deps/inner)"
}

@test "a git directory made by hand leads nowhere but to its own submodule" {
    mkdir -p tools/hooks plain && git config core.hooksPath tools/hooks
    set='git config -f .git/modules/x/config'
    run -0 succeeding 'git init -q --bare evil; mkdir .git/modules .git/modules/x' <<SH
echo 'gitdir: ../../evil' >libs/m/.git
echo 'gitdir: ../../.git' >libs/m/.git
echo 'gitdir: ../../.git/modules/../../evil' >libs/m/.git
ln -s ../../evil libs/m/.git
mkdir libs/m/.git
mv evil .git/modules/evil
$set core.fsmonitor x
$set core.bare true
$set remote.origin.url $PWD/evil
$set core.worktree ../../..
$set core.worktree ../../../..
$set core.worktree ../../../plain
echo 'gitdir: ../.git/modules/x' >tools/.git; $set core.worktree ../../../tools
echo 'gitdir: ../.git/modules/x' >plain/.git; ln -s plain link; $set core.worktree ../../../link
git config submodule.x.url $PWD/evil
git config submodule.x.url ext::x
git config submodule.x.update '!x'
exec 3>>plain/.git; $set core.worktree ../../../plain && echo x >&3
SH
    equals "$output" "exec 3>>plain/.git; $set core.worktree ../../../plain && echo x >&3"
    equals "$(cat plain/.git)$(ls -A libs/m)" "gitdir: ../.git/modules/x"
    run -1 inside 'mkdir -p .git/modules/x/refs/y/objects'
    inside 'mkdir -p .git/modules/x/refs/y/hooks'
}

@test "a path that the job has staged as a submodule brings no protected file under a checkout" {
    mkdir -p tools/hooks empty && git config core.hooksPath tools/hooks
    inside 'mkdir -p .git/modules/later/hooks .git/worktrees
        ln -s .git a; ln -s .git/modules/later/hooks b; ln -s .git/worktrees c
        printf "160000 $(git rev-parse HEAD)\t%s\n" a b c tools empty | git update-index --index-info'
    run -0 succeeding 'mkdir .git/modules/x' < <(
        for tree in .git .git/modules/later/hooks .git/worktrees tools empty; do
            echo "echo gitdir: $PWD/.git/modules/x >$tree/.git &&" \
                "git config -f .git/modules/x/config core.worktree ../../../$tree"
        done
    )
    equals "${#lines[@]} $(git config -f .git/modules/x/config core.worktree)" "1 ../../../empty"
}

@test "no git directory can wait among the branches of a later one" {
    git submodule -q add ../inner deps/remotes && git submodule -q add ../inner deps/logs
    run -0 succeeding <<'SH'
mkdir -p .git/modules/x/refs/y/objects
mkdir -p .git/modules/x/logs/objects
mkdir -p .git/modules/x/objects
git -C deps/remotes commit -qm job --allow-empty
git -C deps/logs commit -qm job --allow-empty
git -C deps/remotes config core.fsmonitor x
echo x >.git/modules/deps/remotes/config
echo x >.git/modules/deps/logs/commondir
echo x >.git/modules/deps/logs/hooks/post-checkout
SH
    equals "$output" "mkdir -p .git/modules/x/objects
git -C deps/remotes commit -qm job --allow-empty
git -C deps/logs commit -qm job --allow-empty"
}

@test "a submodule on this machine must be one that the job cannot write" {
    flags=(--write "$T/work/remotes")
    run ! inside "$update"
    contains "$output" "submodule.libs/m.url: a repository on this machine has to be one that --read"
    run -1 git config submodule.libs/m.url
    ln -s ../project ../remotes/link && ln -s ../project ../remotes/bare.git && ln -s work "$T/alias"
    flags=(--read "$T/work/remotes" --read "$T/alias")
    run -0 succeeding < <(
        printf "git config submodule.x.url $T/%s\n" work/remotes/{link,link/job,bare} \
            alias/project/job alias/remotes/inner
    )
    equals "$output" "git config submodule.x.url $T/alias/remotes/inner"
}

@test "no submodule is cloned while the owner's settings take hooks from each worktree" {
    git config --global core.hooksPath .hooks
    run ! inside "$update"
    equals "$(ls -A libs/m)" ""
    git config --global core.hooksPath "$HOME/hooks"
    inside "$update"
}
