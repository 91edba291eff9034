sbxfs-presets(7)

# NAME

sbxfs-presets - give a sandbox a toolchain, without its tokens

# DESCRIPTION

A sandbox has the system's programs, but none from your home directory. A preset
finds a toolchain wherever it is installed and shows it read-only, at its own
path. It leaves out the files in which the toolchain keeps tokens. These paths are
bound straight from the host, past the daemon, so they are as fast as outside the
sandbox and need no *io: cached*.

```
$ install -D /bin/echo ~/.cargo/bin/cargo
$ echo 'token = "..."' >~/.cargo/credentials.toml
$ PATH=~/.cargo/bin:$PATH
$ sbxfs run -- cargo build
sbxfs: cargo: command not found in the sandbox; the host has it at .../.cargo/bin/cargo: add --with rust
$ sbxfs run --with rust -- sh -c 'cargo build; ls ~/.cargo'
build
bin
```

Name presets with *--with*, with the key *with* of your config, or with *extends*
in a policy; see *sbxfs*(1) and *sbxfs-policy*(5). They apply alike to *run*, to
*exec* and to *sbxfs mcp*. They find tools by the caller's *PATH* and variables.
For *exec*, the caller is the command that started the workspace.

*sbxfs presets* lists the presets. *sbxfs presets* _NAME_ prints one, and then the
paths that it finds on this machine.

## Caches

A toolchain's cache, such as _~/.npm_, _~/.cargo/registry_ or _~/.m2_, lies in the
session's own home, so a job can neither read nor poison yours. It lasts as long
as the session, so name one with *-s* to keep the cache between runs.

A command that installs into the toolchain itself fails, as *npm install -g* and
*cargo install* do. Give it another place, with *--prefix* or *--root*.

## Network

A preset gives no network. If the sandbox has a list of hosts, from *--net* or a
profile, the preset's registries are added to that list. So *--with node --net
registry.npmjs.org* also admits Yarn's registry.

Your settings for a private registry or a mirror are absent, because they share a
file with your tokens. Give them with *--env*, or in the project's own files.

## Warnings

Without its preset, a toolchain in your home directory is missing, and the system's
copy may run in its place. *run* says so before the command starts, unless *-q* is
given:

```
sbxfs: node is /usr/bin/node in the sandbox, but /home/me/.nvm/versions/node/v22.1.0/bin/node on your PATH: add --with node
```

It warns of a toolchain if the command line names one of its programs. It warns of
every toolchain if the command may start anything: a shell without *-c*, a build
tool such as *make*, or a program that is not one of the system's own. If the command
exits with 127, *run* likewise names the toolchains that the sandbox lacks altogether.

# SHIPPED PRESETS

