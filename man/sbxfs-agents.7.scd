sbxfs-agents(7)

# NAME

sbxfs-agents - run a coding agent in a draft, with its key kept outside

# SYNOPSIS

*sbxfs agent* _NAME_ [*-s* _SESSION_] [*--direct*] [_OPTION_]... [*--* _ARGUMENT_...]

# DESCRIPTION

*sbxfs agent* runs an agent that you have installed, in any repository and with
nothing to set up. _NAME_ is *claude*, *codex*, *gemini*, *opencode*, *aider* or a
preset of your own. The options are those of *sbxfs run*, and the arguments after
*--* are the agent's.

```
sbxfs agent claude
sbxfs agent codex -s tests -- exec 'add tests for the parser'
```

Unless *-q* is given, it says in a few lines what it has set up:

- A pinned draft, so that your files stay as they are; see *sbxfs-drafts*(7).
- The agent's program and runtime, the project's toolchains, and the preset
  *secrets*; see *sbxfs-presets*(7).
- The hosts of those presets, and *--ask-net*. Any other host is refused and becomes
  a question, which you answer in *sbxfs watch*. *--net* _HOST_ adds a host, and
  *--net none* or *--net host* takes the place of the list. A key works with any of
  these.
- The key, which stays outside, or else your login, which does not.
- A private copy of the agent's settings.

The agent's own sandbox is switched off, because it cannot start inside this one.
Its telemetry and update checks are switched off or refused without a question. For
Codex that includes _raw.githubusercontent.com_, so give *--net* if a job needs that
host. The agent's other permissions are as you have set them.

When the agent ends, sbxfs lists the changes on standard error, and on a terminal
offers *sbxfs review*. It exits as *sbxfs run* does.

## Sessions

Without *-s*, sbxfs names a new session. It closes that session again if nothing has
happened in it: no change, conversation, login or question.

*-s* with an earlier session resumes its draft, with the agent's history. Without
arguments, the agent goes on with its last conversation. With arguments, it gets only
those, so add its own option, such as *--continue*.

Sessions share no settings, history or databases, so many can run at once.

## Speed

The draft and *--read* paths have cached I/O, so that searches run at about their
speed outside. A refusal then comes when a file is read or written, and not when it is
opened; see *Cached I/O* in *sbxfs-sandbox*(7). *--io direct* turns that off, and so
does *io: direct* in the config or on a mount of the policy.

## Toolchains

A repository chooses among the shipped toolchains by the names of its files, and
chooses nothing else. sbxfs looks in the current directory, and two levels down from
the project's top. A toolchain brings the hosts of its registries. Add any other
preset with *--with*.

