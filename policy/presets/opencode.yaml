version: 1
summary: OpenCode, for sbxfs agent
programs: [opencode]
installation:
  markers: [lib/node_modules]
  paths: [lib/node_modules/opencode-ai]
paths:
  - ~/.bun/install/global/node_modules
  - ~/.config/yarn/global/node_modules
env:
  set: {OPENCODE_DISABLE_AUTOUPDATE: "1"}
hosts: [opencode.ai:443, models.opencode.ai:443, models.dev:443,
        # For the logins of ChatGPT and Copilot
        auth.openai.com:443, chatgpt.com:443, api.githubcopilot.com:443]
agent:
  places: [~/.opencode/bin, ~/.local/bin, ~/.nvm/versions/node/*/bin, ~/.npm-global/bin]
  with: [node]
  resume: [--continue]
  history: [~/.local/share/opencode/*.db]
  keys:
    - env: ANTHROPIC_API_KEY
      from:
        - {file: ~/.config/opencode/opencode.jsonc, field: provider.anthropic.options.apiKey}
        - {file: ~/.config/opencode/opencode.json, field: provider.anthropic.options.apiKey}
        - {file: ~/.local/share/opencode/auth.json, field: anthropic.key}
        - ANTHROPIC_API_KEY
      header: "x-api-key: {}"
      url: https://api.anthropic.com/v1
      url-env: ANTHROPIC_BASE_URL
      url-from:
        - {file: ~/.config/opencode/opencode.jsonc, field: provider.anthropic.options.baseURL}
        - {file: ~/.config/opencode/opencode.json, field: provider.anthropic.options.baseURL}
        - ANTHROPIC_BASE_URL
      set:
        - file: ~/.config/opencode/opencode.json
          field: provider.anthropic.options.baseURL
          json: '"{env:ANTHROPIC_BASE_URL}"'
    - env: OPENAI_API_KEY
      from:
        - {file: ~/.config/opencode/opencode.jsonc, field: provider.openai.options.apiKey}
        - {file: ~/.config/opencode/opencode.json, field: provider.openai.options.apiKey}
        - {file: ~/.local/share/opencode/auth.json, field: openai.key}
        - OPENAI_API_KEY
      header: "authorization: Bearer {}"
      url: https://api.openai.com/v1
      url-env: OPENAI_BASE_URL
      url-from:
        - {file: ~/.config/opencode/opencode.jsonc, field: provider.openai.options.baseURL}
        - {file: ~/.config/opencode/opencode.json, field: provider.openai.options.baseURL}
        - OPENAI_BASE_URL
      set:
        - file: ~/.config/opencode/opencode.json
          field: provider.openai.options.baseURL
          json: '"{env:OPENAI_BASE_URL}"'
    - env: GOOGLE_GENERATIVE_AI_API_KEY
      from:
        - {file: ~/.config/opencode/opencode.jsonc, field: provider.google.options.apiKey}
        - {file: ~/.config/opencode/opencode.json, field: provider.google.options.apiKey}
        - {file: ~/.local/share/opencode/auth.json, field: google.key}
        - GOOGLE_GENERATIVE_AI_API_KEY
      header: "x-goog-api-key: {}"
      url: https://generativelanguage.googleapis.com/v1beta
      url-env: GOOGLE_GENERATIVE_AI_BASE_URL
      url-from:
        - {file: ~/.config/opencode/opencode.jsonc, field: provider.google.options.baseURL}
        - {file: ~/.config/opencode/opencode.json, field: provider.google.options.baseURL}
        - GOOGLE_GENERATIVE_AI_BASE_URL
      set:
        - file: ~/.config/opencode/opencode.json
          field: provider.google.options.baseURL
          json: '"{env:GOOGLE_GENERATIVE_AI_BASE_URL}"'
    - env: OPENROUTER_API_KEY
      from:
        - {file: ~/.config/opencode/opencode.jsonc, field: provider.openrouter.options.apiKey}
        - {file: ~/.config/opencode/opencode.json, field: provider.openrouter.options.apiKey}
        - {file: ~/.local/share/opencode/auth.json, field: openrouter.key}
        - OPENROUTER_API_KEY
      header: "authorization: Bearer {}"
      url: https://openrouter.ai/api/v1
      url-env: OPENROUTER_BASE_URL
      url-from:
        - {file: ~/.config/opencode/opencode.jsonc, field: provider.openrouter.options.baseURL}
        - {file: ~/.config/opencode/opencode.json, field: provider.openrouter.options.baseURL}
        - OPENROUTER_BASE_URL
      set:
        - file: ~/.config/opencode/opencode.json
          field: provider.openrouter.options.baseURL
          json: '"{env:OPENROUTER_BASE_URL}"'
    - env: OPENCODE_API_KEY
      from:
        - {file: ~/.config/opencode/opencode.jsonc, field: provider.opencode.options.apiKey}
        - {file: ~/.config/opencode/opencode.json, field: provider.opencode.options.apiKey}
        - {file: ~/.local/share/opencode/auth.json, field: opencode.key}
        - OPENCODE_API_KEY
      header: "authorization: Bearer {}"
      url: https://opencode.ai/zen/v1
      url-env: OPENCODE_BASE_URL
      url-from:
        - {file: ~/.config/opencode/opencode.jsonc, field: provider.opencode.options.baseURL}
        - {file: ~/.config/opencode/opencode.json, field: provider.opencode.options.baseURL}
        - OPENCODE_BASE_URL
      set:
        - file: ~/.config/opencode/opencode.json
          field: provider.opencode.options.baseURL
          json: '"{env:OPENCODE_BASE_URL}"'
  login: ~/.local/share/opencode/auth.json
  # The file also holds keys, and an entry in it can make OpenCode fetch settings.
  login-fields: [access, refresh, expires]
  settings:
    - ~/.config/opencode/opencode.json
    - ~/.config/opencode/opencode.jsonc
    - ~/.config/opencode/tui.json
    - ~/.config/opencode/AGENTS.md
    - ~/.config/opencode/agents
    - ~/.config/opencode/commands
    - ~/.config/opencode/plugins
    - ~/.config/opencode/skills
    - ~/.config/opencode/themes
    - ~/.config/opencode/tools
    - ~/.local/state/opencode/model.json
    - ~/.agents/skills
  moves:
    - {path: ~/.config/opencode, to: $XDG_CONFIG_HOME/opencode}
    - {path: ~/.local/share/opencode, to: $XDG_DATA_HOME/opencode}
