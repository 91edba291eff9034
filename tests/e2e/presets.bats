# Presets, with small stand-ins for the tools. scripts/try-presets tries the real ones.
# shellcheck disable=SC2016,SC2088 # the scripts and presets expand ~ and $ themselves
load common
load sandbox/common

setup() { sandbox_setup; }
teardown() { sandbox_teardown; }

# usage: tool PATH [SCRIPT]   By default the program prints where it really is.
tool() {
    mkdir -p "${1%/*}"
    printf '#!/bin/sh\n%s\n' "${2:-realpath \"\$0\"}" >"$1"
    chmod +x "$1"
}

plant() {
    local file
    for file; do
        mkdir -p "${file%/*}"
        echo token >"$file"
    done
}

own_preset() { mkdir -p ~/.config/sbxfs/presets && cat >~/.config/sbxfs/presets/"$1".yaml; }

install_node() {
    tool "$1/bin/node"
    tool "$1/lib/node_modules/npm/bin/npm-cli.js"
    ln -s ../lib/node_modules/npm/bin/npm-cli.js "$1/bin/npm"
    plant "$1/etc/npmrc"
}

install_python() { tool "$1/bin/python3" && mkdir -p "$1/lib/python3.12"; }

# Prints the files of the sandbox's home that have a token in them.
FIND_TOKENS='grep -Rls token ~ || true'

