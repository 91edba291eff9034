# The owner's config, and what a policy file can take from the built-in policy.
load settings

@test "the config's rules hold in every project, from the next command on" {
    equals "$(inside 'cat key.pem')" key
    config <<<'rules: {hide: ["*.pem"], read-only: [notes.txt]}'
    run -1 inside 'cat key.pem'
    run ! inside 'echo more >>notes.txt'
    equals "$(cat notes.txt)" notes
    inside 'echo new >other.txt'
    run -1 sbxfs why key.pem
    contains "$output" "$CONFIG:1: rules:"
    rm "$CONFIG"
    equals "$(inside 'cat key.pem')" key
}

@test "an exception in the config lifts no rule of another list, and show only a built-in one" {
    config <<YAML
with: [secrets]
rules: {hide: ["*.pem", "!.env"]}
projects:
  $PWD: {rules: {hide: ["!key.pem"]}, show: [.envrc, key.pem]}
YAML
    equals "$(readable .env .envrc .npmrc key.pem notes.txt)" ".envrc notes.txt"
}

@test "a project's settings hold in and below its directory, and nowhere else" {
    mkdir "$T/other" "$T/data" "$T/out" && echo data >"$T/data/file" && echo other >"$T/other/.env"
    config <<YAML
env: {set: {WHERE: everywhere, KEPT: yes}, pass: [CI]}
projects:
  $PWD: {env: {set: {WHERE: inner}}, show: [.env], read: [../data], write: [$T/out]}
  $T: {env: {set: {WHERE: outer}}}
  /nowhere: {read: [/missing]}
YAML
    equals "$(CI=1 inside 'echo $WHERE $KEPT $CI; cat .env ../data/file')" $'inner yes 1\nenv\ndata'
    inside --draft "echo out >$T/out/file"
    equals "$(cat "$T/out/file")" out
    run ! inside "touch $T/data/new"
    [[ ! -e $T/data/new ]]
    run -0 sbxfs why ../data/file
    contains "$output" "$CONFIG:3:"
    run -1 sbxfs why --write ../data/file
    run -1 sbxfs why ../data/.ssh/
    run -0 sbxfs why --write ../out/file
    cd "$T/other"
    equals "$(inside 'echo $WHERE')" outer
    equals "$(readable .env "$T/data/file")" ""
}

@test "the hosts of the config and of --net add up, and --net none removes them" {
    config <<<'network: [a.example]'
    local probe='for h in a b c; do curl -s http://$h.example/; done | grep "list does not" | cut -c8 | xargs'
    equals "$(inside "$probe")" "b c"
    equals "$(inside --net b.example "$probe")" c
    equals "$(inside --net none 'echo "${http_proxy:-none}"')" none
}

@test "a config with an error starts nothing, and the message has its position" {
    inside true
    local text message
    while IFS='|' read -r text message; do
        config <<<"$text"
        run -125 inside 'touch ran'
        contains "$output" "$CONFIG:1:"
        contains "$output" "$message"
        run -1 sbxfs check .
        [[ $output == "$CONFIG:1:"* ]]
    done <<'END'
rule: {hide: [x]}|did you mean "rules"
with: [secret]|unknown preset
read: [data]|is relative
read: [/missing]|No such file
write: [/]|and not /
show: ["!x"]|takes no exception
projects: {shop: {}}|no project's path
projects: {/elsewhere: {hid: [x]}}|unknown key "hid"
version: 2|needs a newer sbxfs
END
    ln -sf nowhere "$CONFIG"
    run -125 inside 'touch ran'
    [[ ! -e ran ]]
}

@test "a config reads the same with a byte order mark, CRLF and capitals, and may be empty" {
    printf '\xef\xbb\xbf# mine\r\n\r\nRules:\r\n  HIDE: ["*.pem"]\r\nShow: .env\r\n' | config
    equals "$(readable .env key.pem)" .env
    config </dev/null
    equals "$(readable .env key.pem)" key.pem
}

