# Everyday work that other sandboxes and FUSE filesystems have broken.
# shellcheck disable=SC2016 # the scripts are for the shell in the sandbox
load common
load sandbox/common

setup() { sandbox_setup; }
teardown() { sandbox_teardown; }

@test "a rule for a name that does not exist leaves no placeholder, and git stages only real files" {
    policy_with_profile ''
    echo 'rules: {hide: [/a/.env], deny: [/a/secrets/], read-only: [/a/.bashrc]}' >>policy.yaml
    (cd a && make_repository)
    start_inside 'ls -A >/tmp/list; mv /tmp/list list; git add .; sleep 9040'
    wait_for is_running 'sleep 9040'
    equals "$(xargs <a/list)" ".git file"
    equals "$(find a -mindepth 1 -maxdepth 1 -printf '%f\n' | sort | xargs)" ".git file list"
    equals "$(git -C a status --porcelain)" "A  list"
}

# As just after a clone, git cannot tell from the secret's times that it is unchanged.
make_fresh_clone() {
    echo secret >.env.test
    make_repository
    touch -r .env.test .git/index
}

@test "with a tracked .env.test, git diff, stash and commit -a see only the real edits" {
    make_fresh_clone
    printf '#!/bin/sh\ntouch %s/ran; cat\n' "$T" >"$T/filter"
    chmod +x "$T/filter"
    git config filter.own.clean "$T/filter"
    echo '.env.test filter=own' >.git/info/attributes
    run -0 --separate-stderr inside 'echo two >file; git diff --name-only
        git stash -q; cat file; git stash pop -q; git commit -qam second; ! cat .env.test'
    equals "$output" $'file\none'
    [[ ! -e $T/ran ]]
    equals "$(git show --format= --name-only)" file
    equals "$(git status --porcelain; cat .env.test)" secret
}

@test "with a tracked secret, a draft can commit -a and the source's index stays as it is" {
    make_fresh_clone
    before=$(stat -c '%i %y %z' .git .git/index)
    run -0 --separate-stderr inside --draft 'echo two >file; git stash -q; git stash pop -q
        git commit -qam second; git show --format= --name-only'
    equals "$output" file
    equals "$(stat -c '%i %y %z' .git .git/index)" "$before"
}

@test "with a tracked secret, an ordinary user can commit -a in a fresh linked worktree" {
    make_fresh_clone
    git worktree add -q ../linked
    cd ../linked
    give_to_user
    touch -r .env.test ../work/.git/worktrees/linked/index
    as_user sbxfs run -q -- sh -ec 'echo two >file; git commit -qam second'
    equals "$(as_user git show --format= --name-only)" file
}

@test "a session that may only read has no index refreshed for it" {
    make_fresh_clone
    before=$(stat -c '%i %y' .git/index)
    run -0 inside --allow "$PWD=read" true
    equals "$output" ""
    equals "$(stat -c '%i %y' .git/index)" "$before"
    inside true
    [[ $(stat -c '%i %y' .git/index) != "$before" && ! -e .git/index.lock ]]
}

@test "the index is not refreshed past another git's lock, nor through a link in its place" {
    make_fresh_clone
    before=$(stat -c '%i %y' .git/index)
    ln -s "$T/elsewhere" .git/index.lock
    inside true
    equals "$(stat -c '%i %y' .git/index)" "$before"
    [[ -L .git/index.lock && ! -e $T/elsewhere ]]
}

@test "a link in place of the index leads no write out of the repository" {
    make_fresh_clone
    sbxfs run -q --draft -s job -- sh -c 'rm .git/index; ln -s "$0" .git/index' "$T/elsewhere"
    cp -p .git/index "$T/elsewhere"
    before=$(stat -c '%i %y %z' "$T/elsewhere")
    sbxfs run -q -s job true
    ln -sf "$T/elsewhere" .git/index
    sbxfs run true
    equals "$(stat -c '%i %y %z' "$T/elsewhere")" "$before"
    [[ -L .git/index ]]
}

@test "a FIFO where git reads does not keep a run from starting" {
    make_fresh_clone
    mkfifo .gitattributes
    sbxfs run -- test -p .gitattributes
}

@test "a commit from a linked worktree works" {
    make_repository
    git worktree add -q ../linked
    (cd ../linked && inside 'echo two >file; git commit -qam linked')
    equals "$(git log -1 --format=%s linked)" linked
    git fsck
}