@test "each shipped preset shows its tool to an ordinary user, read-only and without its tokens" {
    install_node ~/.nvm/versions/node/v1
    install_python ~/.pyenv/versions/3.12
    tool ~/.pyenv/shims/python3 'exec ~/.pyenv/versions/3.12/bin/python3'
    tool ~/.cargo/bin/cargo 'exec ~/.rustup/toolchains/stable/bin/cargo'
    tool ~/.rustup/toolchains/stable/bin/cargo
    tool ~/go1/bin/go && mkdir -p ~/go1/pkg/tool
    tool ~/.sdkman/candidates/maven/3/bin/mvn && touch ~/.sdkman/candidates/maven/3/bin/m2.conf
    ln -s 3 ~/.sdkman/candidates/maven/current
    tool ~/.cache/ms-playwright/chromium-1/chrome
    plant ~/.npmrc ~/.pypirc ~/.pyenv/versions/3.12/pip.conf ~/.cargo/{credentials,config}.toml \
        ~/.config/go/env ~/.m2/settings.xml ~/.sdkman/candidates/maven/3/conf/settings.xml \
        ~/.gradle/gradle.properties ~/.cache/ms-playwright/mcp-chrome/Cookies
    PATH=~/.nvm/versions/node/v1/bin:~/.pyenv/shims:~/.cargo/bin:~/go1/bin:$PATH
    PATH=~/.sdkman/candidates/maven/current/bin:$PATH
    give_to_user
    for draft in '' --draft; do
        run -0 as_user sbxfs run $draft --with={node,python,rust,go,java,browser} -- sh -ec "
            npm; python3; cargo; go; mvn; ~/.cache/ms-playwright/*/chrome; $FIND_TOKENS
            ! touch ~/.cargo/bin/new ~/go1/bin/go 2>/dev/null"
        equals "${output//$HOME\//}" ".nvm/versions/node/v1/lib/node_modules/npm/bin/npm-cli.js
.pyenv/versions/3.12/bin/python3
.rustup/toolchains/stable/bin/cargo
go1/bin/go
.sdkman/candidates/maven/current/bin/mvn
.cache/ms-playwright/chromium-1/chrome"
    done
    [[ ! -e ~/.cargo/bin/new ]]
    plant ~/.cargo/bin/note
    equals "$(as_user sbxfs run --with rust -- sh -c "$FIND_TOKENS")" ~/.cargo/bin/note
}

@test "a toolchain's cache is the session's own, and lasts" {
    tool ~/.cargo/bin/cargo
    plant ~/.cargo/registry/hosts
    inside -s job --with rust 'mkdir ~/.cargo/registry; echo kept >~/.cargo/registry/crate'
    equals "$(inside -s job --with rust 'cat ~/.cargo/registry/*')" kept
    equals "$(inside -s job 'ls ~/.cargo')" registry
    equals "$(inside -s other --with rust 'ls ~/.cargo')" bin
    equals "$(ls ~/.cargo/registry)" hosts
}

@test "a program in ~/bin or ~/.local/bin brings nothing beside it, and a symlink stays one" {
    install_node "$T/opt/node"
    tool ~/bin/bun
    plant ~/bin/deploy ~/lib/node_modules/note ~/.local/{bin,lib,include/node}/note
    ln -s "$T/opt/node/bin/node" ~/.local/bin/node
    PATH=~/bin:~/.local/bin:$PATH
    equals "$(inside -s job --with node "bun; node; $FIND_TOKENS")" "$HOME/bin/bun
$T/opt/node/bin/node"
    equals "$(inside -s job --with node "ls $T/opt/node | xargs")" "bin lib"

    install_node "$T/opt/newer"
    ln -sf "$T/opt/newer/bin/node" ~/.local/bin/node
    equals "$(inside -s job --with node node)" "$T/opt/newer/bin/node"
    inside -s job 'test ! -e ~/.local && test ! -e ~/bin'
}

@test "a tool is found through a variable, and through directories that are symlinks" {
    install_node "$T/fnm/node-versions/v1/installation"
    install_node "$T/fnm/node-versions/v2/installation"
    mkdir "$T/fnm/aliases" "$T/shells"
    ln -s "$T/fnm/node-versions/v1/installation" "$T/fnm/aliases/default"
    ln -s "$T/fnm/aliases/default" "$T/shells/1"
    tool "$T/disk/cargo/bin/cargo"
    ln -s "$T/disk/cargo" ~/.cargo
    export FNM_DIR=$T/fnm
    PATH=$T/shells/1/bin:~/.cargo/bin:$PATH
    inside --with node --with rust 'npm; cargo; mkdir ~/.cargo/registry
        $FNM_DIR/aliases/default/bin/npm; $FNM_DIR/node-versions/v2/installation/bin/node'
    run -1 inside --with node "cat $T/shells/1/etc/npmrc"
}

@test "an installation inside another leaves the outer one whole" {
    install_node ~/node
    mkdir ~/node/lib/{1..401}
    PATH=~/node/bin:$PATH
    equals "$(sbxfs presets node | grep -c '^#   show')" 2
}

@test "a project's virtual environment finds its interpreter" {
    install_python ~/.local/share/uv/python/cpython-3.12
    mkdir -p .venv/bin
    ln -s ~/.local/share/uv/python/cpython-3.12/bin/python3 .venv/bin/python3
    run -127 sbxfs run .venv/bin/python3
    contains "$output" "add --with python"
    PATH=$PWD/.venv/bin:$PATH
    run -0 sbxfs run python3 -c pass
    contains "$output" "python3 is /usr/bin/python3 in the sandbox, but $PWD/.venv/bin/python3"
    run -0 sbxfs run --with python python3
    equals "$output" ~/.local/share/uv/python/cpython-3.12/bin/python3
}

@test "a preset follows no link that a job could have made" {
    install_node "$T/private"
    mkdir -p node_modules/.bin "$T/shared/bin" ~/.nvm/versions/node
    sees_private() { inside --with node "$@" "test -e $T/private/bin/node"; }
    inside "ln -s $T/private/bin/node node_modules/.bin/node; ln -s $T/private version"
    ln -s "$PWD/version" ~/.nvm/versions/node/linked
    ln -s "$T/private/bin/node" "$T/shared/bin/node"
    PATH=$PWD/node_modules/.bin:node_modules/.bin:$PWD/version/bin:$PATH
    run -1 sees_private
    PATH=$T/shared/bin:$PATH
    run -1 sees_private --write "$T/shared"
    sees_private --read "$T/shared"
    sees_private
}

@test "a preset shows nothing too wide, and nothing outside an installation" {
    own_preset wide <<<'{programs: [kit], installation: {paths: [bin, lib]}, paths: [~/, ~/.local, $TOP]}'
    tool ~/kit/bin/kit
    plant ~/.ssh/key ~/.local/note
    ln -s ~/.ssh ~/kit/lib
    export TOP=$T
    PATH=~/kit/bin:$PATH
    equals "$(inside --with wide "kit; $FIND_TOKENS")" ~/kit/bin/kit
    run -0 sbxfs presets wide
    contains "$output" "skip $HOME/.local: it holds too much"
    contains "$output" "skip $HOME/kit/lib: it leads out of its installation"
}

@test "a preset covers no mount and no --write path" {
    tool ~/.cargo/bin/cargo
    inside --with rust --write ~/.cargo/bin 'echo one >~/.cargo/bin/new'
    equals "$(cat ~/.cargo/bin/new)" one

    own_preset kit <<<'paths: [~/kit]'
    plant ~/kit/{manual,project/.env}
    cd ~/kit/project
    equals "$(inside --with kit "touch made; $FIND_TOKENS")" ~/kit/manual
    [[ -e made ]]
}

@test "a hidden file stays absent when the host creates or replaces it during a run" {
    own_preset kit <<<'{paths: [~/kit], hide: [~/kit/etc/login, ~/kit/later, ~/kit/linked]}'
    tool ~/kit/bin/kit
    plant ~/kit/etc/login ~/kit/store/login
    echo plain >~/kit/etc/settings
    ln -s etc/login ~/kit/alias
    ln -s etc/settings ~/kit/settings
    ln -s store/login ~/kit/linked
    start_inside --with kit "touch ready; until test -e go; do sleep 0.02; done
        { cat ~/kit/settings; ~/kit/bin/kit; $FIND_TOKENS; } >seen"
    wait_for test -e ready
    plant ~/kit/later ~/kit/etc/new
    mv ~/kit/etc/new ~/kit/etc/login
    touch go
    ends_with 0 "$job"
    equals "$(cat seen)" "plain
$HOME/kit/bin/kit"
}

@test "a token file of an installation in a system directory is masked" {
    mount -t tmpfs -o mode=755 tmpfs /usr/local
    tool /usr/local/bin/node
    plant /usr/local/etc/npmrc
    PATH=/usr/local/bin:$PATH
    run inside 'cat /usr/local/etc/npmrc'
    local without=$output
    run inside --with node 'node; cat /usr/local/etc/npmrc'
    umount -l /usr/local
    equals "$without" token
    equals "${lines[0]}" /usr/local/bin/node
    contains "${lines[1]}" "Permission denied"
}

@test "a preset sets and passes variables, which --env overrides" {
    own_preset kit <<'END'
env:
  set: {A: one, B: ~/b, C: $UNSET/c, D: default, E: default}
  set-with-proxy: {F: proxied}
  pass: [D]
END
    show='echo "$A $B ${C-none} $D $E ${F-none} ${G-none}"'
    equals "$(D=mine G=mine inside --with kit --env E=given "$show")" \
        "one $HOME/b none mine given none none"
    equals "$(inside --with kit --net example.org 'echo $D $F')" "default proxied"
}

@test "a preset's hosts join a network list, and give no network without one" {
    own_preset kit <<<'hosts: ["127.0.0.1:8123"]'
    echo served >"$T/page"
    python3 -m http.server -b 127.0.0.1 -d "$T" 8123 >/dev/null 2>&1 3>&- &
    started+=($!)
    wait_for curl -s http://127.0.0.1:8123/page
    fetch='curl -fs --noproxy "" http://127.0.0.1:8123/page'
    equals "$(inside --with kit --net example.org "$fetch")" served
    run -22 inside --net example.org "$fetch"
    run -7 inside --with kit "$fetch"
}

@test "a policy's preset reaches an exec, and a profile's user" {
    install_node ~/.nvm/versions/node/v1
    for version in 2 3 4 5; do install_node ~/.nvm/versions/node/v$version; done
    chmod 700 ~
    PATH=~/.nvm/versions/node/v1/bin:$PATH
    policy_with_profile 'user: nobody, exec: true'
    run -127 sbxfs run ~/.nvm/versions/node/v1/bin/node
    contains "$output" 'add node to `extends` in the policy'
    echo 'extends: [node]' >>policy.yaml
    equals "$(sbxfs run node)" ~/.nvm/versions/node/v1/bin/node
    equals "$(sbxfs run sbxfs ctl '{"op":"exec","argv":["node"]}' | jq -r .result.stdout)" \
        ~/.nvm/versions/node/v1/bin/node
}

@test "the advice for a missing program works, and exposes no token" {
    tool ~/.cargo/bin/cargo-nextest
    tool ~/.cloud/bin/cloud
    tool ~/.solo/solo
    tool ~/loose
    plant ~/.cargo/credentials.toml ~/.cloud/credentials.json ~/.solo/login
    PATH=~/.cargo/bin:~/.cloud/bin:~/.solo:~:$PATH
    for pair in 'cargo-nextest --with rust' "cloud --read $HOME/.cloud/bin" \
        "solo --read $HOME/.solo/solo" "loose --read $HOME/loose"; do
        read -r name flag value <<<"$pair"
        run -127 sbxfs run -q "$name"
        equals "${output##*: add }" "$flag $value"
        equals "$(inside "$flag" "$value" "$name; $FIND_TOKENS")" "$(command -v "$name")"
    done
}

@test "the preset is named when a shell or a script's first line misses its program" {
    tool ~/.cargo/bin/cargo true
    PATH=~/.cargo/bin:$PATH
    printf '#!/usr/bin/env cargo\n' >script && chmod +x script
    advice="sbxfs: the sandbox has no cargo; the host has it at $HOME/.cargo/bin/cargo: add --with rust"
    run -127 inside 'cargo build'
    equals "${lines[-1]}" "$advice"
    run -127 sbxfs run ./script
    equals "${lines[-1]}" "$advice"
    sbxfs run --with rust ./script
    run -127 inside 'no-such-program'
    lacks "$output" sbxfs:
    run -127 inside -q 'cargo build'
    lacks "$output" sbxfs:
}

@test "run warns when the command may get another python than the caller's" {
    install_python ~/.pyenv/versions/3.12
    tool ./script true
    PATH=~/.pyenv/versions/3.12/bin:$PATH
    warning="sbxfs: python3 is /usr/bin/python3 in the sandbox, but"
    warning+=" $HOME/.pyenv/versions/3.12/bin/python3 on your PATH: add --with python"
    says() { sbxfs run "$@" 2>&1 >/dev/null </dev/null; }
    equals "$(says python3 -V)" "$warning"
    equals "$(says sh -c 'true;python3 -V')" "$warning"
    equals "$(says ./script)" "$warning"
    equals "$(says make -v)" "$warning"
    equals "$(says sh)" "$warning"

    equals "$(says true)" ""
    equals "$(says sh -ec 'ls')" ""
    equals "$(says /usr/bin/python3 -V)" ""
    equals "$(says -q python3 -V)" ""
    equals "$(says --with python python3)" ""
    equals "$(says --read ~/.pyenv python3)" ""
    equals "$(says --env PATH=/usr/bin python3 -V)" ""
    own_preset mine <<<'paths: [~/.pyenv]'
    equals "$(says --with mine python3)" ""
    ln -sf /usr/bin/python3 ~/.pyenv/versions/3.12/bin/python3
    equals "$(says python3 -V)" ""
}

@test "the warning finds programs anywhere in a preset, and passes over a broken one" {
    tool ~/bin/tac
    PATH=~/bin:$PATH
    says() { sbxfs run tac 2>&1 </dev/null; }
    own_preset mine <<<$'paths: [~/bin]\nsummary: programs\nprograms: ["ta[c]"]'
    contains "$(says)" "add --with mine"
    own_preset mine <<<$'programs: [tac]\nno-such-key: 1'
    equals "$(says)" ""
}

@test "a command starts only once the warning is written, and not at all if run ends before" {
    tool ~/.pyenv/shims/python3
    PATH=~/.pyenv/shims:$PATH
    mkfifo "$T/full"
    exec 5<>"$T/full"
    run ! dd if=/dev/zero of="$T/full" oflag=nonblock
    start_blocked() {
        sbxfs run --timeout 2s sh -c 'touch ran # python3' 2>"$T/full" 3>&- 5>&- &
        wait_for pgrep -x bwrap
    }
    is_gone() { ! pgrep -x sbxfs-sandbox; }
    start_blocked
    kill $!
    wait_for is_gone
    [[ ! -e ran ]]
    start_blocked
    sleep 2.1 # which does not count towards the timeout
    head -c 16384 <&5 >/dev/null
    wait $!
    [[ -e ran ]]
}

@test "secrets hides more names, but none in installed packages" {
    plant ./{.envrc,.npmrc,a/.pypirc,.kube/config,b/prod.tfstate,node_modules/x/.npmrc,notes}
    equals "$(inside --with secrets 'grep -rl token . | sort | xargs')" "./node_modules/x/.npmrc ./notes"
    equals "$(inside 'grep -rl token . | wc -l')" 7
}

@test "presets lists the shipped ones and the owner's, which come first" {
    equals "$(sbxfs presets | cut -d ' ' -f 1 | xargs)" \
        "agent-settings aider browser claude codex gemini go java node opencode python rust secrets"
    tool ~/.cargo/bin/cargo
    sbxfs presets rust >printed
    own_preset copy <printed
    equals "$(sbxfs presets copy --json | jq -c '[.shipped, (.items[] | select(.kind == "show") | .text)]')" \
        "[false,\"$HOME/.cargo/bin\"]"
    printf '\357\273\277Summary: "Mine \\e[2J"\r\n\r\npaths:\r\n  - ~/.cargo\r\n' | own_preset rust
    contains "$(sbxfs presets)" 'rust            Mine \x1b[2J (your own)'
    equals "$(sbxfs presets rust | tail -n 1)" "#   show $HOME/.cargo"
    equals "$(sbxfs presets --json | jq -r '.presets[] | select(.shipped | not) | .name' | xargs)" "copy rust"
    equals "$(sbxfs presets secrets --json | jq -r '.rules[0] | .kind + " " + .pattern')" "hide .envrc"
}

@test "check --effective lists what a preset gives, with its line" {
    own_preset kit <<<$'paths: [~/kit]\nhosts: [example.org]'
    mkdir ~/kit
    echo 'with: [kit]' >~/.config/sbxfs/config.yaml
    equals "$(sbxfs check --effective --json | jq -r '.effective[] | select(.key | startswith("preset."))
        | "\(.key) \(.value) \(.from | sub(".*/"; "")):\(.line)"')" "preset.show $HOME/kit kit.yaml:1
preset.host example.org kit.yaml:2"
}

