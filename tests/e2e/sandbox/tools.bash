# Jobs for real tools. Each starts in an empty directory, and prints what it found.
# usage: bash tools.bash JOB
set -euo pipefail
export GIT_AUTHOR_DATE='2020-01-01 00:00 +0000' GIT_COMMITTER_DATE='2020-01-01 00:00 +0000'

commit() {
    echo "$2" >>"$1"
    git add -A
    git commit -qm "$2"
}

job_git() {
    git init -q -b main origin
    (cd origin && for i in 1 2 3; do commit "file$i" "origin $i"; done)
    git clone -q origin clone
    cd clone
    git worktree add -q -b topic ../linked
    (cd ../linked && commit topic one && git mv file1 moved && commit topic two)
    commit file2 main
    git -C ../linked rebase -q main
    git merge -q topic
    git gc -q --prune=now
    git fsck --strict
    git log --all --format='%H %s'
    git count-objects -v | grep -v size
    git status --porcelain
    rm -rf .git ../origin/.git ../linked/.git
}

job_make() {
    for i in 1 2 3 4 5 6; do echo "int f$i(void) { return $i; }" >"f$i.c"; done
    echo 'int f2(void), f6(void); int main(void) { return f2() * f6(); }' >main.c
    # shellcheck disable=SC2016
    printf 'main: main.o lib.a\nlib.a: f1.o f2.o f3.o f4.o f5.o f6.o\n\tar rcsD $@ $^\n' >Makefile
    make -s -j 4
    ./main || echo "exit $?"
    make -q
    echo 'int f2(void) { return 3; }' >f2.c
    touch -d '1 minute ago' f2.o
    make -j 4
    ./main || echo "exit $?"
}

job_venv() {
    python3 -m venv venv
    venv/bin/pip --version
    venv/bin/python -c 'import sys; print(sys.prefix)'
    # These hold the times of their sources.
    find venv -name '*.pyc' -print -delete | sort
}

job_npm() {
    mkdir package
    echo '{"name": "tiny", "version": "1.0.0", "bin": {"tiny": "cli.js"}}' >package/package.json
    printf '#!/usr/bin/env node\nconsole.log("tiny works")\n' >package/cli.js
    tar -c --mtime=@0 --sort=name package | gzip -n >tiny.tgz
    echo '{"name": "app"}' >package.json
    npm install --silent --offline --no-audit --no-update-notifier ./tiny.tgz
    node_modules/.bin/tiny
}

job_sqlite() {
    sqlite3 db 'PRAGMA journal_mode = WAL' 'CREATE TABLE t (writer, x)'
    for writer in 1 2 3; do
        seq -f "INSERT INTO t VALUES ($writer, %g);" 100 |
            sqlite3 -cmd '.timeout 60000' -cmd 'PRAGMA synchronous = OFF' db &
    done
    wait
    sqlite3 db 'SELECT writer, sum(x) FROM t GROUP BY writer' 'PRAGMA integrity_check'
    sqlite3 db "SELECT * FROM t ORDER BY writer, x" >rows
    rm db
}

make_tree() {
    mkdir -p tree/{empty,deep/er,'with space'}
    seq 30000 >tree/deep/er/numbers
    ln tree/deep/er/numbers tree/hard
    ln -s deep/er tree/link
    ln -s nowhere tree/dangling
    truncate -s 3M tree/sparse
    mkfifo tree/fifo
    install -m 750 /dev/null 'tree/with space/tool'
    chmod 555 tree/deep
    find tree -exec touch -hd '2020-02-02 02:02:02.123456789' {} +
}

job_tar() {
    make_tree
    mkdir copy
    tar -cS --format=pax tree | tar -xp -C copy
    tar -c --format=pax tree | tar -d -C copy
    find copy/tree -printf '%p %T@\n' | sort
}

job_rsync() {
    make_tree
    rsync -aH tree/ copy
    echo more >>tree/hard
    rm tree/sparse
    touch -d 2021-01-01 tree tree/hard
    rsync -aHi --delete tree/ copy
    rsync -aHic --delete tree/ copy
    find copy -printf '%p %T@\n' | sort
}

# As editors do: a new file over the old, or the old one aside first. A reader keeps what it opened.
job_save() {
    echo first >file
    chmod 640 file
    exec 5<file
    sed -i s/first/second/ file
    cat - file <&5
    mv file file~
    echo third >file
    sync file .
    cat file~ file
}

("job_$1")
find . -mindepth 1 -printf '%y %m %p %l\n' | sort
find . -type f -printf '%n %s %p\n' | sort
find . -type f -exec sha256sum {} + | sort
