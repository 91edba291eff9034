# Written from aider's manual. It has not been tried with aider itself.
version: 1
summary: aider, for sbxfs agent (not tried)
programs: [aider]
installation:
  markers: [pyvenv.cfg]
  paths: [bin, lib, lib64, pyvenv.cfg]
env:
  set:
    AIDER_ANALYTICS: "false"
    AIDER_CHECK_UPDATE: "false"
    LITELLM_LOCAL_MODEL_COST_MAP: "True"
  pass: [AIDER_MODEL]
# The encodings of its tokenizer
hosts: [openaipublic.blob.core.windows.net:443]
quiet-hosts: [us.i.posthog.com]
agent:
  places: [~/.local/bin]
  with: [python]
  # Its history would otherwise lie in the project, and be one of the changes.
  start: |
    exec aider --chat-history-file ~/.aider.chat.history.md \
      --input-history-file ~/.aider.input.history "$@"
  resume: [--restore-chat-history]
  history: [~/.aider.input.history]
  keys:
    - env: ANTHROPIC_API_KEY
      from:
        - {file: ~/.aider.conf.yml, field: anthropic-api-key}
        - {file: ~/.env, field: ANTHROPIC_API_KEY}
        - ANTHROPIC_API_KEY
      header: "x-api-key: {}"
      url: https://api.anthropic.com
      url-env: ANTHROPIC_API_BASE
      url-from: [{file: ~/.env, field: ANTHROPIC_API_BASE}, ANTHROPIC_API_BASE, ANTHROPIC_BASE_URL]
    - env: OPENAI_API_KEY
      from:
        - {file: ~/.aider.conf.yml, field: openai-api-key}
        - {file: ~/.env, field: OPENAI_API_KEY}
        - OPENAI_API_KEY
      header: "authorization: Bearer {}"
      url: https://api.openai.com/v1
      url-env: OPENAI_API_BASE
      url-from:
        - {file: ~/.aider.conf.yml, field: openai-api-base}
        - {file: ~/.env, field: OPENAI_API_BASE}
        - OPENAI_API_BASE
        - OPENAI_BASE_URL
    - env: OPENROUTER_API_KEY
      from:
        - {file: ~/.aider/oauth-keys.env, field: OPENROUTER_API_KEY}
        - {file: ~/.env, field: OPENROUTER_API_KEY}
        - OPENROUTER_API_KEY
      header: "authorization: Bearer {}"
      url: https://openrouter.ai/api/v1
      url-env: OPENROUTER_API_BASE
      url-from: [OPENROUTER_API_BASE]
  settings:
    - ~/.aider.conf.yml
    - ~/.aider.model.settings.yml
    - ~/.aider.model.metadata.json
