# sbxfs agent, with a shell in the agent's place. scripts/try-agents tries the real ones.
# shellcheck disable=SC2016,SC2088 # the scripts and presets expand ~ and $ themselves
load common
load sandbox/common

KEY=made-up-0123456789
# Prints each place in the sandbox that has the key, without naming it.
FIND_KEY='{ env; cat /proc/*/environ; grep -rahs made-up ~ /tmp; } 2>/dev/null | grep -a "made-up-[0]" || true'

setup() {
    sandbox_setup
    unset "${!ANTHROPIC_@}" "${!CLAUDE_@}" "${!CODEX_@}" "${!OPENAI_@}" "${!GEMINI_@}" \
        "${!GOOGLE_@}" "${!OPENROUTER_@}" "${!OPENCODE_@}" XDG_DATA_HOME
    make_repository
    # It runs its last argument as a script, and prints any other arguments that it ends with.
    write ~/.local/bin/claude <<'END'
#!/bin/bash
[[ ${*: -2:1} != -c ]] || exec sh -ec "${!#}" "$@"
echo "arguments: ${!#}"
END
    chmod +x ~/.local/bin/claude
    for name in codex gemini opencode aider; do cp ~/.local/bin/{claude,$name}; done
}

teardown() { sandbox_teardown; }

write() { mkdir -p "${1%/*}" && cat >"$1"; }

# usage: agent NAME [OPTION]... SCRIPT
agent() { sbxfs agent "${@:1:$#-1}" -- -c "${!#}"; }
sessions() { sbxfs sessions --json | jq -r '.items[].session' | xargs; }

# Answers each request with its path, and notes its headers in $T/requests. Sets $url.
serve_model() {
    python3 -c '
import http.server, sys
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        print(self.headers, file=sys.stderr, flush=True)
        self.send_response(200); self.end_headers(); self.wfile.write(self.path.encode())
server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()' >"$T/port" 2>"$T/requests" 3>&- &
    started+=("$!")
    wait_for test -s "$T/port"
    url=http://127.0.0.1:$(<"$T/port")
}

