version: 1
summary: Codex, for sbxfs agent
programs: [codex]
installation:
  markers: [lib/node_modules]
  paths: [lib/node_modules/@openai/codex]
paths:
  - ~/.bun/install/global/node_modules
  - ~/.config/yarn/global/node_modules
  - ~/.codex/packages/standalone
hosts: [api.openai.com:443, auth.openai.com:443, chatgpt.com:443]
# Each start on a terminal asks the second for announcements.
quiet-hosts: [ab.chatgpt.com, raw.githubusercontent.com]
agent:
  places: [~/.local/bin, ~/.nvm/versions/node/*/bin, ~/.npm-global/bin]
  with: [node]
  # With plugins on, each start asks GitHub for their catalogue.
  start: |
    provider="{name = 'OpenAI', base_url = '$CODEX_MODEL_URL', env_key = 'OPENAI_API_KEY'}"
    [ -z "$CODEX_MODEL_URL" ] ||
      set -- -c model_provider=sbxfs -c "model_providers.sbxfs=$provider" "$@"
    exec codex -c sandbox_mode=danger-full-access -c check_for_update_on_startup=false \
      -c analytics.enabled=false -c features.plugins=false "$@"
  resume: [resume, --last]
  history: [~/.codex/sessions/*/*/*/*]
  keys:
    # The provider that the config selects, with a key of its own, or with Codex's
    - <<: &key {env: OPENAI_API_KEY, url-env: CODEX_MODEL_URL, header: "authorization: Bearer {}"}
      from:
        - file: ~/.codex/config.toml
          field: model_providers.{model_provider}.env_key
          names-variable: true
        - file: ~/.codex/config.toml
          field: model_providers.{model_provider}.experimental_bearer_token
      url-from: &provider
        - file: ~/.codex/config.toml
          field: model_providers.{model_provider}.base_url
    - <<: *key
      from: &own [CODEX_API_KEY, {file: ~/.codex/auth.json, field: OPENAI_API_KEY}, OPENAI_API_KEY]
      url-from: *provider
      only-if:
        - file: ~/.codex/config.toml
          field: model_providers.{model_provider}.requires_openai_auth
    - <<: *key
      from: *own
      url: https://api.openai.com/v1
      url-from: [{file: ~/.codex/config.toml, field: openai_base_url}, OPENAI_BASE_URL]
      unless: *provider
  login: ~/.codex/auth.json
  settings:
    - file: ~/.codex/config.toml
      drop: [projects, "!projects.{project}", sandbox_mode, default_permissions, sqlite_home, log_dir]
    - ~/.codex/hooks.json
    - ~/.codex/AGENTS.md
    - ~/.codex/AGENTS.override.md
    - ~/.codex/agents
    - ~/.codex/prompts
    - ~/.codex/rules
    - ~/.codex/skills
    - ~/.agents/skills
  moves: [{path: ~/.codex, to: $CODEX_HOME}]
