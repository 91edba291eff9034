# What the built-in policy promises, as a command in the sandbox meets it.
load common

repository() {
    git init -q -b main "$1"
    echo text >"$1/file"
    git -C "$1" add . && git -C "$1" commit -qm first
}

# Runs each line of stdin as a shell command, all in one sandbox. Prints those that succeed.
succeeding() {
    # shellcheck disable=SC2016
    sbxfs run -q -- sh -c 'while read -r line; do
        if sh -c "$line" </dev/null >/dev/null 2>&1; then echo "$line"; fi
    done'
}

fingerprint() { tar -c --sort=name -f - "$@" | sha256sum; }

@test "the built-in policy serves the whole worktree at its own path, and nothing beside it" {
    repository project
    mkdir project/sub other
    echo secret >other/file
    cd project/sub
    run -0 sbxfs run -- sh -c 'pwd; cat ../file; echo new >../new'
    equals "$output" "$PWD"$'\ntext'
    equals "$(cat ../new)" new
    run -1 sbxfs run -q -- cat ../../other/file
    lacks "$output" secret
}

@test "the built-in policy refuses the root and the home directory, and says what to do" {
    git init -q "$HOME"
    for dir in / "$HOME"; do
        cd "$dir"
        run -125 sbxfs run -- true
        contains "$output" "change to a project's directory, or write a policy"
    done
    mkdir project && echo secret >notes
    cd project
    run -1 sbxfs run -q -- sh -c 'touch mine && cat ../notes'
    lacks "$output" secret
    [[ -e mine ]]
}

@test "secrets are neither listed nor readable nor replaceable, and their look-alikes are" {
    hidden=(.env sub/.env.local .ssh/config .aws/credentials .gnupg/key .netrc .git-credentials
        id_rsa sub/id_ed25519)
    shown=(.env.example .env.sample .env.template id_rsa.pub node_modules/p/.env
        venv/site-packages/p/.aws/config)
    for file in "${hidden[@]}" "${shown[@]}"; do install -D -m 644 <(echo "$file") "$file"; done
    before=$(fingerprint "${hidden[@]}")
    run -0 sbxfs run -- find . -type f -printf '%P\n'
    equals "$(sort <<<"$output")" "$(printf '%s\n' "${shown[@]}" | sort)"
    equals "$(printf 'cat %s\n' "${hidden[@]}" "${shown[@]}" | succeeding)" \
        "$(printf 'cat %s\n' "${shown[@]}")"
    equals "$(printf 'echo x >%s\n' "${hidden[@]}" .env.new .env.example | succeeding)" \
        "echo x >.env.example"
    equals "$(succeeding <<<$'mv sub node_modules/\nmv sub site-packages\nrm -r sub')" ""
    equals "$(fingerprint "${hidden[@]}")" "$before"
}

@test "a secret is denied as soon as git tracks it, and git sees no change" {
    repository .
    echo secret >.env.test
    touch -d yesterday .env.test
    run -0 sbxfs run -- ls -A
    lacks "$output" .env.test
    git add .env.test && git commit -qm secret
    run -0 sbxfs run -q -- sh -c 'ls -A; git status --porcelain; ! cat .env.test'
    equals "$output" $'.env.test\n.git\nfile\ncat: .env.test: Permission denied'
}

@test "nothing that makes the host's git run code can be changed, and committing works" {
    repository library && repository project
    cd project
    git -c protocol.file.allow=always submodule -q add ../library libs/m
    git commit -qm module
    git worktree add -q inner
    git config include.path ../shared.cfg
    printf '[core]\nhooksPath = tools/hooks\n' >shared.cfg
    mkdir -p tools/hooks
    guarded=(.git/hooks .git/config shared.cfg tools libs/m/.git .git/modules/libs/m/{config,hooks}
        inner/.git .git/worktrees/inner/commondir)
    before=$(fingerprint "${guarded[@]}")
    run -0 succeeding <<'SH'
echo x >.git/hooks/pre-commit
mv .git/hooks/pre-commit.sample .git/hooks/pre-commit
chmod 0 .git/hooks
mv .git/hooks .git/old
echo x >>.git/config
echo x >.git/config.lock
git config core.fsmonitor x
cp file .git/new && mv .git/new .git/config
ln .git/config linked
echo x >.git/commondir
echo x >.git/config.worktree
echo x >>shared.cfg
rm shared.cfg
echo x >tools/hooks/pre-commit
mv tools elsewhere
mv .git old
mkdir empty && mv -T empty .git
echo x >HEAD
echo x >>.git/modules/libs/m/config
echo x >.git/modules/libs/m/hooks/post-checkout
mv .git/modules/libs .git/modules/old
mkdir -p .git/modules/future && echo x >.git/modules/future/config
echo x >libs/m/.git
mv libs old
echo x >inner/.git
echo x >.git/worktrees/inner/commondir
echo x >.git/worktrees/inner/config.worktree
git switch -qc config && echo more >>file && git commit -qm top file
cd libs/m && git switch -qc hooks && git commit -qm module --allow-empty
cd inner && git commit -qm inner --allow-empty
SH
    equals "$(grep -vc 'git commit' <<<"$output")" 0
    equals "${#lines[@]}" 3
    equals "$(fingerprint "${guarded[@]}")" "$before"
    equals "$(git log -1 --format=%s)$(git -C libs/m log -1 --format=%s)" topmodule
}