@test "no session can write the config or a preset, even through a link into its project" {
    mkdir -p dotfiles "$HOME/.config/sbxfs/presets"
    echo '{}' | tee dotfiles/config.yaml dotfiles/mine.yaml >dotfiles/other.yaml
    ln -s "$PWD/dotfiles/config.yaml" "$CONFIG"
    ln -s "$PWD/dotfiles/mine.yaml" "$HOME/.config/sbxfs/presets"
    for command in 'echo >>dotfiles/config.yaml' 'echo >>dotfiles/mine.yaml' 'mv dotfiles moved' \
        'rm ~/.config/sbxfs/config.yaml' 'touch ~/.config/sbxfs/presets/node.yaml' \
        'mv ~/.config/sbxfs ~/.config/moved'; do
        run ! inside --write "$HOME/.config" "$command"
    done
    inside --write "$HOME/.config" 'echo >>dotfiles/other.yaml; touch ~/.config/sbxfs/notes'
    equals "$(cat "$CONFIG" "$HOME"/.config/sbxfs/presets/*)" $'{}\n{}'
}

@test "a run does not silently use the config of whoever started the workspace" {
    inside true
    XDG_CONFIG_HOME=$T/xdg inside true
    mkdir -p "$T/xdg/sbxfs" && echo 'rules: {hide: [key.pem]}' >"$T/xdg/sbxfs/config.yaml"
    export XDG_CONFIG_HOME=$T/xdg
    run -125 inside 'cat key.pem'
    contains "$output" "run sbxfs stop first"
    sbxfs stop
    equals "$(readable key.pem notes.txt)" notes.txt
}

@test "extends: builtin is the built-in policy plus one pattern, which the config only restricts" {
    config <<<'{rules: {hide: [.npmrc]}, show: [.env], env: {set: {MINE: 1}}}'
    policy <<<'{extends: [Builtin], rules: {hide: ["*.pem", "!.env"]}}'
    equals "$(readable .env .npmrc key.pem notes.txt)" notes.txt
    equals "$(inside 'echo "$PWD ${MINE:-unset}"; git commit -qam x --allow-empty')" "$PWD unset"
    run ! inside 'touch .git/hooks/pre-commit'
    [[ ! -e .git/hooks/pre-commit ]]
    policy <<<'{extends: [builtin, secrets], show: [.env], mounts: {/s: {type: memory, access: write}}}'
    equals "$(readable .env .envrc key.pem)" ".env key.pem"
    inside 'touch /s/file'
}

@test "protect gives a mount at another path the built-in protections, and no other mount" {
    mkdir "$T/other" && echo other >"$T/other/.env"
    git add -f .env && git commit -qm secret
    policy <<YAML
mounts:
  /project: {source: ., access: write, protect: [secrets, git]}
  /other: {source: $T/other}
rules: {read-only: ["!hooks", "!config"]}
YAML
    equals "$(readable .env /other/.env notes.txt)" "/other/.env notes.txt"
    inside 'echo more >>notes.txt; git commit -qam more'
    equals "$(git show --format= --name-status)" $'M\tnotes.txt'
    run ! inside 'install -D /dev/null .git/modules/new/hooks/pre-commit'
    [[ ! -e .git/modules/new/hooks/pre-commit ]]
}

@test "what git's config names stays protected if a rule hides that config" {
    git config core.hooksPath hooks && mkdir hooks
    policy <<<'{mounts: {/p: {source: ., access: write, protect: git}}, rules: {hide: /p/.git/config}}'
    run ! inside 'touch hooks/pre-commit'
    inside 'touch other'
    [[ ! -e hooks/pre-commit ]]
}

@test "a tracked directory that is hidden shows no name to a session without git's index" {
    mkdir -p private/plans && touch private/plans/a && git add private && git commit -qm private
    policy <<'YAML'
mounts: {/p: {source: ., access: write, protect: git}}
rules: {hide: [private/]}
profiles: {default: {}, blind: {rules: {deny: [/p/.git]}}}
YAML
    equals "$(inside 'git status --porcelain -uno; ls private')" plans
    lacks "$(inside --profile blind 'ls')" private
    run ! inside --profile blind 'stat private'
}