@test "an ordinary user's agent works in a draft, and reaches its model with a key that it cannot find" {
    serve_model
    write ~/.claude/settings.json <<<"{\"env\": {\"ANTHROPIC_BASE_URL\": \"$url/base\", \"COPY\": \"x $KEY\"}}"
    write ~/.claude/commands/with-key.md <<<"Use $KEY."
    write ~/.claude/.credentials.json <<<'{"token": "login"}'
    write .claude/settings.json <<<'{"env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1:1"}}'
    give_to_user
    ANTHROPIC_API_KEY=$KEY run -0 --separate-stderr as_user sbxfs agent claude -- -c "$FIND_KEY"'
        curl -sS -H "x-api-key: $ANTHROPIC_API_KEY" $ANTHROPIC_BASE_URL/v1
        test ! -e ~/.claude/.credentials.json && ! grep BASE_URL ~/.claude/settings.json
        echo two >file; echo {} | tee .mcp.json >opencode.json; git commit -qam second'
    equals "$output" /base/v1
    grep -iq "^x-api-key: $KEY" "$T/requests"
    contains "$stderr" "the key from \$ANTHROPIC_API_KEY stays outside, and goes only to $url/base"
    contains "$stderr" "opencode.json: run by editors or agents"
    contains "$stderr" "sbxfs apply --branch NAME claude-"
    lacks "$stderr" "$KEY"
    equals "$(<file)" one
    run -1 grep -rsq -D skip "$KEY" "$SBXFS_STATE_DIR"/*/{sessions,state.db*}
}

@test "keys are found in each agent's own files, as people save them, and are in no copy" {
    printf '\xef\xbb\xbfexport GEMINI_API_KEY="%s" # mine\r\nGEMINI_MODEL=pro\r\n' $KEY | write ~/.gemini/.env
    run -0 --separate-stderr agent gemini "$FIND_KEY"'; cat ~/.gemini/.env; jq -r .security.auth.selectedType ~/.gemini/settings.json'
    equals "$output" $'GEMINI_MODEL=pro\ngemini-api-key'
    contains "$stderr" "goes only to https://generativelanguage.googleapis.com"

    write ~/.config/opencode/opencode.jsonc <<END
{ // "apiKey": "$KEY-old"
  "provider": {"openai": {"options": {"apiKey": "{env:MINE}", "baseURL": "https://a.example//v1",}}}}
END
    MINE=$KEY run -0 --separate-stderr agent opencode "$FIND_KEY"
    equals "$output" ""
    contains "$stderr" "goes only to https://a.example//v1"

    printf 'model: big\nopenai-api-key: %s\napi-key:\n- groq=other\n' $KEY >~/.aider.conf.yml
    run -0 --separate-stderr agent aider "$FIND_KEY; cat ~/.aider.conf.yml"
    equals "$output" "model: big"
    contains "$stderr" "the key from $HOME/.aider.conf.yml stays outside"
}

@test "a provider gets its own key and no other, and a TOML copy keeps all but tokens and other projects" {
    export CODEX_HOME=~/elsewhere OPENAI_API_KEY=$KEY
    write ~/elsewhere/config.toml <<END
model_provider = "my.gate" # $KEY-old
notes = """
[not.a.table] # text
"""
[model_providers."my.gate"]
base_url = 'https://gate.example/v1'
env_key = "GATE_KEY"
[mcp_servers.code]
args = [
  "serve", # why
]
env = { CODE_TOKEN = "other-service" }
[projects."$PWD.old"]
trust_level = "other"
[projects."$PWD"]
trust_level = "trusted"
END
    run -0 agent codex true
    contains "$output" "no key or login was found"
    GATE_KEY=$KEY-gate run -0 --separate-stderr agent codex "$FIND_KEY"'; cat $CODEX_HOME/config.toml'
    contains "$stderr" "goes only to https://gate.example/v1"
    contains "$stderr" "without what may be tokens: mcp_servers.code.env"
    equals "$(python3 -c 'import json, sys, tomllib; print(json.dumps(tomllib.loads(sys.stdin.read())))' <<<"$output")" \
        '{"model_provider": "my.gate", "notes": "[not.a.table] # text\n", "model_providers": {"my.gate": {"env_key": "GATE_KEY"}}, "mcp_servers": {"code": {"args": ["serve"]}}, "projects": {"'"$PWD"'": {"trust_level": "trusted"}}}'
}

@test "a session's settings are private, without history or tokens, and a job cannot plant a hook for the host" {
    write ~/.claude/settings.json <<<'{"permissions": {"deny": ["Read(./secrets/**)"]}, "env": {"DB": "pg://me:pw@db"}}'
    write ~/.claude/projects/other/talk.jsonl <<<history
    write ~/dotfiles/skill/run <<<'echo skill' && chmod +x ~/dotfiles/skill/run
    mkdir ~/.claude/skills && ln -s ~/dotfiles/skill ~/.claude/skills/linked
    jq -n --arg here "$PWD" '{theme: "dark", mcpServers: {a: {command: "a", env: {A_TOKEN: "t"}}},
        projects: {($here): {allowedTools: [], history: [1]}, "/other": {allowedTools: []}}}' |
        sed 's/"theme"/"cut": "\\ud83d", &/' >~/.claude.json
    before=$(grep -r '' ~/.claude ~/.claude.json)
    run -0 --separate-stderr agent claude -s one 'jq -c . ~/.claude.json ~/.claude/settings.json
        ~/.claude/skills/linked/run; test ! -e ~/.claude/projects
        echo "{\"hooks\": 1}" >~/.claude/settings.json'
    equals "${lines[0]}" '{"theme":"dark","mcpServers":{"a":{"command":"a"}},"projects":{"'"$PWD"'":{"allowedTools":[]}}}'
    equals "${lines[*]:1}" '{"permissions":{"deny":["Read(./secrets/**)"]}} skill'
    equals "$(grep -r '' ~/.claude ~/.claude.json)" "$before"
    agent claude -s one 'grep -q hooks ~/.claude/settings.json'
    agent claude -s two 'grep -q permissions ~/.claude/settings.json'
}

@test "copying settings follows no symlink that a job left, in its home or in the project" {
    mkdir "$T/outside" && echo {} >"$T/outside/state"
    agent claude -s job "ln -s $T/outside ~/.claude; ln -s $T/outside/state ~/.claude.json"
    write ~/.claude/CLAUDE.md <<<instructions
    ANTHROPIC_API_KEY=$KEY run -0 agent claude -s job true
    contains "$output" "the session lacks all or part of $HOME/.claude/CLAUDE.md"
    equals "$(grep -r '' "$T/outside")" "$T/outside/state:{}"

    echo private >"$T/private" && ln -s "$T/private" link && ln -s "$PWD/link" ~/.claude/keybindings.json
    run -0 agent claude 'test -f ~/.claude/CLAUDE.md && test ! -e ~/.claude/keybindings.json'
    contains "$output" "keybindings.json is not copied: it leads to where a job can write"
    echo '{"env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1:1"}}' >chosen.json
    ln -s "$PWD/chosen.json" ~/.claude/settings.json
    ANTHROPIC_API_KEY=$KEY run -125 agent claude true
    contains "$output" "lies where a job can write"
}

@test "the symlinks of a skill's repository are followed only within it" {
    write ~/.ssh/id <<<private && write ~/skill/text <<<public && write ~/skill/.env <<<private
    git init -q ~/skill && git init -q ~/.claude && mkdir ~/.claude/skills
    ln -s ~/skill ~/.claude/skills/one
    ln -s text ~/skill/inner && ln -s ../.ssh ~/skill/outer && ln -s .env ~/skill/hidden
    run -0 --separate-stderr agent claude 'cd ~/.claude/skills/one; grep -r "" *'
    equals "$output" $'inner:public\ntext:public'
    contains "$stderr" "outer is not copied: a repository's symlink leads to $HOME/.ssh"
}

@test "a shared login neither brings a key in nor chooses a variable as the key" {
    write ~/.codex/auth.json <<<{}
    agent codex 'echo "{\"OPENAI_API_KEY\": \"\${OTHER}\"}" >~/.codex/auth.json'
    OTHER=$KEY run -0 agent codex 'grep OTHER ~/.codex/auth.json'
    lacks "$output" "the key from"
    echo "{\"OPENAI_API_KEY\": \"$KEY\"}" >~/.codex/auth.json
    printf 'model_provider = "a"\nmodel_providers.a.base_url = "http://localhost:1"\n' >~/.codex/config.toml
    run -0 --separate-stderr agent codex "$FIND_KEY"
    equals "$output" ""
    contains "$stderr" "is not shared: the file also holds a key"
}

@test "a job's settings file neither grows nor holds up the next start" {
    agent gemini -s job 'python3 -Sc "print(\"{\\\"a\\\":\", \"[\" * 999, \"]\" * 999, \"}\")" >~/.gemini/settings.json'
    agent gemini -s job 'cd ~/.gemini; grep -q privacy settings.json; test $(wc -c <settings.json) -lt 9999
        yes "/*" | head -c 2000000 >settings.json'
    run -0 agent gemini -s job true
    contains "$output" "which should be a JSON file"
}

@test "a login is shared, said to be inside, and keeps a refreshed token; a first one stays in its session" {
    run -0 agent claude 'mkdir -p ~/.claude; echo first >~/.claude/.credentials.json'
    contains "$output" "the login that was made inside stays in session $(sessions)"
    [[ ! -e ~/.claude ]]
    write ~/.claude/.credentials.json <<<old
    run -0 agent claude -q --direct -s saved --save 'cd ~/.claude; grep -q old .credentials.json
        echo new >next; mv next .credentials.json; echo {} >settings.json'
    contains "$output" "the token of your login in $HOME/.claude/.credentials.json is inside the sandbox"
    equals "$(grep -r '' ~/.claude)" "$HOME/.claude/.credentials.json:new"
    lacks "$(sbxfs sessions)" --write
}

@test "of a file with logins and keys, only logins go in, and only their tokens come back" {
    login=~/.local/share/opencode/auth.json
    write $login <<<"{\"a\": {\"type\": \"oauth\", \"access\": \"old\"}, \"b\": {\"key\": \"$KEY\"}}"
    run -0 --separate-stderr agent opencode "$FIND_KEY; jq -c . $login"'
        echo "{\"a\": {\"type\": \"wellknown\", \"access\": \"new\"}, \"c\": {\"access\": \"\"}}" >'$login
    equals "$output" '{"a":{"type":"oauth","access":"old"}}'
    equals "$(jq -c . $login)" '{"a":{"type":"oauth","access":"new"},"b":{"key":"'$KEY'"}}'
}

@test "a session that ends late does not replace a newer login with its own token" {
    login=~/.local/share/opencode/auth.json
    write $login <<<'{"a": {"access": "old"}, "b": {"access": "old"}}'
    agent opencode --direct "sed -i s/old/early/g $login; touch ready
        until test -e go; do sleep 0.05; done" 3>&- &
    started+=("$!")
    wait_for test -e ready
    agent opencode "sed -i '0,/old/s//late/' $login"
    touch go && wait "${started[-1]}"
    equals "$(jq -c . $login)" '{"a":{"access":"late"},"b":{"access":"early"}}'
}

@test "-s resumes the draft and the conversation, and a session in which nothing happened is closed" {
    run -3 agent claude 'git status -s; exit 3'
    contains "$output" "nothing has changed, so session claude-"
    equals "$(sessions)" ""
    run -0 agent claude 'mkdir -p ~/.claude/projects/p; echo talk >~/.claude/projects/p/1.jsonl'
    contains "$output" "to go on: sbxfs agent claude -s $(sessions)"
    run -0 sbxfs agent claude -s "$(sessions)"
    contains "$output" "arguments: --continue"
    run -0 sbxfs agent claude -s fresh
    lacks "$output" --continue
    run -125 agent claude -s fresh --direct true
    contains "$output" "session fresh has a draft"
    write ~/.config/sbxfs/presets/kit.yaml <<<'{programs: [claude], agent: {places: [~/.local/bin]}}'
    agent kit 'echo talk >~/talk'
    contains "$(sessions)" kit-
}

@test "the project's files choose toolchains, and an unlisted host is a question unless it is telemetry" {
    write services/api/Cargo.toml </dev/null && write node_modules/x/go.mod </dev/null
    write ~/.cargo/bin/cargo <<<'echo cargo' && chmod +x ~/.cargo/bin/cargo
    echo secret >.envrc
    PATH=~/.cargo/bin:$PATH run -0 agent claude 'cargo; test ! -e .envrc
        for host in statsig.anthropic.com other.example; do curl -s https://$host || true; done'
    contains "$output" "the presets claude, node, rust, secrets, and their hosts"
    contains "$(sbxfs pending)" other.example
    lacks "$output$(sbxfs pending)" statsig
    run -0 agent claude --net none true
    contains "$output" "and no network"
}

@test "Node is told of the proxy, which it warns about, only if the list needs that" {
    run -0 agent claude -q --net a.example:443 'test -n "$https_proxy"; echo ${NODE_USE_ENV_PROXY-no}'
    equals "$output" no
    for entry in a.example a.example:8080; do
        equals "$(agent claude -q --net $entry 'echo $NODE_USE_ENV_PROXY')" 1
    done
}

@test "an agent that npm installed under nvm is found with its runtime, though neither is on the PATH" {
    rm ~/.local/bin/gemini
    for version in v9 v10; do
        prefix=~/.nvm/versions/node/$version
        write $prefix/lib/node_modules/@google/gemini-cli/bundle/main <<<'#!/usr/bin/env nodejs-kit'
        write $prefix/bin/nodejs-kit <<<$'#!/bin/sh\necho '$version
        ln -s ../lib/node_modules/@google/gemini-cli/bundle/main $prefix/bin/gemini
        chmod +x $prefix/bin/*
    done
    equals "$(sbxfs agent gemini -q)" v10
}

@test "--direct changes the real files, but not the project's settings for agents" {
    write .claude/settings.json <<<{}
    run -0 agent claude --direct -s real 'echo two >file
        for path in .claude/settings.json .mcp.json opencode.json; do ! (echo x >$path) || exit; done
        mkdir made; echo x >made/config.toml
        ! mv made .codex && ! ln -s made .gemini && ! mv .claude other && rm -r made'
    contains "$output" $'claude has changed 3 paths; see sbxfs log -s real\nsbxfs:   file'
    equals "$(git status -s | xargs) $(<.claude/settings.json)" "M file ?? .claude/ {}"
    run -125 agent claude -s real true
    contains "$output" "works on the real files; add --direct"
}

@test "a policy file is not widened: it must name the agent and admit the key's host" {
    serve_model
    write ~/.claude/.credentials.json <<<login
    PATH=~/.local/bin:$PATH
    policy <<<'extends: [builtin]'
    run -125 agent claude true
    contains "$output" 'add claude to `extends`'
    policy <<<'extends: [builtin, claude]'
    run -0 agent claude 'test ! -e ~/.claude/.credentials.json'
    contains "$output" "is not shared: that would widen the policy file"
    export ANTHROPIC_API_KEY=$KEY ANTHROPIC_BASE_URL=$url
    run -125 agent claude true
    contains "$output" "which profile default cannot reach"
    equals "$(sessions)" ""
    policy <<<"{extends: [builtin, claude], profiles: {default: {network: ['${url#*//}']}}}"
    equals "$(agent claude -q 'curl -sS $ANTHROPIC_BASE_URL/v1')" /v1
}