@test "protected paths that are symlinks, and a home full of symlinks, do not stop a sandbox" {
    mkdir "$T/dotfiles" "$T/dotfiles/agent" ~/project
    mv ~/.gitconfig "$T/dotfiles"
    echo login >"$T/dotfiles/agent/login"
    for name in .gitconfig .bashrc .cache .config .ssh agent; do ln -s "$T/dotfiles/$name" ~/$name; done
    mv "$HOME" "$T/real-home"
    ln -s real-home "$HOME"
    cd ~/project
    make_repository
    echo secret >"$T/dotfiles/env"
    ln -s "$T/dotfiles/env" .env
    mv .git/hooks hooks
    ln -s ../hooks .git/hooks
    run -0 --separate-stderr inside --read ~/agent 'cat ~/agent/login; touch ~/.cache/x
        git commit -q --allow-empty -m second; ! cat .env && ! touch hooks/pre-commit'
    equals "$output" login
    equals "$(git log -1 --format=%an)" Test
}

@test "a package that ships dotfiles, .env included, installs" {
    mkdir -p "$T/package/.ssh"
    echo '{"name": "dotty", "version": "1.0.0"}' >"$T/package/package.json"
    echo A=1 | tee "$T/package/"{.env,.env.local,.netrc} >"$T/package/.ssh/config"
    tar czf dotty.tgz -C "$T" package
    equals "$(inside 'npm install --silent --offline --no-audit --no-update-notifier ./dotty.tgz
        cd node_modules/dotty; cat .env .env.local .netrc .ssh/config' | xargs)" "A=1 A=1 A=1 A=1"
}

@test "sed -i on the only writable file of a directory is refused with an explanation, and loses nothing" {
    policy_with_profile 'allow: {/a: read, /a/notes: write}'
    echo old >a/notes
    run -4 sbxfs run sed -i s/old/new/ notes
    contains "$output" "sbxfs: create /a/sed"
    equals "$(ls -A a; cat a/notes)" $'notes\nold'
    inside 'echo new >notes'
    equals "$(cat a/notes)" new
}

@test "a tool's cache under the home directory is there on the next run" {
    echo 'pass' >module.py
    script='PYTHONPYCACHEPREFIX=$XDG_CACHE_HOME/python python3 -S -v -c "import module" 2>&1'
    equals "$(inside "$script" | grep -c '/module\..*pyc matches')" 0
    equals "$(inside "$script" | grep -c '/module\..*pyc matches')" 1
    equals "$(ls -A ~)" .gitconfig
}

@test "SQLite in WAL mode works with two connections" {
    equals "$(sbxfs run sqlite3 db 'PRAGMA journal_mode = WAL' 'CREATE TABLE t (x)' 'BEGIN' \
        'SELECT count(*) FROM t' '.system sqlite3 db "INSERT INTO t VALUES (1)"' \
        'SELECT count(*) FROM t' 'COMMIT' 'SELECT count(*) FROM t' | xargs)" "wal 0 0 1"
    equals "$(sqlite3 db 'PRAGMA integrity_check')" ok
}

@test "an unlinked open file can be written, truncated and stat-ed, and leaves no name behind" {
    equals "$(sbxfs run perl -e 'open F, "+>", "file" or die; unlink "file" or die;
        syswrite F, "0123456789" or die; truncate F, 4 or die; sysseek F, 0, 0; sysread F, $text, 99;
        print join " ", $text, (stat F)[3, 7], `ls -A`')" "0123 0 4"
    equals "$(ls -A)" ""
}

@test "a shorter overwrite leaves no old tail, and a file that the host lengthened is read whole" {
    seq 5000 >file
    equals "$(inside 'wc -l <file; echo short >file; cat file' | xargs)" "5000 short"
    equals "$(cat file)" short
    seq 9000 >>file
    equals "$(inside 'sha256sum <file')" "$(sha256sum <file)"
}

@test "a file watcher sees its session's changes, from another run too" {
    start_inside 'inotifywait -m -e close_write --format %f .' >"$T/events" 2>&1
    wait_for grep -q established "$T/events"
    inside 'echo text >changed'
    wait_for grep -qx changed "$T/events"
}