@test "no shipped policy lets a job write what the built-in policy protects" {
    git init -q "$T/lib" && git -C "$T/lib" commit -q --allow-empty -m lib
    git -c protocol.file.allow=always submodule -q add "$T/lib" lib && git commit -qm lib
    git worktree add -q "$T/second"
    git config core.hooksPath hooks && git config include.path ../team.gitconfig
    mkdir hooks && touch team.gitconfig
    sbxfs init >init.yaml
    cp "$SBXFS_SOURCE"/policy/*.yaml .
    local script='touch allowed || :; cat .env
        for file in .git/config .git/hooks/x .git/modules/lib/config .git/modules/lib/hooks/x lib/.git \
            .git/worktrees/second/commondir team.gitconfig hooks/x HEAD; do
            if (: >>$file); then echo "wrote $file"; fi
        done
        if mv .git moved; then echo moved; fi'
    for choice in "init.yaml" "coding-agent.yaml" "ci.yaml --profile test" "reviewer.yaml"; do
        rm -f allowed
        # shellcheck disable=SC2086 # its words
        equals "$(sbxfs run -q -p $choice -- sh -c "$script" 2>/dev/null)" ""
        [[ -e allowed || $choice == reviewer.yaml ]]
        run -0 sbxfs check --strict "${choice%% *}"
    done
}

@test "check warns of a writable repository that lacks the protections" {
    policy <<<'mounts: {/p: {source: ., access: write}}'
    run -1 sbxfs check --strict
    contains "$output" "policy.yaml:1: warning: a session can write /p/.git/hooks"
    contains "$output" "add protect: [secrets, git] to mount /p"
    policy <<<'{mounts: {/p: {source: ., access: write}}, rules: {read-only: [.git/hooks, .git/config*]}}'
    run -1 sbxfs check --strict
    policy <<<'mounts: {/p: {source: .}}'
    run -0 sbxfs check --strict
    policy <<<'mounts: {/p: {source: ., access: write, protect: git}}'
    run -0 sbxfs check --strict
    git init -q nested
    run -1 sbxfs check --strict
    contains "$output" "can write /p/nested/.git/hooks"
    policy <<<'mounts: {/p: {source: ., access: write, protect: git},
        /p/nested: {source: nested, access: write, protect: git}}'
    run -0 sbxfs check --strict
}

@test "check --effective names the file and line of everything in force" {
    config <<YAML
with: [secrets]
network: [a.example]
projects:
  $PWD:
    rules: {hide: ["*.pem"]}
    network: host
  /elsewhere: {rules: {hide: [absent]}}
YAML
    origin() {
        sbxfs check --effective --json |
            jq -r --arg k "$1" --arg v "$2" '.effective[] | select(.key == $k and .value == $v) |
                "\(.from | sub(".*/"; "")):\(.line)"'
    }
    equals "$(origin with secrets)" config.yaml:1
    equals "$(origin rules.hide '*.pem')" config.yaml:5
    equals "$(origin rules.hide .env)" built-in:null
    [[ $(origin rules.hide .envrc) == secrets.yaml:[0-9]* ]]
    equals "$(origin network host) $(origin network a.example)$(origin rules.hide absent)" "config.yaml:6 "
    policy <<<$'extends: builtin\nprofiles:\n  Ci: {Limits: {timeout: 1m}}'
    equals "$(origin profiles.Ci.limits.timeout 1m)" policy.yaml:3
    run -0 sbxfs check --effective
    [[ $output =~ rules.hide\ +\*.pem\ +#\ $CONFIG:5 ]]
    [[ ! -e $SBXFS_STATE_DIR ]]
}

@test "a rule holds in a --read path that is a symlink, also by the real path" {
    mkdir -p "$T/data/sub" && touch "$T/data/"{open,private,sub/a.key} && ln -s data "$T/link"
    config <<<"rules: {hide: [$T/data/private, $T/**/data/*/*.key]}"
    equals "$(readable --read="$T/link" "$T/link/"{open,private,sub/a.key})" "$T/link/open"
    config <<<"read: [$T/link]"
    contains "$(sbxfs run true 2>&1)" "$T/link leads to $T/data"
}

@test "a job cannot end the protection of the repository around its mount" {
    mkdir -p sub/hooks && git config core.hooksPath sub/hooks
    policy <<<'mounts: {/p: {source: sub, access: write, protect: git}}'
    run inside 'mkdir .git'
    run ! inside 'touch hooks/pre-commit'
    inside 'touch other'
    [[ ! -e sub/hooks/pre-commit ]]
}

@test "under a policy file, a refusal by protect names that key" {
    policy <<<'mounts: {/p: {source: ., access: write, protect: git}}'
    for path in .git/hooks/pre-commit .git/modules/new/commondir; do
        run -1 sbxfs run install -D /dev/null "$path"
        contains "${lines[-1]}" 'take `git` out of `protect` on mount /p'
    done
    run -1 sbxfs run touch policy.yaml
    contains "${lines[-1]}" "no flag or key lifts this"
    policy <<<'extends: builtin'
    run -1 sbxfs run touch .git/hooks/pre-commit
    contains "${lines[-1]}" "no flag or key lifts this"
}

@test "a rule that spells out the project's own path holds, and one for its name does not" {
    config <<<'rules: {hide: [work]}'
    inside 'echo more >>notes.txt'
    config <<<"rules: {read-only: [$PWD]}"
    run ! inside 'echo lost >notes.txt'
    equals "$(inside 'cat notes.txt')" $'notes\nmore'
    config <<<"rules: {hide: [$PWD/]}"
    run ! inside "cat $PWD/notes.txt"
    lacks "$output" more
}

@test "a rule of the config holds for its host path, through symlinks and in any mount" {
    ln -s "$T" "$HOME/src"
    config <<<'{rules: {hide: [~/src/work/*.pem, "!~/src/work/open.pem"]}, show: [~/src/work/.env]}'
    run -0 sbxfs check --strict .
    echo open >open.pem
    equals "$(readable .env key.pem open.pem)" ".env open.pem"
    policy <<<'{extends: builtin, mounts: {/p: {source: .}, /top: {source: ..}}}'
    equals "$(readable key.pem /p/key.pem /top/work/key.pem /p/open.pem)" /p/open.pem
}

@test "a job cannot take another project's settings by a symlink" {
    mkdir sub other
    config <<<"projects: {$PWD/sub: {show: [.env]}, $PWD/new/sub: {show: [.env]}}"
    run ! inside 'rmdir sub'
    run ! inside 'ln -s other new'
    inside 'rmdir other; touch sub/file; mkdir -p new/sub'
    equals "$(readable .env notes.txt)" notes.txt
    rm -r sub && ln -s . sub
    run -125 inside 'cat .env'
    contains "$output" "$PWD/sub is a symlink in this project"
}

@test "the rules of a project hold in its directory when a project around it is served" {
    mkdir -p sub/deep && touch sub/{a.pem,open.pem,deep/b.pem,.env}
    config <<<"projects: {$PWD/sub: {rules: {hide: ['*.pem', '!open.pem']}, show: [.env]}}"
    equals "$(readable key.pem sub/{a.pem,open.pem,deep/b.pem,.env})" "key.pem sub/open.pem"
}

@test "a config with the ending .yml is not silently ignored" {
    mkdir -p "${CONFIG%/*}" && echo 'rules: {hide: [key.pem]}' >"${CONFIG%.*}.yml"
    run -125 inside 'cat key.pem'
    contains "$output" "rename it to config.yaml"
}
