# What `make install` leaves works by itself, under any prefix.
load common

# Installs into a staging directory, which is then a moved prefix.
setup() {
    common_setup
    make -s -C "$SBXFS_BUILD" install DESTDIR="$T/staged" >/dev/null
    prefix=$T/a\ prefix
    mv "$(dirname "$(dirname "$(find "$T/staged" -path '*/bin/sbxfs')")")" "$prefix"
    PATH=$prefix/bin:/usr/sbin:/usr/bin:/sbin:/bin
}

main_job() {
    run -1 "$@" sbxfs run -- sh -c 'make -s && ./hello && git commit -q --allow-empty -m x; cat .env'
    equals "$output" $'hello\ncat: .env: No such file or directory'
    equals "$("$@" git log -1 --format=%s)" x
    run -0 "$@" sbxfs run --draft -s trial -- sh -c 'date >notes && sbxfs put notes'
    equals "$("$@" sbxfs diff --name-status trial)" $'A\tnotes'
    equals "$(pgrep -af 'sbxfs-(keeper|sidecar|daemon)' | while read -r pid _; do
        dirname "$(readlink "/proc/$pid/exe")"
    done | sort -u)" "$prefix/libexec/sbxfs"
}

@test "installed programs find each other and run a job" {
    "$SBXFS_SOURCE/scripts/example-repo" hello
    cd hello
    main_job env
}

@test "they do so for an ordinary user" {
    "$SBXFS_SOURCE/scripts/example-repo" hello
    cd hello
    give_to_user
    main_job as_user
}

@test "the manual, units, policies and completions are installed" {
    cd "$prefix"
    for page in "$SBXFS_SOURCE"/man/*.scd; do
        page=$(basename "$page" .scd)
        man -M share/man -w "${page##*.}" "${page%.*}"
    done
    ls sbin/mount.fuse.sbxfs lib/systemd/system/sbxfs{@,-hub,-runner@}.service \
        share/sbxfs/policy/{coding-agent.yaml,policy.schema.json} share/doc/sbxfs/SECURITY.md \
        share/{bash-completion/completions/sbxfs,zsh/*/_sbxfs,fish/vendor_completions.d/sbxfs.fish}
}

@test "the installed programs find the presets under their own prefix" {
    install -D /bin/true ~/.cargo/bin/cargo
    equals "$("$prefix/bin/sbxfs" presets rust --json | jq -r .file)" \
        "$prefix/share/sbxfs/policy/presets/rust.yaml"
    "$prefix/bin/sbxfs" run --with rust ~/.cargo/bin/cargo
}

@test "each program is position-independent with read-only relocations, and none is set-id" {
    for program in "$prefix"/{bin,libexec/sbxfs}/*; do
        equals "$(stat -c %a "$program")" 755
        run -0 readelf -Wld "$program"
        contains "$output" GNU_RELRO
        contains "$output" "NOW PIE"
    done
}