|[ *Preset*
:< *Files*
|  *node*
:  _package.json_, _.nvmrc_
|  *python*
:  _pyproject.toml_, _setup.py_, _setup.cfg_, _requirements.txt_, _Pipfile_,
   _environment.yml_
|  *rust*
:  _Cargo.toml_
|  *go*
:  _go.mod_, _go.work_
|  *java*
:  _pom.xml_, Gradle's _build_ and _settings_ files
|  *browser*
:  Playwright's config

## Working on the real files

With *--direct* there is no draft, and no *sbxfs undo*. The preset *agent-settings*
then makes the project's settings for agents read-only, such as _.claude_,
_.mcp.json_, _.codex_, _.gemini_ and _opencode.json_, because an agent on the host
would run what they name. So the agent cannot save a permission there either. In a
draft these files can be changed, and *diff --stat* and *review* point them out.

## Under a policy file

*sbxfs agent* does not widen a policy file. The policy must have the agent's preset
under *extends*, beside the toolchains that it wants. The network is the profile's,
which must admit the key's host unless the profile has its own credential for the
agent. Your login is not shared. The draft, *secrets* and the copy of the settings
are as usual.

# KEYS

sbxfs takes the key and its base URL from your variables and from the agent's
settings in your home directory, never from the project. The sandbox gets a
placeholder and a local address, as with *via* in *sbxfs-policy*(5). The agent's
commands can still use the key through that address, at your expense, while the
sandbox runs.

|[ *Agent*
:< *Variables*
:< *Files*
|  *claude*
:  *ANTHROPIC_AUTH_TOKEN*, *ANTHROPIC_API_KEY*, *CLAUDE_CODE_OAUTH_TOKEN*,
   *ANTHROPIC_BASE_URL*
:  _~/.claude/settings.json_, _~/.claude.json_
|  *codex*
:  *CODEX_API_KEY*, *OPENAI_API_KEY*, *OPENAI_BASE_URL*, the provider's *env_key*
:  _~/.codex/config.toml_, _~/.codex/auth.json_
|  *gemini*
:  *GEMINI_API_KEY*, *GOOGLE_GEMINI_BASE_URL*
:  _~/.gemini/.env_, _~/.env_
|  *opencode*
:  Those of Anthropic, OpenAI, Google, OpenRouter and OpenCode
:  _~/.config/opencode/opencode.json_, _~/.local/share/opencode/auth.json_
|  *aider*
:  Those of Anthropic, OpenAI and OpenRouter
:  _~/.aider.conf.yml_, _~/.aider/oauth-keys.env_, _~/.env_

An entry under *credentials* that sets the same variable comes first; see
*sbxfs-config*(5). sbxfs reads no key ring and runs no helper that prints a key, so
put such a key in the variable. Providers that sign their requests, such as Bedrock
and Vertex AI, are not covered. Of a Codex provider, only the URL and the key count.

# LOGINS

*The token of a subscription is inside the sandbox.* The agent needs it, so every
command that the agent runs can read it, and can send it to a listed host. A job can
also spoil the login, or replace it with that of another account. The agent on the
host would then use that account, and any settings that its organization hands out,
which can include hooks. sbxfs says at each
start that the login is inside, even with *-q*. To keep the token of a Claude
subscription outside, make one with *claude setup-token*, and put it in
*CLAUDE_CODE_OAUTH_TOKEN*.

If sbxfs finds a key, it does not share the login. To use the login then, unset the
key's variable. Nor is a file shared that holds a key beside the login.
Otherwise the login's file is a *--write* path, so a token that is
refreshed inside or outside holds for both. Claude Code keeps the tokens of MCP
servers in that file too.

OpenCode's file also holds keys, and can make OpenCode load settings. So a session
gets a copy of only its logins, with or without a key. Their refreshed tokens, and
nothing else, go back when the agent ends, unless sbxfs is killed. If the host's
tokens have changed meanwhile, they stay.

A first login that you make inside stays in that session. Choose a method that shows
a code, as the sandbox has no browser. To have a login in every session, make it
outside.

# SETTINGS

The session's home gets a copy of the agent's settings, instructions, commands and
skills. Nothing is copied back, so a job cannot leave a hook for the agent on the
host. A file or directory that the session has already is not copied again. The copy
leaves out:

- history, installed plugins of Claude Code and Codex, and what is stored about other
  projects
- each field or file that holds one of the keys above
- in the main settings, comments, and each field whose name or value looks like a
  token's, such as those of MCP servers; sbxfs names the first few
- _.git_ and _.env\*_ in a directory
- what leads through a symlink into the project, or to where else a job can write
- what a symlink in another repository, such as a skill's, leads to outside that
  repository, unless the agent's own directory is in it

A secret that looks like a plain word gets through, as does one in a script or in
instructions. One entry of *settings* can have 10,000 files and 32 MiB. If an entry
cannot be copied, sbxfs says so and goes on.

# AGENTS THAT WERE TRIED

|[ *Preset*
:< *Version*
|  *claude*
:  Claude Code 2.1.358
|  *codex*
:  Codex 0.177.4
|  *gemini*
:  Gemini CLI 0.72.0
|  *opencode*
:  OpenCode 1.19.5
|  *aider*
:  Not tried. The preset follows aider's manual.

Each was installed from npm, and ran as an ordinary user against a mock model. It
edited a file, ran the tests, committed and was resumed, and its shell did not find
the key. Each also ran on a terminal, and Claude Code and Codex ran with a made-up
login. The real services, a real login or refresh, and other installers were not tried.

# WRITING A PRESET

An agent is a preset, as in *sbxfs-presets*(7), with the key *agent*. The first of its
*programs* is the command. To change a shipped agent, start from the file that *sbxfs
presets* _NAME_ prints.

```
$ mkdir -p ~/.config/sbxfs/presets ~/.local/bin
$ cat >~/.config/sbxfs/presets/kit.yaml <<'END'
> programs: [kit]
> agent:
>   places: [~/.local/bin]
>   settings: [~/.kit.json]
>   keys:
>     - env: KIT_KEY
>       from: [KIT_KEY, {file: ~/.kit.json, field: auth.key}]
>       header: "authorization: Bearer {}"
>       url: https://api.example.com
>       url-env: KIT_URL
> END
$ echo '{"auth": {"key": "made-up-key"}, "theme": "dark"}' >~/.kit.json
$ install /bin/sh ~/.local/bin/kit
$ sbxfs agent kit -s task -- -c 'cat ~/.kit.json; echo $KIT_KEY | tee notes'
sbxfs: the new session task, a pinned draft, runs .../.local/bin/kit
sbxfs: it has the presets kit, secrets, and their hosts; ...
sbxfs: the key from .../.kit.json stays outside, and goes only to https://api.example.com
sbxfs: the session has its own copy of your settings
{
  "theme": "dark"
}
sbxfs-...-the-key-stays-outside
 notes | 1 + (new)
 1 file changed, 1 insertion(+), 0 deletions(-)
sbxfs: to choose what to keep: sbxfs review task
sbxfs: to go on: sbxfs agent kit -s task
```

Every key of *agent* is optional, and every path starts with _~/_. A _field_ is the
keys that lead to a value in a JSON, TOML or _.env_ file, or at the top of a YAML
file, with dots between them.

*places*
	Directories, with or without wildcards, in which to look for the program if it is
	not on the *PATH*.

*with*
	The presets of its runtime.

*start*
	A script for *sh*(1) that starts the agent in the sandbox, with the arguments in
	*"$@"*. Without it, the program is run as it is.

*history*, *resume*
	Paths, with or without wildcards, that show that a session has a conversation; and
	the arguments that go on with it. Without *history*, no session in which the agent
	has run is closed as unused.

*keys*
	A list of mappings. Of those with the same *env* or *url-env*, the first that is
	found counts.

	*env*, *header*, *url-env*, *url*
		As for a credential with *via*.

	*from*, *url-from*
		Where to look for the key, and for a URL in place of *url*, in order. Each
		entry is a variable, or {*file*: _path_, *field*: _field_}. With
		*names-variable: true*, the field holds a variable's name. Within _field_,
		{_other_} stands for the value of another field.

	*only-if*, *unless*
		More such lists, in which something must be found, or nothing.

	*set*
		Like *set* below, but only while this key is used.

*login*, *login-fields*
	The login's file. With *login-fields* it is a JSON file that is not shared. The
	session gets those of its entries that have such a field, and only these fields
	come back.

*settings*
	The files and directories to copy. An entry {*file*: _path_, *drop*: [_field_,
	...]} leaves out those fields and all below them. They may have wildcards, and
	{project} stands for the project's path. One that starts with *!* is an exception
	to those before it.

*set*
	Entries {*file*: _path_, *field*: _field_, *json*: _value_}, which are set in the
	session's JSON files at each start.

*moves*
	Entries such as {*path*: ~/.kit, *to*: $KIT_HOME}, for a variable with which the
	agent's files can be kept elsewhere.

# SEE ALSO

*sbxfs*(1), *sbxfs-config*(5), *sbxfs-drafts*(7), *sbxfs-network*(7),
*sbxfs-presets*(7)
