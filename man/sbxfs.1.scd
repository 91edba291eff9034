sbxfs(1)

# NAME

sbxfs - give a half-trusted job its own policed view of a workspace

# SYNOPSIS

*sbxfs run* [_OPTION_]... [*--*] [_COMMAND_ [_ARG_]...]

*sbxfs* _SUBCOMMAND_ [_OPTION_]... [_ARGUMENT_]...

*sbxfs* *--help* | *--version*

# DESCRIPTION

sbxfs runs a job, such as a coding agent, a build or a CI step, in a sandbox
whose files come through a FUSE filesystem. That checks each access against a
policy, explains what it refuses, and records what changed.

It needs no set-up. In a git repository, a job can build and commit, but finds
no secrets and cannot plant a hook:

```
$ sbxfs run -- sh -c 'make -s && ./hello; cat .env'
hello
cat: .env: No such file or directory
$ sbxfs run -q -- touch .git/hooks/pre-commit
touch: cannot touch '.git/hooks/pre-commit': Permission denied
$ sbxfs log --denied
...
...pre-commit...
```

If *run* does not start, *sbxfs doctor* names what the host lacks, and the fix.

# CONCEPTS

*workspace*
	One policy, its stored state, and the processes that serve it. These start
	on first use, and end after a minute with no work, no bare mount and no data
	in a memory mount. The state directory and the policy's real path identify
	it.

*policy*
	A YAML file of mounts, rules and profiles; see *sbxfs-policy*(5). It is the
	file given with *-p*, else *$SBXFS_POLICY*, else the *built-in policy*, which
	serves the git worktree around the current directory, else that directory.
	*-p* with a directory serves that one under the built-in policy.

*mount*
	A subtree of the workspace, such as _/project_, backed by a host directory,
	by memory, or by a folder that is private to each session. A *bare mount* is
	something else: a session's view mounted on the host, with no sandbox. See
	*mount.fuse.sbxfs*(8).

*profile*
	An allowlist, rules, a network and limits, named in the policy.

*session*
	A named, lasting view of the workspace under one profile, with its own home
	directory and history, and perhaps a draft.

*run*
	One piece of work in a session, with its own _/tmp_, inbox and outbox.

*owner*
	The user who started the workspace. Nobody else can widen what a session may
	do.

# CHOOSING THE SESSION

The session is the one named by *-s*. Without that, *--draft* or *--allow* makes
a fresh session, which is removed after the run unless its draft holds changes.
Otherwise it is the session named like the profile.

The profile of a new session is *--profile*, else the one named like the
session, else *default*. If the policy has no such profile, the error lists those
that it has.

A session keeps its profile, allowlist and draft. Its name alone reopens it, and
asking for it with other settings is an error.

```
$ sbxfs run -s notes --allow "$PWD/README.md" -- \\
    sh -c 'echo "Run make." >>README.md'
$ sbxfs run -s notes -- cat hello.c
cat: hello.c: Permission denied
sbxfs: read .../hello.c: not allowed: ...
$ sbxfs run -s notes --draft -- true
sbxfs: ...notes...
$ sbxfs close notes
```

# COMMON OPTIONS

*-h*, *--help*
	Describes the subcommand and its options.

*-p*, *--policy* _POLICY_
	Names the workspace, for each subcommand that acts on one.

*--json*
	Prints JSON, for each subcommand that reports. Scripts should use it: the
	other output is for people, and escapes control characters in names.

A _TIME_ is seconds, or numbers with *ms*, *s*, *m*, *h* or *d*. Colour, progress
and the pager appear only on a terminal.

# RUNNING COMMANDS

*sbxfs run* [_OPTION_]... [*--*] [_COMMAND_ [_ARG_]...]
	Runs _COMMAND_, or a shell, in the sandbox of *sbxfs-sandbox*(7). Afterwards
	it lists on standard error what the policy refused.

	*-s*, *--session* _SESSION_; *--profile* _NAME_
		See *CHOOSING THE SESSION*.

	*--allow* _PATH_[*=read*|*=write*]
		Narrows a new session to these workspace paths. It never widens the profile.

	*--draft*
		Sends a new session's changes to a draft, and leaves the sources as they
		are; see *sbxfs-drafts*(7).

	*--read* _PATH_, *--write* _PATH_
		Adds a host file or directory at its own path, for this run. Only under
		the built-in policy.

	*--net* *none*|*host*|_HOST_[:_PORT_]
		No network, which is the default; the host's; or a proxy that admits
		these hosts. With a policy file, only *none*.

	*--env* _NAME_[=_VALUE_]
		Passes on or sets a variable. Few others reach the command.

	*-C*, *--directory* _DIR_
		Starts in this directory of the sandbox.

	*--timeout* _TIME_
		Ends the command after this long; 0 for never.

	*--in* _FILE_, *--out* _DIR_
		Copies a file to the run's inbox, and delivers its outbox to a
		directory; see *sbxfs-boxes*(7).

	*--learn*
		Records the session's reads, for *sbxfs learn*.

	*--keep-children*
		Lets the command's children outlive it and the caller.

	*-q*, *--quiet*
		Lists no denials, and shows no progress.

	*--allow*, *--read*, *--write*, *--net*, *--env* and *--in* may be repeated.

