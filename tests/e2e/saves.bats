# Saving a --write file by renaming a new one over it.
# shellcheck disable=SC2016 # the scripts are for the shell in the sandbox
load common
load sandbox/common

setup() {
    sandbox_setup
    mkdir -p ~/.config/tool "$T/srv"
    file=$T/srv/state
    echo old | tee ~/.state ~/.config/tool/state >"$file"
    echo private >"$T/srv/other"
}
teardown() { sandbox_teardown; }

# Runs a script with the file as $f. usage: saving [RUN-OPTION]... SCRIPT
saving() { inside --write "$file" --env "f=$file" "$@"; }
start_saving() { start_inside --write "$file" --env "f=$file" "$@"; }
names_beside() { find "${file%/*}" -mindepth 1 -maxdepth 1 -printf '%f\n' | sort | xargs; }

@test "a rename replaces the host's file in one step, and no other name reaches the host" {
    mkdir -p /tmp/saves.$$
    echo old >/tmp/saves.$$/state
    for caller in env as_user; do
        for file in ~/.state ~/.config/tool/state "$T/srv/state" /tmp/saves.$$/state; do
            echo old >"$file"
            chmod 640 "$file"
            local before names
            before=$(stat -c '%a %U %G' "$file") names=$(names_beside)
            exec 7<"$file"
            run -0 $caller sbxfs run --draft --write "$file" --env "f=$file" sh -ec '
                mkdir "$f.lock"; echo new >"$f.tmp"; mv "$f.tmp" "$f"; rmdir "$f.lock"
                echo more >>"$f"; echo mine >"$f.kept"; cat "$f"; stat -c %a "$f"
                test ! -e "$f.tmp"; test ! -e "${f%/*}/other"'
            equals "$(xargs <<<"$output")" "new more 640"
            equals "$(cat - "$file" <&7 | xargs)" "old new more"
            equals "$(stat -c '%a %U %G' "$file")" "$before"
            equals "$(names_beside)" "$names"
        done
        $caller sbxfs stop
        export SBXFS_STATE_DIR=$T/state-of-nobody
        give_to_user
        chown -R nobody:nogroup /tmp/saves.$$
    done
    rm -r /tmp/saves.$$
}

@test "the ways in which programs save all work, and keep owner and attributes" {
    python3 -c 'import os, sys; os.setxattr(sys.argv[1], "user.note", b"kept")' "$file"
    run -0 saving '
        sed -i s/old/one/ "$f"; cat "$f"
        sed -i.bak s/one/two/ "$f"; cat "$f.bak" "$f"
        mv "$f" "$f~"; test ! -e "$f"; (set -C; echo three >"$f"); cat "$f~" "$f"
        echo "[a]" >/tmp/new; mv /tmp/new "$f"
        git config -f "$f" a.b four; git config -f "$f" a.b'
    equals "$(xargs <<<"$output")" "one one two two three four"
    equals "$(git config -f "$file" a.b)" four
    chown daemon:daemon "$file"
    saving 'echo five >"$f.tmp"; mv "$f.tmp" "$f"'
    equals "$(cat "$file") $(stat -c '%U %G %a' "$file")" "five daemon daemon 644"
    python3 -c 'import os, sys; assert os.getxattr(sys.argv[1], "user.note") == b"kept"' "$file"
    equals "$(names_beside)" "other state"
}

@test "what is written after the rename reaches the host, and a second link does not" {
    saving 'exec 3>"$f.tmp"; echo one >&3; mv "$f.tmp" "$f"; echo two >&3'
    equals "$(xargs <"$file")" "one two"
    saving 'echo three >"$f.tmp"; ln "$f.tmp" "$f.link"; mv "$f.tmp" "$f"; echo four >"$f.link"'
    equals "$(cat "$file")" three
}

@test "descriptors that are open during the rename all follow the file" {
    run -0 saving 'echo one >"$f.tmp"; exec 3<"$f.tmp" 4>>"$f.tmp"; mv "$f.tmp" "$f"
        echo two >&4; python3 -c "import os; os.fchmod(4, 0o640)"; cat <&3'
    equals "$(xargs <<<"$output") $(stat -c %a "$file")" "one two 640"
}