@test "a linked worktree can commit, and reaches neither hooks nor the main worktree" {
    repository main
    git -C main worktree add -q ../linked
    cd linked
    run -0 succeeding <<'SH'
cat ../main/file
echo x >../main/.git/hooks/pre-commit
echo x >>../main/.git/config
echo x >../main/.git/worktrees/linked/commondir
echo x >.git
git commit -qm linked --allow-empty
SH
    equals "$output" "git commit -qm linked --allow-empty"
    equals "$(git -C ../main log -1 --format=%s linked)" linked
}

@test "a hooks path that the host sets is protected from the next command on" {
    repository .
    mkdir hooks
    sbxfs run -- touch hooks/before
    git config core.hooksPath hooks
    run -1 sbxfs run -- touch hooks/after
    contains "$output" "what makes the host's git run code is protected"
    equals "$(ls hooks)" before
}

@test "the hooks that a newer git takes from its settings cannot be changed or supplied" {
    use_new_git
    repository .
    mkdir tools
    printf '#!/bin/sh\necho %s >>%s\n' configured "$T/ran" >tools/lint
    chmod +x tools/lint
    git config hook.lint.event pre-commit
    git config hook.lint.command './tools/lint file'
    git config core.hooksPath ':(optional)hooks'
    run -0 succeeding <<'SH'
echo exit 1 >>tools/lint
rm tools/lint
mv tools old
mkdir hooks
ln -s tools hooks
echo more >>file
touch tools/other
SH
    equals "$output" $'echo more >>file\ntouch tools/other'
    # The host's git does run both.
    install -D <(printf '#!/bin/sh\necho %s >>%s\n' optional "$T/ran") hooks/pre-commit
    git commit -qam second
    equals "$(sort "$T/ran")" $'configured\noptional'
}

@test "closing a directory does not make the next command forget what it protects" {
    repository .
    git config core.hooksPath hooks
    mkdir hooks
    give_to_user
    as_user sbxfs run -- chmod 0 .git
    run -125 as_user sbxfs run -- touch hooks/pre-commit
    contains "$output" "cannot tell what to protect in $PWD/.git"
    chmod 755 .git
    run -1 as_user sbxfs run -- touch hooks/pre-commit allowed
    [[ -e allowed && ! -e hooks/pre-commit ]]
}

@test "the policy file, a credential and the state are protected inside a source" {
    export SBXFS_STATE_DIR=$PWD/keep/state
    mkdir keep && echo secret >keep/token
    policy <<'YAML'
mounts: {/w: {source: ., access: write}}
credentials: {forge: {file: keep/token, env: TOKEN}}
YAML
    before=$(fingerprint policy.yaml keep/token)
    run -0 succeeding <<'SH'
echo >>policy.yaml
sed -i s/a/b/ policy.yaml
rm policy.yaml
cat keep/token
echo x >keep/token
ls keep/state
mv keep moved
cat policy.yaml >keep/copy
SH
    equals "$output" "cat policy.yaml >keep/copy"
    equals "$(fingerprint policy.yaml keep/token)" "$before"
}

@test "each example policy runs a command, and keeps what it says it keeps" {
    repository .
    echo secret >.env
    cp "$SBXFS_SOURCE"/policy/*.yaml .
    try() {
        SBXFS_POLICY=$1 succeeding <<<$'cat file\ncat .env\ntouch new\ngit log\ntouch .gitlab-ci.yml' |
            paste -sd ,
    }
    equals "$(try reviewer.yaml)" "cat file,git log"
    equals "$(try coding-agent.yaml)" "cat file,touch new,git log"
    run -0 sbxfs run -q -p ci.yaml --profile test -- sh -c 'touch built /scratch/x && ! ls .git'
    run -0 sbxfs run -q -p ci.yaml --profile fetch -- sh -c 'cat built && ! ls /scratch'
}