*sbxfs doctor*
	Tries each thing that sbxfs needs of the host, and says how to fix what is
	missing. Exits with 1 if anything is. It makes and removes a real mount in the
	state directory.

# POLICIES

See *sbxfs-policy*(5).

*sbxfs init*
	Prints a commented policy to start from.

*sbxfs check* [*--strict*] _POLICY_
	Validates a policy, and warns of what its rules cannot protect. With
	*--strict* a warning is a failure.

*sbxfs why* [*-s* _SESSION_] [*--profile* _NAME_] [*--write*] _PATH_
	Gives the verdict on reading or changing a path, and the policy's line behind
	it. Exits with 0 if it is allowed, and with 1 if not.

*sbxfs learn* _SESSION_
	Prints the narrowest profile that covers what the session did.

# THE WORKSPACE

*sbxfs status*
	Shows whether the workspace runs, and what it holds. It does not start it. It
	also lists the folders of results that were not delivered; see
	*sbxfs-boxes*(7).

*sbxfs sessions*
	Lists the sessions.

*sbxfs log* [*-s* _SESSION_] [*--denied*] [*--since* _TIME_] [*--follow*] [*--clear*]
	Prints the audit log: denials, changes, commands, and what was applied or
	discarded. *--since* also takes
	_YYYY-MM-DD_ [_HH:MM_[_:SS_]]. *--json* prints one object a line. *--clear*
	deletes the records of the session that *-s* names.

*sbxfs close* [*--force*] _SESSION_
	Kills the session's commands, and removes its mounts, home and private files.
	Its log is kept for thirty days. A draft that holds changes needs *--force*.

*sbxfs sync*
	Returns once every change made on the host shows in every session. *run* does
	that by itself; see *sbxfs-files*(7).

*sbxfs serve*
	Serves the workspace in the foreground, and never ends from idleness. The unit
	*sbxfs@*_NAME_*.service* does this for _/etc/sbxfs/NAME.yaml_.

*sbxfs stop*
	Ends the workspace, and waits for that. Commands are killed, mounts go, and
	memory mounts are emptied. Sessions, drafts and the log stay.

# DRAFTS

See *sbxfs-drafts*(7).

*sbxfs diff* [*--stat*|*--name-status*] _SESSION_ [_PATH_]...
	Shows a draft's changes as a patch. *--stat* points out those that can run
	code on the host.

*sbxfs apply* [*--branch* _NAME_ [*--from* _REF_]] _SESSION_ [_PATH_]...
	Merges the changes into the source, all or none; or brings the draft's
	commits in as a new branch.

*sbxfs discard* _SESSION_ [_PATH_]...
	Drops the changes.

# APPROVALS AND LIVE POLICY

See *sbxfs-approvals*(7).

*sbxfs watch* [*-s* _SESSION_]
	Follows sessions, changes, denials and questions, and takes y or n.

*sbxfs pending* [*-s* _SESSION_] [*--all*]
	Lists the questions that *ask* rules have raised.

*sbxfs approve* _ID_...
	Lets the session change the path that it asked about.

*sbxfs reject* _ID_...
	Refuses a question, or takes an approval back.

*sbxfs reload*
	Puts a changed policy in force for the running sessions.

# INSIDE A SESSION

*sbxfs request* _PATH_
	Asks to change a path under an *ask* rule, and waits for the answer.

*sbxfs put* [*--name* _NAME_] _FILE_...
	Copies files to the run's outbox.

*sbxfs export* [_PATH_]...
	Offers the outbox, or the named files, to whoever started the run.

# PROGRAMS AND AGENTS

See *sbxfs-control*(7).

*sbxfs ctl* [_REQUEST_]
	Sends one JSON request, or those on standard input, and prints the replies
	and events.

*sbxfs mcp* [_OPTION_]...
	Serves one session over the Model Context Protocol, on standard input and
	output. It takes *-s*, *--profile*, *--allow*, *--draft*, *--read*, *--write*,
	*--net* and *-C* as *run* does.

