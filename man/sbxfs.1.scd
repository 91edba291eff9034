sbxfs(1)

# NAME

sbxfs - give a half-trusted job its own policed view of a workspace

# SYNOPSIS

*sbxfs run* [_OPTION_]... [*--*] [_COMMAND_ [_ARG_]...]

*sbxfs agent* _NAME_ [_OPTION_]... [*--* _ARGUMENT_...]

*sbxfs* _SUBCOMMAND_ [_OPTION_]... [_ARGUMENT_]...

*sbxfs* *--help* | *--version*

# DESCRIPTION

sbxfs runs a job, such as a coding agent, a build or a CI step, in a sandbox
whose files come through a FUSE filesystem. The filesystem checks each access
against a policy, explains what it refuses, and records what changed.

sbxfs needs no set-up. In a git repository, a job can build and commit, but finds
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
	One policy, its stored state, and the processes that serve it. The processes
	start on first use, and end after a minute with no work, no bare mount and no
	data in a memory mount. A workspace is identified by the state directory and
	the policy's real path.

*policy*
	A YAML file of mounts, rules and profiles; see *sbxfs-policy*(5). A command
	uses the file given with *-p*, else *$SBXFS_POLICY*, else the *built-in
	policy*. The built-in policy serves the git worktree around the current
	directory or, outside a worktree, the current directory itself. If *-p* names
	a directory, the built-in policy serves that directory.

*mount*
	A subtree of the workspace, such as _/project_, backed by a host directory
	(its *source*), by memory, or by a directory that is private to each session.

*bare mount*
	A session's view of the workspace, mounted on the host with no sandbox. See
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

*daemon*, *sidecar*, *keeper*
	The workspace's processes. The daemon serves files, the sidecar serves
	requests, and the keeper starts both.

# CHOOSING THE SESSION

*-s* names the session. Without *-s*, *--draft* or *--allow* makes a fresh
session, which is removed after the run unless its draft holds changes. With none
of these options, the command uses the session that has the same name as the
profile. A profile's keys *draft* and *pin* act as *--draft* and *--pin*.

A mistyped name makes a new session. If that session has no draft while others do,
and standard error is a terminal, *run* says so before it starts the command, and
names the draft with the nearest name.

A new session gets the profile given with *--profile*, else the profile that has
the same name as the session, else *default*. If the policy has no such profile,
the error lists the policy's profiles.

A session keeps its profile, allowlist and draft. To reopen it, give only its
name. Asking for it with different settings is an error.