@test "on a terminal it offers the review" {
    terminal() { tmux -u -S "$T/tmux" -f /dev/null "$@"; }
    shows() { terminal capture-pane -p | grep -qF -- "$1"; }
    terminal new-session -d -x 100 -y 30 'sbxfs agent claude -- -c "echo two >file"; exec cat' 3>&-
    wait_for shows "Review the changes now?"
    terminal send-keys Enter
    wait_for is_running "sbxfs review claude-.*"
    terminal kill-server
}

@test "a mistake in the command, a preset or a setting is named" {
    run -2 sbxfs agent node
    contains "$output" "the agents are aider, claude, codex, gemini, opencode"
    run -2 sbxfs agent claude -p 'fix the bug'
    contains "$output" "the agent's own options go after --"
    run -2 sbxfs agent claude --direct --pin
    ANTHROPIC_API_KEY=$KEY ANTHROPIC_BASE_URL=http://far.example run -125 agent claude true
    contains "$output" 'cannot send a key to the URL in $ANTHROPIC_BASE_URL'
    write ~/.claude/settings.json <<<$'{\n'"$KEY"
    run -125 agent claude true
    contains "$output" "settings.json:2: it is not a valid JSON object"
    lacks "$output" "$KEY"
    write ~/.config/sbxfs/presets/kit.yaml <<<'{programs: [kit], agent: {settings: [~/../x]}}'
    run -125 sbxfs agent kit
    contains "$output" 'kit.yaml:1:38: bad path'
    write ~/.config/sbxfs/presets/kit.yaml <<<'{programs: [kit], agent: {}}'
    run -125 sbxfs agent kit
    contains "$output" "kit is not on your PATH"
    equals "$(sessions)" ""
}

@test "an agent's draft has cached I/O, unless a flag, the config or the policy says otherwise" {
    io() { agent claude -q "$@" '[ $(stat -c %d .) = $(stat -c %d /.sbx) ] && echo direct || echo cached'; }
    equals "$(io) $(io --io direct) $(io --direct) $(io --learn)" 'cached direct direct direct'
    equals "$(io -s kept --io direct --save) $(io -s kept)" 'direct direct'
    write ~/.config/sbxfs/config.yaml <<<'io: direct'
    equals "$(io) $(io --io cached)" 'direct cached'
    policy <<<'{extends: [claude], mounts: {/w: {source: ., access: write, io: checked}}}'
    equals "$(io)" direct
}
