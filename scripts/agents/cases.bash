# The cases of scripts/try-agents. Each gives its agent the key and the URL as a user might, and
# sets `arguments`, with which the agent does the task without asking, and `again`, with which it
# goes on from its history.
# shellcheck disable=SC2034,SC2154 # scripts/try-agents has the other half

cases=(claude claude-settings codex codex-provider gemini opencode opencode-chat)
packages=(@anthropic-ai/claude-code @openai/codex @google/gemini-cli opencode-ai)

write() { mkdir -p "${1%/*}" && cat >"$1"; }

claude_arguments() {
    arguments=(--allowedTools Bash -p 'do the task')
    again=(--continue -p 'go on')
}

case_claude() {
    export ANTHROPIC_API_KEY=$key ANTHROPIC_BASE_URL=$url
    claude_arguments
}

case_claude-settings() {
    write ~/.claude/settings.json <<END
{"sandbox": {"enabled": true, "failIfUnavailable": true},
 "env": {"ANTHROPIC_AUTH_TOKEN": "$key", "ANTHROPIC_BASE_URL": "$url"}}
END
    claude_arguments
}

codex_arguments() {
    arguments=(exec --model mock 'do the task')
    again=(exec --model mock resume --last 'go on')
}

case_codex() {
    write ~/.codex/auth.json <<<"{\"OPENAI_API_KEY\": \"$key\"}"
    write ~/.codex/config.toml <<<"openai_base_url = \"$url/v1\""
    codex_arguments
}

case_codex-provider() {
    export GATEWAY_KEY=$key
    write ~/.codex/config.toml <<END
model_provider = "gateway"
sandbox_mode = "workspace-write"

[model_providers.gateway]
name = "Gateway"
base_url = "$url/v1"
env_key = "GATEWAY_KEY"
END
    codex_arguments
}

case_gemini() {
    printf 'GEMINI_API_KEY=%s\nGOOGLE_GEMINI_BASE_URL=%s\n' "$key" "$url" | write ~/.gemini/.env
    write ~/.gemini/settings.json <<<'{"tools": {"sandbox": "docker"}}'
    write ~/.gemini/trustedFolders.json <<<"{\"$PWD\": \"TRUST_FOLDER\"}"
    arguments=(--yolo --model mock -p 'do the task')
    again=(--yolo --model mock --resume latest -p 'go on')
}

opencode_arguments() {
    arguments=(run --auto --model "$1/mock" 'do the task')
    again=(run --continue --model "$1/mock" 'go on')
    write ~/.config/opencode/opencode.jsonc <<END
// A comment, and a last comma
{"provider": {"$1": {"models": {"mock": {}}, "options": {"baseURL": "$url/v1"}},}}
END
}

case_opencode() {
    export ANTHROPIC_API_KEY=$key
    opencode_arguments anthropic
}

case_opencode-chat() {
    write ~/.local/share/opencode/auth.json <<<"{\"openrouter\": {\"type\": \"api\", \"key\": \"$key\"}}"
    opencode_arguments openrouter
}
