# The shape of the code.
load common

# Prints each include below $1 that points up or sideways.
wrong_includes() {
    grep -rE '^#include "[a-z]+/' "$1" | sed "s|^$1/||" | awk -F '[/:"]' '
        BEGIN {
            count = split("base git policy,store ipc http proxy sandbox,draft " \
                "daemon,keeper,sidecar,hub,runner,mcp,via cli", layers, " ")
            for (rank = 1; rank <= count; rank++)
                for (i = split(layers[rank], modules, ","); i > 0; i--)
                    ranks[modules[i]] = rank
        }
        {
            split($0, quoted, "\"")
            split(quoted[2], target, "/")
            known = ($1 in ranks) && (target[1] in ranks)
            if (!known || ($1 != target[1] && ranks[target[1]] >= ranks[$1]))
                print
        }'
}

@test "includes point one way" {
    equals "$(wrong_includes "$SBXFS_SOURCE/src")" ""
    equals "$(grep -rE '^#include ".*\.\./' "$SBXFS_SOURCE/src")" ""

    mkdir -p src/policy
    printf '#include "%s.h"\n' base/a policy/b store/c cli/d >src/policy/sample.c
    equals "$(wrong_includes src | grep -o '[a-z]*/.\.h' | xargs)" "store/c.h cli/d.h"
}

# Prints the files of the daemon, outside its gate, that see what is in a source: they include its
# definition, directly or through other headers.
past_the_gate() (
    cd "$1" || exit
    found=base/source.h
    until [[ $found == "${before-}" ]]; do
        before=$found
        found=$({
            echo "$before"
            grep -rlFf <(xargs printf '#include "%s"\n' <<<"$before") -- *
        } | sort -u)
    done
    grep '^daemon/' <<<"$found" | grep -v '^daemon/gate/' || true
)

@test "in the daemon, only the gate can reach a source" {
    equals "$(past_the_gate "$SBXFS_SOURCE/src")" ""
    # Nor does another file call the code of a source or a draft by a declaration of its own.
    cd /run/build/src/daemon
    contains "$(nm -u gate/*.o)" " source_"
    equals "$(nm -Au ./*.o {admin,cache,inode,kernel,ops}/*.o | grep -E ' (source|layer)_')" ""

    cp -r "$SBXFS_SOURCE/src" "$BATS_TEST_TMPDIR"
    echo '#include "daemon/gate/internal.h"' >>"$BATS_TEST_TMPDIR/src/daemon/ops/xattr.c"
    equals "$(past_the_gate "$BATS_TEST_TMPDIR/src")" daemon/ops/xattr.c
}

@test "no two files of the daemon call each other, however indirectly" {
    cd /run/build/src/daemon
    nm -Ag ./*.o ./*/*.o | awk '
        { sub(/:.*/, "", $1) }
        $2 == "U" { users[$3] = users[$3] " " $1 }
        $2 ~ /[TDBR]/ { home[$3] = $1 }
        END {
            for (symbol in users)
                if (symbol in home)
                    for (i = split(users[symbol], files); i > 0; i--)
                        print files[i], home[symbol]
        }' >"$BATS_TEST_TMPDIR/calls"
    grep -qx './ops/dirs.o ./gate/gate.o' "$BATS_TEST_TMPDIR/calls"
    tsort "$BATS_TEST_TMPDIR/calls" >/dev/null
}

# Prints the code that the steps of the reading order name: functions if it starts "In", else files.
enforcement_path() {
    local step files name
    sed -n '/^1\. `policy/,/^$/p' | tr -d '\n' | sed -E 's/[0-9]+\. /\n/g' | grep . |
        while read -r step; do
            mapfile -t files < <(grep -oE '[a-z]+/[a-z_/]+\.[ch]' <<<"$step")
            [[ $step == In\ * ]] || { cat "${files[@]}" && continue; }
            for name in $(grep -oE '\w+\(\)' <<<"$step" | tr -d '()'); do
                sed -n "/^[a-z].*[ *]$name(/,/^}/p" "${files[0]}" | grep '' || return
            done
        done
}

@test "the architecture names only files that exist, and its enforcement path is short" {
    cd "$SBXFS_SOURCE/src"
    grep -oE '`[a-z]+/[a-z_/]+\.[ch]`' ../docs/architecture.md | tr -d '`' | sed 's|^src/||' |
        xargs ls >/dev/null
    enforcement_path <../docs/architecture.md >"$BATS_TEST_TMPDIR/path"
    length=$(wc -l <"$BATS_TEST_TMPDIR/path")
    echo "$length lines"
    ((length > 1000 && length <= 2000))
}

@test "each folder's build file lists all of its own files, and no others" {
    cd "$SBXFS_SOURCE"
    for folder in src/*; do
        equals "$(grep -o 'src/[a-z0-9_/]*\.[ch]' "$folder/Makemodule.am" | sort -u)" \
            "$(find "$folder" -name '*.[ch]' | sort)"
    done
}

# Prints "FILE CALL" for each use, in the named folders, of a call that a helper in src/base wraps.
# A name with its manual section, such as readdir(3), is no use.
wrapped_calls() {
    local calls='exec[lv]p?e?|execveat|fexecve|posix_spawnp?|popen|system|vfork'
    calls+='|getdents(64)?|(fd)?opendir|readdir(64)?|scandir(at)?|fts_open|n?ftw|glob'
    calls+='|copy_file_range|sendfile|renameat2|strto[a-z]+|ato[ifl]+|v?[sf]?scanf'
    grep -roP --include='*.[ch]' "\\b($calls)(?=\\((?![23]\\)))|\\bFICLONE(?=,)|\\bSYS_\\K($calls)\\b" "$@" |
        tr : ' ' | LC_ALL=C sort -u
}

@test "there is one way each to spawn, list, copy, rename without replacing and parse a number" {
    listed=$(awk '/^[a-z]/ { print $1, $2 }' "$BATS_TEST_DIRNAME/layers/wrapped-calls" | LC_ALL=C sort)
    diff <(echo "$listed") <(cd "$SBXFS_SOURCE" && wrapped_calls src mount-helpers)

    mkdir sample
    echo 'popen(a); opendir(b); ioctl(c, FICLONE, d); syscall(SYS_renameat2); strtoul(e);' >sample/a.c
    echo '/* Not readdir(3). */ op_opendir(a); dir_open(b);' >sample/b.c
    equals "$(wrapped_calls sample | sed 's|sample/a.c ||' | xargs)" "FICLONE opendir popen renameat2 strtoul"
}

@test "the command starts without the heavy libraries" {
    run -0 ldd /run/build/sbxfs
    contains "$output" libc.so
    for library in libcurl libgit2 libcrypto libfuse libncurses libtinfo; do
        lacks "$output" "$library"
    done
}

@test "libcrypto is linked by the programs that hash, and by no other that a run starts" {
    for program in sidecar checksum; do
        contains "$(ldd "/run/build/sbxfs-$program")" libcrypto
    done
    for program in keeper daemon sandbox init; do
        run -0 readelf --dynamic "/run/build/sbxfs-$program"
        lacks "$output" libcrypto
    done
}

@test "the daemon links nothing that speaks HTTP, JSON or SQL" {
    run -0 ldd /run/build/sbxfs-daemon
    contains "$output" libc.so
    for library in libcurl libevent libjansson libsqlite libssl; do
        lacks "$output" "$library"
    done
}
