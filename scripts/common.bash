# What the scripts in this directory share: Debian's packages, and building. It changes to the top
# of the source tree.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# shellcheck disable=SC2034 # each script uses some of the lists
{
    build_packages=(
        autoconf automake gcc libc6-dev make pkg-config scdoc libcurl4-openssl-dev libevent-dev
        libfuse3-dev libgit2-dev libjansson-dev libncurses-dev libseccomp-dev libsqlite3-dev
        libssl-dev libutf8proc-dev libxxhash-dev libyaml-dev uthash-dev bubblewrap fuse3 git
    )
    test_packages=(
        acl attr bash-completion bats bindfs ca-certificates check curl dropbear-bin e2fsprogs fish
        git-lfs inotify-tools iproute2 jq libcap2-bin man-db openssh-client openssl procps python3
        python3-build python3-jsonschema python3-pip python3-setuptools python3-venv python3-wheel
        python3-yaml rclone rsync sqlite3 strace tmux util-linux zsh
    )
    clang_packages=(clang libclang-rt-dev llvm)
    lint_packages=(clang-format clang-tidy liburing-dev mypy shellcheck)
}

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Installs those of the named packages that are missing. Elsewhere than on Debian and its
# relatives that is left to the reader, and configure names what it cannot find.
install_packages() {
    command -v apt-get >/dev/null || return 0
    local package missing=()
    for package; do
        [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    echo "Installing ${missing[*]}"
    # One unreachable third-party source fails the update; the install tells whether it mattered.
    as_root apt-get update -qq || true
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# Not by package name: Node.js from its makers has npm in it, and conflicts with Debian's npm.
install_npm() {
    [[ -x /usr/bin/npm ]] || install_packages npm
}

# usage: install_from_conda PREFIX PACKAGE   Without micromamba, it installs nothing.
install_from_conda() {
    local micromamba
    micromamba=$(command -v micromamba) || return 0
    as_root "$micromamba" create -q -y -p "$1" -c conda-forge "$2" >/dev/null
}

# What the TypeScript client is built, linted and tested with. Tests have no network, and find it here.
client_tools=/opt/sbxfs-test/clients
install_client_tools() {
    local wanted=clients/typescript/package.json
    ! cmp -s "$wanted" "$client_tools/installed" || return 0
    install_npm
    # Debian 12's Node.js is too old for LangChain.
    if (($(node -p 'parseInt(process.versions.node)') < 20)); then
        install_from_conda "$client_tools/node" nodejs=20
    fi
    as_root install -D -m 644 "$wanted" "$client_tools/package.json"
    as_root npm install --loglevel=error --no-audit --no-fund --ignore-scripts --legacy-peer-deps \
        --no-package-lock --include=dev --prefix "$client_tools" >/dev/null
    as_root install -m 644 "$wanted" "$client_tools/installed"
}

# usage: configure_in DIR [CONFIGURE-OPTION]...   A DIR that is configured keeps its options.
configure_in() {
    [[ -x configure ]] || ./autogen.sh
    mkdir -p "$1"
    [[ -f $1/Makefile ]] || (cd "$1" && ../configure --quiet "${@:2}")
}

# usage: make_in DIR [TARGET]...
make_in() {
    make --no-print-directory -s -j "$(nproc)" -C "$@"
}

# One clang build serves the sanitized tests and the fuzzers.
configure_sanitized() {
    configure_in build-sanitized CC=clang CFLAGS='-O1 -gline-tables-only' --enable-werror \
        --enable-sanitizers=address,undefined,fuzzer-no-link
}