```
$ sbxfs run -s notes --allow "$PWD/README.md" -- \\
    sh -c 'echo "Run make." >>README.md'
$ sbxfs run -s notes -- cat hello.c
cat: hello.c: Permission denied
sbxfs: read .../hello.c: not allowed: ...
sbxfs: hint: start a new session that also has --allow .../hello.c=read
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

	*--pin*
		Implies *--draft*, and lays the draft over a snapshot of the sources, so
		that the host's later changes do not show in it.

	*--with* _PRESET_
		Adds a toolchain, or more rules; see *sbxfs-presets*(7).

	*--hide* _PATTERN_, *--show* _PATTERN_
		*--hide* hides more files. *--show* lifts a built-in secret rule.

	*--save*
		Makes the session remember this run's flags. For these three and the
		config, see *sbxfs-config*(5).

	*--io* *direct*|*cached*
		With *cached*, the command opens the files of a draft or a read-only mount
		without asking the daemon, which is much faster. *direct* turns that off
		where a policy, the config or a saved flag asks for it. See *Cached I/O* in
		*sbxfs-sandbox*(7).

	*--read* _PATH_, *--write* _PATH_
		Adds a host file or directory at its own path, for this run. These
		options work only under the built-in policy.

	*--net* *none*|*host*|_HOST_[:_PORT_]
		Gives the command no network (the default), the host's network, or only
		the named hosts; see *sbxfs-network*(7). With a policy file, only *none*
		is accepted.

	*--ask-net*
		Makes each host that is not listed a question for you; see
		*sbxfs-approvals*(7).

	*--socket* _PATH_, *--ssh-agent*
		Lets the command connect to one Unix socket of the host, or to your SSH
		agent; see *sbxfs-network*(7). A policy file has the keys *ask-net*,
		*sockets* and *ssh-agent* in place of these three options.

	*--publish* [_HOSTPORT_:]_PORT_
		Lets the host reach a server at _PORT_ in the sandbox, at _HOSTPORT_ (or
		the same port) of the host's loopback. A policy file has the key
		*publish* instead.

	*--env* _NAME_[=_VALUE_]
		Passes on or sets a variable. Few of the caller's variables reach the
		command otherwise.

	*-C*, *--directory* _DIR_
		Starts in this directory of the sandbox.

	*--timeout* _TIME_
		Ends the command after this long. 0 means no timeout.

	*--in* _FILE_, *--out* _DIR_
		*--in* copies a file to the run's inbox. *--out* delivers the run's
		outbox to a directory; see *sbxfs-boxes*(7).

	*--learn*
		Records the session's reads, for *sbxfs learn*.

	*--keep-children*
		Lets the command's children keep running after the command and *sbxfs
		run* have ended.

	*-q*, *--quiet*
		Lists no denials, and shows no progress and no warnings.

	*--allow*, *--with*, *--hide*, *--show*, *--read*, *--write*, *--net*,
	*--socket*, *--publish*, *--env* and *--in* may be repeated.

*sbxfs agent* _NAME_ [*--direct*] [_OPTION_]... [*--* _ARGUMENT_...]
	Runs a coding agent, such as *claude* or *codex*, in a pinned draft and with its
	key outside the sandbox; see *sbxfs-agents*(7). With *--direct*, the agent works
	on the real files. It takes *-s*, *--profile*, *--allow*, *--draft*, *--pin*,
	*--io*, *--with*, *--hide*, *--show*, *--save*, *--read*, *--write*, *--net*,
	*--ask-net*, *--socket*, *--ssh-agent*, *--publish*, *-C*, *--env*, *--timeout*,
	*--in*, *--out*, *--learn*, *--keep-children* and *-q* as *run* does.

*sbxfs doctor*
	Tries each thing that sbxfs needs of the host, and says how to fix what is
	missing. One of the checks makes and removes a real mount in the state
	directory. Exits with 1 if anything is missing. In a container it also names
	the Kubernetes field and the docker or podman flag that gives each thing,
	which *--json* has as *kubernetes* and *docker*; see *sbxfs-kubernetes*(7).

# POLICIES

See *sbxfs-policy*(5).

*sbxfs init*
	Prints a commented policy to start from.

*sbxfs check* [*--strict*] [*--effective*] _POLICY_
	Validates a policy, and warns of what its rules cannot protect. With
	*--strict* a warning is a failure. For a directory it checks the built-in
	policy with your config. *--effective* prints everything in force, and where
	each line came from; _POLICY_ may then be left out.

*sbxfs why* [*-s* _SESSION_] [*--profile* _NAME_] [*--write*] _PATH_
	Says whether the session may read a path, or with *--write* change it, and
	shows the line of the policy that decides. A refusal has a *hint* on how to lift
	it. Exits with 0 if the access is allowed, and with 1 if not.

*sbxfs learn* _SESSION_
	Prints the narrowest profile that covers what the session did.

*sbxfs presets* [_NAME_]
	Lists the presets, or prints one and what it finds on this machine; see
	*sbxfs-presets*(7).

# THE WORKSPACE

*sbxfs status*
	Shows whether the workspace is running and what it holds, without starting
	it. Also lists the directories of results that were not delivered; see
	*sbxfs-boxes*(7).

*sbxfs sessions* [*--all*]
	Lists the sessions. For a draft it gives two counts, unless they are 0:
	*changes* are those that *diff* lists, and *commits* are those that no ref on
	the host leads to. A count is *?* if the draft cannot be read within 5
	seconds, and standard error then says why. With *--json*, each of the *items*
	has the fields of *session.list* in *sbxfs-control*(7), and *changes* and
	*commits*, which are null if they are unknown or the session has no draft.

	*--all* lists every workspace in the state directory, and starts none. The
	sessions of one that is not running have the state *stopped*. With *--json* it
	prints *workspaces*, each with *policy*, *builtin*, *state* and *running* as
	*status* has them, and *items*. *policy* is null for a workspace whose last
	start failed. If a workspace cannot be read, its *items* is null and the exit
	code is 1.

*sbxfs log* [*-s* _SESSION_] [*--denied*] [*--since* _TIME_] [*--follow*] [*--no-fold*] [*--clear*]
	Prints the audit log: denials, changes, commands, and what was applied or
	discarded. *--since* also takes
	_YYYY-MM-DD_ [_HH:MM_[_:SS_]]. *--json* prints one object a line. *--clear*
	deletes the records of the session that *-s* names.

	On a terminal, successive changes or reads inside a _.git_ or an ignored
	directory are folded into one count for each directory, unless you give
	*--no-fold*. The ignore files that the host has now decide, not a draft's.
	Denials are never folded, nor are git's hooks and config, nor a rename that
	leads into or out of such a directory.

*sbxfs close* [*--force*] _SESSION_
	Kills the session's commands, and removes its mounts, home and private files.
	The session's log is kept for thirty days. A draft that holds changes needs
	*--force*.

*sbxfs sync*
	Waits until every change made on the host is visible in every session. You do
	not need it before *run*; see *sbxfs-files*(7).

*sbxfs serve*
	Serves the workspace in the foreground, with no idle timeout. The unit
	*sbxfs@*_NAME_*.service* does this for _/etc/sbxfs/NAME.yaml_.

*sbxfs stop*
	Stops the workspace, and waits until it has ended. Commands are killed,
	mounts are removed, and memory mounts are emptied. Sessions, drafts and the
	log stay.

# DRAFTS

See *sbxfs-drafts*(7).

*sbxfs diff* [*--stat*|*--name-status*] [*--against* _SESSION_[*@*_CHECKPOINT_]] _SESSION_[*@*_CHECKPOINT_] [_PATH_]...
	Shows the changes of a draft or checkpoint as a patch. *--stat* points out the
	changes that can run code on the host. *--against* compares with another draft
	or checkpoint, and not with the source.

*sbxfs review* _SESSION_ [_PATH_]...
	Shows a draft's changes on the terminal. You keep or drop each file or hunk,
	and choose a side of each conflict. What you leave undecided stays in the
	draft.

*sbxfs apply* [*--dry-run*] [*--markers*|*--branch* _NAME_ [*--from* _REF_]] [*--digest* _DIGEST_] _SESSION_ [_PATH_]...
	Merges a draft's changes into the source, either all of them or none.
	*--markers* writes conflict markers where both changed the same lines. With
	*--branch*, it makes a new branch from the draft's commits instead.
	*--dry-run* says what would happen, and changes nothing. *--digest* refuses if
	the draft has changed since the *diff --json* that gave _DIGEST_.

*sbxfs discard* [*--digest* _DIGEST_] _SESSION_ [_PATH_]...
	Drops a draft's changes. *--digest* is as for *apply*.

*sbxfs update* _SESSION_
	Brings what the source has now into a pinned draft, and replays the session's
	commits on the host's. On a conflict it changes nothing.

*sbxfs undo* [*--into* _SESSION_|*--forget*]
	Takes back the last *apply* or *discard*, and may be repeated. *--into* puts
	the work into another session's draft. *--forget* undoes nothing, and drops
	what was kept for it.

*sbxfs checkpoint* [_SESSION_] [_NAME_]
	Saves a whole draft as it is now, and pins it. A pinned draft also gets a
	checkpoint after each command that changes it. Inside a sandbox, leave
	_SESSION_ out.

*sbxfs checkpoints* [*--remove* _CHECKPOINT_] [_SESSION_]
	Lists a draft's checkpoints, or removes one. A _CHECKPOINT_ is a number or a
	name.

*sbxfs rewind* _SESSION_ _CHECKPOINT_
	Puts a draft back as it was at a checkpoint. It takes one first, so another
	*rewind* can take it back.

*sbxfs fork* _SESSION_[*@*_CHECKPOINT_] _NEW_
	Makes a session whose draft starts as a copy of a draft or checkpoint.

*sbxfs open* [*--trust*] _SESSION_ [_DIR_]
	Mounts a draft on the host for an editor, and prints where. Without *--trust*,
	git refuses the repositories there, and no file there can be executed. Unmount
	it with *fusermount3 -u*.

*sbxfs gc* [*--dry-run*]
	Removes expired checkpoints and undo records, unused snapshots, and workspaces
	whose source is gone, in the whole state directory. It never removes unapplied
	work.

# APPROVALS AND LIVE POLICY

See *sbxfs-approvals*(7).

*sbxfs watch* [*-s* _SESSION_] [*--no-fold*]
	Shows sessions, changes, denials and questions as they come, folded as in
	*log*. Press *y* or *n* to answer a question.

*sbxfs pending* [*-s* _SESSION_] [*--all*]
	Lists the questions that *ask* rules and *--ask-net* have raised.

*sbxfs approve* _ID_...
	Gives the session the path or host that it asked about.

*sbxfs reject* _ID_...
	Refuses a question, or takes an approval back.

*sbxfs reload*
	Puts a changed policy in force for the running sessions.

# INSIDE A SESSION

*sbxfs request* _PATH_ | *--net* _HOST_[:_PORT_]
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
	output. It takes *-s*, *--profile*, *--allow*, *--draft*, *--pin*, *--io*,
	*--with*, *--hide*, *--show*, *--save*, *--read*, *--write*, *--net*, *--ask-net*,
	*--socket*, *--ssh-agent*, *--publish* and *-C* as *run* does.

# OTHER MACHINES

*sbxfs-protocol*(7) describes these commands and their options.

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
	Revokes the access of a runner or an application.

*sbxfs hub remove* _NAME_
	Forgets a runner, so that its name is free.

*sbxfs runner* *-c* _CONFIG_ [*--check* *live*|*ready*]
	Offers a workspace to a hub, by dialling out to it. With *--check*, it
	probes the runner that is running.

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
	The policy to use if *-p* is not given.

*SBXFS_STATE_DIR*
	The state directory; see *FILES*.

*SBXFS_IDLE_TIMEOUT*
	How long a workspace that this command starts waits for work before it ends.
	The default is *1m*; 0 means for ever.

*SBXFS_NO_PASSTHROUGH*
	If 1, a workspace that this command starts does not use the kernel's FUSE
	passthrough; see *sbxfs-files*(7).

*SBXFS_SAME_CPU*
	If *never*, a workspace that this command starts does not move its threads to the
	processors of their callers; see *sbxfs-files*(7).

*SBXFS_HUB_URL*, *SBXFS_HUB_TOKEN*, *SBXFS_HUB_CA*
	The URL, token and certificate authority with which *hub send* and *hub
	runners* reach a hub.

*NO_COLOR*, *PAGER*
	*NO_COLOR* turns colour off. *PAGER* chooses the pager of *diff*.

*sbxfs-sandbox*(7) lists the variables that a command gets.

# FILES

Your config and presets lie in _$XDG_CONFIG_HOME/sbxfs_, by default
_~/.config/sbxfs_; see *sbxfs-config*(5).

The state directory is *$SBXFS_STATE_DIR*, else _/var/lib/sbxfs_ for root, else
_$XDG_STATE_HOME/sbxfs_, else _~/.local/state/sbxfs_. It must belong to the
caller, and nobody else may write to it. It has a subdirectory for each
workspace, which holds the sessions' homes and drafts, the audit log, and the
messages of the workspace's processes in _keeper.log_. To delete a workspace,
stop it and remove its subdirectory.

Every stored format has a version. sbxfs refuses a format that is newer than it
knows, and leaves the data unchanged.

## A full disk

Drafts, homes and each run's _/tmp_ lie in the state directory, so a job can fill
its disk unless its profile has a *disk* limit. No new work starts while the audit
log cannot be written.

The commands that free space need a little space themselves, so sbxfs keeps
32 MiB and 512 inodes allocated in the subdirectory _reserve_. On a small disk it
takes at most an eighth of the bytes and a quarter of the inodes, and on a disk
under 4 MiB it takes nothing. When the disk is full:

- *discard*, *apply*, *undo*, *rewind*, *checkpoints --remove*, *close* and
  *log --clear* borrow half of the reserve while they run. An *apply* or *discard* then keeps nothing for *undo*.
  *sessions*, *diff* and *stop* work too, and *log* shows what could be
  stored.
- A quarter of the reserve is released, so that a job can start and remove files.
  Once that quarter is used up, no job starts until the owner has made room.

sbxfs refills the reserve when there is room. Stop a job that is still writing
before you use these commands, or the job may take the space that they borrow;
*close --force* stops it for you. *apply*, and *discard* with a path, need room
for the directories that stay in the draft. If there are many of those, first run
a job that removes files. On a file system that compresses or snapshots its data,
such as ZFS, the reserve may not hold any real space.

## A state directory on a network

The state directory can be on a network file system such as NFS, if that has Unix
sockets and locks. Otherwise sbxfs refuses to start. Drafts have further needs;
see *sbxfs-drafts*(7). On a network or FUSE file system, a running workspace
locks its databases against every other program, because SQLite cannot share them
there.

Only one machine at a time may run a workspace, and sbxfs relies on file locks to
ensure that. If locks do not reach other machines, as with sshfs or NFS's
*nolock*, give each machine its own *SBXFS_STATE_DIR*. A local disk is also much
faster, since the sessions' homes and _/tmp_ lie in the state directory.

# SEE ALSO

*sbxfs-agents*(7), *sbxfs-config*(5), *sbxfs-policy*(5), *sbxfs-sandbox*(7), *sbxfs-network*(7),
*sbxfs-files*(7),
*sbxfs-drafts*(7), *sbxfs-git*(7), *sbxfs-presets*(7),
*sbxfs-approvals*(7), *sbxfs-control*(7), *sbxfs-boxes*(7), *sbxfs-protocol*(7),
*sbxfs-kubernetes*(7), *mount.fuse.sbxfs*(8)

_SECURITY.md_, installed with the documentation, says what sbxfs protects and
what it does not.
