# A coding agent that works in one project, and reaches its model and the package registries.
# Copy this file to the top of the project, then:
#   sbxfs run -p coding-agent.yaml --draft -s task -- AGENT
#   sbxfs diff -p coding-agent.yaml task
version: 1

# Add the presets for the project's toolchains, such as node or python; see `sbxfs presets`.
extends: [secrets]

mounts:
  # `protect` hides .env and the like, and keeps the agent from making your git run its code.
  /project: {source: ., access: write, protect: [secrets, git]}
  # The agent's home is private to its session. To share a login with the host, mount it.
  # With draft: false a refreshed token is kept even if the draft is discarded.
  # ~/.agent: {source: ~/.agent, access: write, draft: false}

rules:
  # These run elsewhere with more power. The agent asks, and you answer in `sbxfs watch`.
  ask:
    - /project/.github/workflows/
    - /project/.gitlab-ci.yml

# To give the agent a key, put it in this file and add `credentials: [model]` to the profile.
# credentials:
#   model: {file: ~/.config/model-api-key, env: MODEL_API_KEY}

profiles:
  default:
    exec: true  # for `sbxfs mcp` and /.sbx/ctl
    network:
      # Keep the one that your agent uses.
      - api.anthropic.com:443
      - api.openai.com:443
      - registry.npmjs.org:443
      - pypi.org:443
      - files.pythonhosted.org:443
    env:
      set: {PAGER: cat}
