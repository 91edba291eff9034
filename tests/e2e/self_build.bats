# sbxfs builds inside sbxfs.
load common
load sandbox/common

setup() { sandbox_setup; }

# usage: builds_itself TARGET [RUN-OPTION]...
builds_itself() {
    work_in_memory
    tar -c -C "$SBXFS_SOURCE" --exclude='./build' --exclude='./build-[!a]*' --exclude=.git . | tar -x
    inside "${@:2}" "./configure -q --disable-dependency-tracking CFLAGS='-O0 -w -pipe'
        make -s -j 2 HARDENING= $1 >/dev/null"
}

@test "sbxfs builds inside sbxfs" {
    builds_itself sbxfs
    equals "$(./sbxfs --version)" "$(sbxfs --version)"
}

@test "a part of sbxfs builds inside a draft" {
    builds_itself sbxfs-init -s drafted --draft
    [[ ! -e Makefile ]]
    run -125 sbxfs run -s drafted ./sbxfs-init
    contains "$output" "not by hand"
}