# OTHER MACHINES

*sbxfs-protocol*(7) has these with their options.

*sbxfs hub serve*
	Passes applications' requests to runners.

*sbxfs hub enrol* _NAME_
	Adds a runner, and writes its config.

*sbxfs hub client* _NAME_
	Adds an application and prints its token, or changes its grant.

*sbxfs hub runners*
	Lists the runners.

*sbxfs hub send* _RUNNER_|*any* _REQUEST_
	Sends one request to a runner.

*sbxfs hub revoke* _NAME_
	Shuts out a runner or an application.

*sbxfs runner* *-c* _CONFIG_
	Offers a workspace to a hub, by dialling out to it.

# SHELLS

*sbxfs completions* *bash*|*zsh*|*fish*
	Prints a completion script. *make install* and the Debian package put these
	in place.

# EXIT STATUS

0 for success, 1 if sbxfs refused or failed, 2 for a usage error.

*run* exits with the command's code; with 128+_N_ if signal _N_ ended it, 124
on timeout, 125 if sbxfs itself failed, 126 if the command cannot be run, and 127
if it was not found.

# ENVIRONMENT

*SBXFS_POLICY*
	The policy, where there is no *-p*.

*SBXFS_STATE_DIR*
	The state directory; see *FILES*.

*SBXFS_IDLE_TIMEOUT*
	How long a workspace that this command starts waits for work before it ends.
	The default is *1m*; 0 means for ever.

*SBXFS_NO_PASSTHROUGH*
	If set, a workspace that this command starts does not use the kernel's FUSE
	passthrough; see *sbxfs-files*(7).

*SBXFS_HUB_URL*, *SBXFS_HUB_TOKEN*, *SBXFS_HUB_CA*
	The hub that *hub send* and *hub runners* ask.

*NO_COLOR*, *PAGER*
	Turn colour off, and choose the pager of *diff*.

*sbxfs-sandbox*(7) lists the variables that a command gets.

# FILES

The state directory is *$SBXFS_STATE_DIR*, else _/var/lib/sbxfs_ for root, else
_$XDG_STATE_HOME/sbxfs_, else _~/.local/state/sbxfs_. It must belong to the
caller, and nobody else may write to it. It has a folder for each workspace, with
the sessions' homes and drafts, the audit log, and _keeper.log_, which has the
messages of the workspace's processes. To forget a workspace, stop it and remove
its folder.

Every stored format has a version. One that a later sbxfs wrote is refused
untouched.

## A full disk

Drafts, homes and each run's _/tmp_ lie in the state directory, so a job can fill
its disk unless its profile has a *disk* limit. No new work starts while the audit
log cannot be written.

Freeing space needs a little space. For that, the folder _reserve_ of the state
directory holds 32 MiB and 512 inodes. On a small disk it holds an eighth of the
bytes and a quarter of the inodes at most, and under 4 MiB nothing. On a full disk:

- *discard*, *apply*, *close* and *log --clear* borrow half of the reserve while
  they run. *sessions*, *diff* and *stop* work too, and *log* shows what could be
  stored.
- A quarter of it is released so that a job can start and remove files. Once
  anything has used that up, no job starts until the owner has made room.

The reserve fills again when there is room. Stop a job that is still writing
before you use these commands, or it may take what they borrow; *close --force*
does that by itself. *apply*, and *discard* with a path, need room for the
directories of what stays in the draft, so if those are many, remove files
with a job first. A file system that compresses or snapshots its data, such as
ZFS, may not keep the reserve's room.

## A state directory on a network

A home directory is often on NFS or the like. sbxfs works there if the file system
has Unix sockets and locks, and otherwise refuses to start; drafts need more, see
*sbxfs-drafts*(7). On a network or FUSE file system a running workspace locks its
databases against every other program, because SQLite cannot share them there.

One machine at a time can run a workspace, and only the locks keep a second one
out. If they do not reach other machines, as with sshfs or NFS's *nolock*, give
each machine its own *SBXFS_STATE_DIR*. A local disk is also much faster, since
the sessions' homes and _/tmp_ lie in the state directory.

# SEE ALSO

*sbxfs-policy*(5), *sbxfs-sandbox*(7), *sbxfs-files*(7), *sbxfs-drafts*(7),
*sbxfs-approvals*(7), *sbxfs-control*(7), *sbxfs-boxes*(7), *sbxfs-protocol*(7),
*mount.fuse.sbxfs*(8)

_SECURITY.md_, installed with the documentation, says what sbxfs protects and
what it does not.
