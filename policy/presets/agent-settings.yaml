version: 1
summary: Makes a project's settings for coding agents read-only
rules:
  read-only:
    - .mcp.json
    - opencode.json
    - opencode.jsonc
    - .aider.conf.yml
    - .aider.model.settings.yml
    - .agents
    - .cursor
    - .opencode
    # These three may be made as directories, but not as symlinks.
    - .claude
    - .codex
    - .gemini
    - "!.claude/"
    - "!.codex/"
    - "!.gemini/"
    - .claude/*
    - .codex/*
    - .gemini/*
    # A shared login lies in such a directory too, and so may a whole project.
    - "!.claude/.credentials.json"
    - "!.codex/auth.json"
    - "!.gemini/oauth_creds.json"
    - "!.claude/worktrees/"
    - "!.codex/worktrees/"
    - "!.gemini/worktrees/"
    # Installed packages keep their own files.
    - "!node_modules/**"
    - "!site-packages/**"