@test "a bad preset is refused with its position, and nothing runs" {
    refuses() {
        own_preset bad <<<"$1"
        run -1 sbxfs presets bad
        contains "$output" "presets/bad.yaml:$2"
    }
    refuses 'version: 2' '1:10: version 2 needs a newer sbxfs'
    refuses 'path: [/opt/a]' '1:1: unknown key "path"; did you mean "paths"?'
    refuses 'paths: [opt]' '1:9: bad path "opt": start it with /'
    refuses 'paths: ["${A}/b"]' '1:9: bad path "${A}/b": start it with /'
    refuses 'paths: [~]' '1:9: a preset cannot name the whole home'
    refuses 'paths: [~/a/../.ssh]' '1:9: bad path "~/a/../.ssh": write it without ..'
    refuses 'hide: [~/*.pem]' '1:8: bad path "~/*.pem": hide takes no wildcards'
    refuses 'programs: [bin/a]' '1:12: bad program'
    refuses 'installation: {paths: [/lib]}' '1:24: bad path "/lib": here it is relative'
    refuses 'installation: {paths: [lib]}' '1:15: installation needs places'
    refuses 'hosts: ["https://a.org"]' '1:9: bad host'
    refuses "paths: [$(seq -s , -f /%g 257)]" '1:8: paths has more than 256 entries'
    refuses '' '1:1: the preset is empty'
    run ! sbxfs run --with bad touch ran
    run -1 sbxfs presets
    contains "$output" "secrets "
    run -1 sbxfs presets ../presets/rust
    contains "$output" "the presets are agent-settings, aider, bad, browser,"

    mkdir -p ~/many/{1..401}
    own_preset bad <<<'paths: [~/many/*]'
    run -125 sbxfs run --with bad touch ran
    contains "$output" "bad.yaml:1: the presets show more than 400 paths"
    [[ ! -e ran ]]
    rmdir ~/many/401
    equals "$(ulimit -n 1024 && inside --with bad 'ls ~/many | wc -l')" 400
}