@test "what a program saves for its owner alone is not left readable by others" {
    save='umask 077; echo token >$f.tmp; mv $f.tmp $f'
    saving "$save"
    equals "$(stat -c %a "$file") $(cat "$file")" "600 token"
    sbxfs stop
    give_to_user
    chmod 755 "$file"
    chmod 555 "$T/srv"
    SBXFS_STATE_DIR=$T/state-of-nobody as_user sbxfs run --write "$file" --env "f=$file" sh -ec "$save"
    equals "$(stat -c %a "$file")" 700
}

@test "only the content of a regular file replaces the host's" {
    for make in 'ln -s other' mkfifo mkdir; do
        run -1 saving "$make \$f.tmp; mv -T \$f.tmp \$f"
        run -1 saving "rm \$f; $make \$f"
        equals "$(stat -c %F "$file") $(cat "$file")" "regular file old"
    done
    saving 'echo new >$f.tmp; chmod 777 $f.tmp; mv $f.tmp $f'
    equals "$(stat -c %a "$file") $(cat "$file")" "644 new"
}

@test "a file that a run removes stays on the host, and the run says so" {
    run -0 saving 'rm "$f"; ls -A "${f%/*}" | wc -l'
    equals "${lines[0]}" 0
    contains "$output" "the host still has it"
    equals "$(saving 'cat "$f"')" old
}

@test "a file that cannot be replaced on the host is overwritten, if its mode allows that" {
    give_to_user
    chown root "$file"
    save=(as_user sbxfs run --write "$file" sh -ec "echo \$0 >$file.tmp; mv -f $file.tmp $file")
    run -1 "${save[@]}" refused
    equals "$(cat "$file")" old
    chmod 666 "$file"
    "${save[@]}" a-longer-text
    equals "$(stat -c %U "$file") $(cat "$file")" "root a-longer-text"
    chown nobody "$file"
    chmod 555 "$T/srv"
    "${save[@]}" short
    equals "$(cat "$file") $(names_beside)" "short other state"
}

@test "a save works on a file system without unnamed files, and a full one keeps the old content" {
    mkdir "$T/small" "$T/bound"
    mount -t tmpfs -o size=64k tmpfs "$T/small"
    echo old >"$T/small/state"
    bindfs "$T/small" "$T/bound"
    for file in "$T/small/state" "$T/bound/state"; do
        saving 'echo "$f" >$f.tmp; mv $f.tmp $f'
        run -1 saving 'yes | head -c 100000 >$f.tmp; mv $f.tmp $f'
        contains "$output" "No space left"
        equals "$(cat "$file") $(names_beside)" "$file state"
    done
}

@test "two runs of a session and the host see each other's saves, which outlast a kill" {
    file=~/.state
    start_saving -s work 'mkdir $f.lock; echo one >$f.tmp; mv $f.tmp $f
        for word in two three; do until grep -qs $word $f; do sleep 0.02; done; : >$word; done
        echo four >$f.tmp; mv $f.tmp $f; exec sleep 9301'
    wait_for grep -q one "$file"
    inside -s work 'test ! -e ~/.state; echo own >~/.state'
    saving -s work 'test -d $f.lock; grep -q one $f; echo two >$f.tmp; mv $f.tmp $f'
    wait_for test -e two
    echo three >"$T/home/new"
    mv "$T/home/new" "$file"
    wait_for is_running 'sleep 9301'
    kill -KILL "$(pgrep -P "$job" -x sbxfs-sandbox)"
    ends_with 137 "$job"
    equals "$(cat "$file") $(inside -s work 'cat ~/.state')" "four own"
}

@test "a save is audited, and neither a --read file nor a protected one can be saved" {
    saving -s work 'echo new >$f.tmp; mv $f.tmp $f'
    run -0 sbxfs log -s work
    contains "$(grep write <<<"$output")" "$file"
    run -1 saving --read "$T/srv/other" 'echo new >$f.tmp; mv $f.tmp "${f%/*}/other"'
    equals "$(cat "$T/srv/other")" private
    file=$T/srv/.env
    echo secret >"$file"
    run ! saving 'echo new >$f.tmp; mv $f.tmp $f'
    equals "$(cat "$file")" secret
}
