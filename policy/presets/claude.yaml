version: 1
summary: Claude Code, for sbxfs agent
programs: [claude]
installation:
  markers: [lib/node_modules]
  paths: [lib/node_modules/@anthropic-ai/claude-code]
paths:
  - ~/.bun/install/global/node_modules
  - ~/.config/yarn/global/node_modules
  - ~/.claude/local/node_modules
env:
  set:
    # No telemetry, error reports or update checks
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
    CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL: "1"
    DISABLE_INSTALLATION_CHECKS: "1"
  pass: [ANTHROPIC_BASE_URL, ANTHROPIC_MODEL, ANTHROPIC_DEFAULT_OPUS_MODEL,
         ANTHROPIC_DEFAULT_SONNET_MODEL, ANTHROPIC_DEFAULT_HAIKU_MODEL]
hosts: [api.anthropic.com:443, platform.claude.com:443, claude.ai:443]
quiet-hosts: [downloads.claude.ai, statsig.anthropic.com, http-intake.logs.us5.datadoghq.com,
              browser-intake-us5-datadoghq.com]
agent:
  places: [~/.local/bin, ~/.claude/local, ~/.nvm/versions/node/*/bin, ~/.npm-global/bin]
  with: [node]
  start: |
    exec claude --settings '{"sandbox": {"enabled": false}}' "$@"
  resume: [--continue]
  history: [~/.claude/projects/*/*.jsonl]
  keys:
    - env: ANTHROPIC_AUTH_TOKEN
      from: [{file: ~/.claude/settings.json, field: env.ANTHROPIC_AUTH_TOKEN}, ANTHROPIC_AUTH_TOKEN]
      header: "authorization: Bearer {}"
      <<: &endpoint
        url: https://api.anthropic.com
        url-env: ANTHROPIC_BASE_URL
        url-from:
          - {file: ~/.claude/settings.json, field: env.ANTHROPIC_BASE_URL}
          - ANTHROPIC_BASE_URL
      set: [&no-login {file: ~/.claude.json, field: hasCompletedOnboarding, json: "true"}]
    - env: ANTHROPIC_API_KEY
      from:
        - {file: ~/.claude/settings.json, field: env.ANTHROPIC_API_KEY}
        - ANTHROPIC_API_KEY
        - {file: ~/.claude.json, field: primaryApiKey}
      header: "x-api-key: {}"
      <<: *endpoint
      set:
        - *no-login
        # Claude Code asks about each key that it does not know by its last 20 characters.
        - file: ~/.claude.json
          field: customApiKeyResponses.approved
          json: '["he-key-stays-outside"]'
    - env: CLAUDE_CODE_OAUTH_TOKEN
      from:
        - {file: ~/.claude/settings.json, field: env.CLAUDE_CODE_OAUTH_TOKEN}
        - CLAUDE_CODE_OAUTH_TOKEN
      header: "authorization: Bearer {}"
      <<: *endpoint
      set: [*no-login]
  login: ~/.claude/.credentials.json
  settings:
    - file: ~/.claude.json
      drop:
        - "*"
        - "!hasCompletedOnboarding"
        - "!lastOnboardingVersion"
        - "!theme"
        - "!editorMode"
        - "!oauthAccount"
        - "!mcpServers"
        - "!projects.{project}.hasTrustDialogAccepted"
        - "!projects.{project}.allowedTools"
        - "!projects.{project}.*[Mm]cp*Servers"
    - {file: ~/.claude/settings.json, drop: [sandbox]}
    - ~/.claude/keybindings.json
    - ~/.claude/CLAUDE.md
    - ~/.claude/agents
    - ~/.claude/commands
    - ~/.claude/hooks
    - ~/.claude/output-styles
    - ~/.claude/rules
    - ~/.claude/skills
  moves:
    - {path: ~/.claude, to: $CLAUDE_CONFIG_DIR}
    - {path: ~/.claude.json, to: $CLAUDE_CONFIG_DIR/.claude.json}
