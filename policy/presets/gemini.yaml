version: 1
summary: Gemini CLI, for sbxfs agent
programs: [gemini]
installation:
  markers: [lib/node_modules]
  paths: [lib/node_modules/@google/gemini-cli]
paths:
  - ~/.bun/install/global/node_modules
  - ~/.config/yarn/global/node_modules
env:
  set:
    GEMINI_SANDBOX: "false"
    # There is no browser inside, so a login prints its address.
    NO_BROWSER: "true"
  pass: [GEMINI_MODEL, GOOGLE_CLOUD_PROJECT, GEMINI_CLI_TRUST_WORKSPACE]
hosts: [generativelanguage.googleapis.com:443, cloudcode-pa.googleapis.com:443,
        oauth2.googleapis.com:443]
quiet-hosts: [play.googleapis.com]
agent:
  places: [~/.local/bin, ~/.nvm/versions/node/*/bin, ~/.npm-global/bin]
  with: [node]
  resume: [--resume, latest]
  history: [~/.gemini/tmp/*/chats/*]
  keys:
    - env: GEMINI_API_KEY
      from:
        - GEMINI_API_KEY
        - {file: ~/.gemini/.env, field: GEMINI_API_KEY}
        - {file: ~/.env, field: GEMINI_API_KEY}
      header: "x-goog-api-key: {}"
      url: https://generativelanguage.googleapis.com
      url-env: GOOGLE_GEMINI_BASE_URL
      url-from:
        - GOOGLE_GEMINI_BASE_URL
        - {file: ~/.gemini/.env, field: GOOGLE_GEMINI_BASE_URL}
        - {file: ~/.env, field: GOOGLE_GEMINI_BASE_URL}
      set:
        - {file: ~/.gemini/settings.json, field: security.auth.selectedType, json: '"gemini-api-key"'}
  login: ~/.gemini/oauth_creds.json
  settings:
    - {file: ~/.gemini/settings.json, drop: [tools.sandbox, security.toolSandboxing]}
    - {file: ~/.gemini/trustedFolders.json, drop: ["*", "!{project}"]}
    - ~/.gemini/.env
    - ~/.gemini/google_accounts.json
    - ~/.gemini/GEMINI.md
    - ~/.gemini/agents
    - ~/.gemini/commands
    - ~/.gemini/policies
    - ~/.gemini/skills
    - ~/.agents/skills
  set:
    - {file: ~/.gemini/settings.json, field: privacy.usageStatisticsEnabled, json: "false"}
    - {file: ~/.gemini/settings.json, field: general.enableAutoUpdate, json: "false"}
    - {file: ~/.gemini/settings.json, field: general.enableAutoUpdateNotification, json: "false"}
  moves: [{path: ~/.gemini, to: $GEMINI_CLI_HOME/.gemini}]