|[ *Preset*
:< *Tried*
:< *Covered, but not tried*
|  *node*
:  Node.js 26 in the directories of nvm, fnm 1.38 and mise 2026.4, npm 11, pnpm 10,
   Yarn 1.22, Bun 1.5
:  Volta, asdf, Corepack, Yarn 2 and later, _nvm.sh_ itself
|  *python*
:  Python 3.11 from pyenv 2.6 with pip and venv, uv 0.12, conda 26 with
   Python 3.15
:  Interpreters that uv downloads, pipx, Poetry, mamba, asdf, mise
|  *rust*
:  Rust 1.95 from rustup 1.29
:  Rust without rustup
|  *go*
:  Go 1.26
:  asdf, mise
|  *java*
:  OpenJDK 21, Maven 3.9 and Gradle 9.3 in SDKMAN's directories
:  The wrappers of Maven and Gradle, asdf, mise
|  *browser*
:  Debian's Chromium 156, alone and in the caches of Playwright 1.66 and
   Puppeteer 26
:  The builds that those two download, Google Chrome, Firefox, WebKit

Each tool that was tried built and tested a small project, as an ordinary user with
the tool in the home directory, with and without a draft. Packages came from local
files and servers, so the lists of hosts were not tried against the registries.

*node*, *python*, *go*, *java*
	The settings of mise are absent, because they may hold secrets. Use *mise
	activate*, which puts the tools themselves on the *PATH*, and not its shims.

*python*
	A project's _.venv_ works if its interpreter is on the *PATH*, or belongs to
	pyenv, uv, conda, asdf or mise. Add any other with *--read*. What
	*pip install --user* has installed on the host is there too, read-only.

*java*
	Maven's own _conf/settings.xml_ is absent too, and with it the mirror that blocks
	repositories without TLS. Gradle's wrapper downloads from GitHub, which the
	preset does not list.

*browser*
	A browser cannot build its own sandbox inside this one. Playwright does not ask
	for it, and the preset tells Puppeteer not to. Give Chromium itself
	*--no-sandbox*. Browser profiles are absent.

*secrets*
	This one shows nothing. It hides more names than the built-in policy does, such
	as _.envrc_, _.npmrc_, _.pypirc_, _.kube_ and Terraform's state, except inside
	_node_modules_ and _site-packages_.

*claude*, *codex*, *gemini*, *opencode*, *aider*, *agent-settings*
	These are for *sbxfs agent*; see *sbxfs-agents*(7). Under *run*, an agent's preset
	gives its program, variables and hosts, but no key, login or settings.

# WRITING A PRESET

Your own preset is the file _~/.config/sbxfs/presets/NAME.yaml_, or the same below
*$XDG_CONFIG_HOME*. It replaces a shipped preset of that name. No preset can be
called _builtin_.

```
$ mkdir -p ~/.config/sbxfs/presets
$ cat >~/.config/sbxfs/presets/kit.yaml <<'END'
> version: 1
> summary: The kit compiler
> programs: [kit]
> installation: {paths: [bin, lib]}
> hosts: [packages.example.org]
> END
$ install -D /bin/echo ~/kit-2/bin/kit
$ PATH=~/kit-2/bin:$PATH
$ sbxfs presets kit | tail -n 1
#   show .../kit-2/bin
$ sbxfs run --with kit -- kit hello
hello
```

A path starts with _/_, _~/_ or _$VARIABLE_, and may have the shell's wildcards
within a name. A path that does not exist, or whose variable is not an
absolute path, is passed over. Every key is optional, and a list has at most 256
entries.

*version*
	1.

*summary*
	One line for *sbxfs presets*.

*programs*
	Names to look for on the caller's *PATH*, with or without wildcards. The first
	program of each name is shown, and so is each symlink on the way to it. The first
	name stands for the toolchain in warnings.

*installation*
	What to show around each program and each of those symlinks. A program's
	installation is its directory or, if that directory's name ends in _bin_, the one
	above. The keys are:

	*paths*
		What to show of an installation, relative to it.

	*markers*
		Relative paths of which a directory must have one to count as an
		installation. Without this key, any directory counts.

	*places*
		More installations, such as _~/.pyenv/versions/\*_.

	*hide*
		Like *hide* below, but relative to each installation.

*paths*
	More files and directories to show.

*hide*
	Files and directories that hold tokens, without wildcards. No preset of the run
	shows them. A directory that holds one is shown entry by entry, so the file stays
	absent if the host creates or replaces it during a run. In a system directory
	the file is masked, as *sbxfs-sandbox*(7) describes.

*env*
	*set* maps names to values. A value that starts with _~/_ or _$VARIABLE_ is
	expanded, and is left out if the variable is not an absolute path.
	*set-with-proxy* is the same, but only for a sandbox with a list of hosts. *pass*
	lists variables to take from the caller, whose values override those. The
	profile's *env* and *--env* override all three.

*hosts*
	Entries for the network list.

*quiet-hosts*
	Hosts that are refused without a question; see *sbxfs-approvals*(7).

*credentials*
	As in *sbxfs-policy*(5). A run with the preset gets all of them. If a policy file
	extends the preset and has *profiles*, each profile gets those that it lists.

*rules*
	As in *sbxfs-policy*(5). They hold in the workspace, and not in what a preset
	shows.

*agent*
	Makes it an agent for *sbxfs agent*; see *sbxfs-agents*(7).

## What a preset never shows

- A source, a *--write* path, the state directory or a mount of sbxfs, nor what a
  symlink in one of these leads to. A job could have made that link. An entry of
  the *PATH* that lies there is passed over. No file's content, such as that of a
  project's _.nvmrc_, decides what is shown.
- The home directory, a directory above it, _~/.local_, _~/.local/share_,
  _~/.local/state_, _~/.config_, _~/.cache_, or the whole of a directory such as
  _/opt_ or _/tmp_. Of _~/bin_ and _~/.local/bin_, the shipped presets show only
  their own programs.
- A part of an installation that is a symlink to something outside it.
- Anything in the place of a mount, or of a *--read* or *--write* path.

*sbxfs presets* _NAME_ marks a path that it leaves out for one of the first three
reasons with _skip_. The presets of a run can show 400 paths in all.

# JSON

*sbxfs presets --json* prints *presets*, a list of objects with *name*, *summary*,
*file* and *shipped*. With a name it prints one such object, which also has *rules*
(each with *kind*, *pattern* and *line*) and *items*. An item has *kind*, *text*,
*detail* and *line*:

|[ *kind*
:< *text*
:< *detail*
|  show
:  A path in the sandbox
:  Its real path on the host
|  link
:  A symlink in the sandbox
:  Its target
|  hide
:  A real path, which need not exist
:  null
|  skip
:  A path that is not shown
:  The reason
|  set, set-with-proxy
:  A variable
:  Its value
|  pass
:  A variable
:  null
|  host
:  An entry for the network list
:  null

# SEE ALSO

*sbxfs*(1), *sbxfs-policy*(5), *sbxfs-sandbox*(7)
