sbxfs-approvals(7)

# NAME

sbxfs-approvals - answer a session's questions, and change the policy while it runs

# DESCRIPTION

A session can read a path under an *ask* rule. A change to it fails at once with
EACCES, and becomes a question for the workspace's owner. Once that is approved,
the session can try again.

```
# policy.yaml
mounts:
  /project: {source: ., access: write}
rules:
  ask: [/project/Makefile]
```

```
$ export SBXFS_POLICY=$PWD/policy.yaml
$ sbxfs run -- sh -c 'echo "check: hello" >>Makefile'
sh: 1: cannot create Makefile: Permission denied
sbxfs: write /project/Makefile: not allowed without approval: run `sbxfs request /project/Makefile`, ...
$ sbxfs pending
ID    SESSION  STATE      AGE  TIMES  ACTION   PATH
1     default  pending   ...s      1  write    /project/Makefile
$ sbxfs approve 1
session default may now change /project/Makefile
$ sbxfs run -- sh -c 'sbxfs request Makefile && echo "check: hello" >>Makefile'
this session may change /project/Makefile
```

# COMMANDS

*sbxfs request* _PATH_
	For the session, in a sandbox or through a bare mount. Raises the question
	unless it is open already, and waits. Exits with 0 if the session may change
	_PATH_, and with 1 if the owner rejected it or the policy rules it out.

*sbxfs pending* [*-s* _SESSION_] [*--all*] [*--json*]
	Lists the open questions, and with *--all* the answered ones too.

*sbxfs approve* _ID_...
	Makes the path writable for that session alone, with all that is or comes
	to be below it. Other rules still hold there. Open questions about paths
	below it are settled too.

*sbxfs reject* _ID_...
	The session cannot raise that question again, but the owner can still
	approve it. Rejecting an approved question takes the approval back. That
	includes a *reload*, which deals with the files that are open.

*sbxfs watch* [*-s* _SESSION_] [*--json*]
	Lists the sessions, and then shows commands, changes, denials and questions
	as they come. On a terminal it offers the oldest question: *y* approves, *n*
	rejects, *q* ends. Pasted text is ignored, and so is a key within 0.3
	seconds of a new question. With *--json* each line is an object whose
	*event* is session, record or question.

# QUESTIONS

A session has one question for a path, however often it tries. Questions and
answers outlast a restart, and end when the session is closed. A session that
*--draft* or *--allow* made for one run may thus take its questions with it;
name it with *-s* to answer later.

Many tools save a file by renaming a new one over it. That takes an approval
for the new name too, if the rule covers it. Request the directory then.

Refused changes raise up to 50 open questions a session, and *sbxfs request* up
to 100. Further refusals are only logged. At most 32 requests of a session wait
at once; one more ends the oldest wait with *limit_exceeded*.

Nothing in a sandbox can answer a question. A bare mount confines nobody: a
process that runs as the owner outside a sandbox is the owner.

# LIVE POLICY

*sbxfs reload* [*--json*] puts the policy file in force for every session.
Starting a command or a mount does the same if the file has changed.

```
$ echo '  deny: [/project/hello.c]' >>policy.yaml
$ sbxfs reload
$ sbxfs run -q -- cat hello.c
cat: hello.c: Permission denied
$ echo '  deni: [README.md]' >>policy.yaml
$ sbxfs reload
sbxfs: .../policy.yaml:...: unknown key "deni"; did you mean "deny"?...
```

A bad policy changes nothing for running commands and mounts, and new ones are
refused until it is mended.

When *reload* returns, the new rules, allowlists and access modes hold for names
that the kernel had cached and for files that are open. A session whose profile
is gone is refused everything until the profile is back. Questions that no *ask*
rule covers any more are dropped, and whoever waits for one gets the new verdict.
A running sandbox keeps the network, environment, credentials and process limits
that it started with, and does not gain a mount.

The kernel serves a file in passthrough without asking the daemon. If one is open
or mapped with more access than the new policy gives, *reload* stops the sandbox
that holds it. For a bare mount it names the processes, and leaves it to the
owner to end them. *io: checked* turns passthrough off for a mount; see
*sbxfs-files*(7). Without passthrough, stores to a mapping no longer reach the
file, and reading one that is now denied raises SIGBUS.

# OPERATIONS

See *sbxfs-control*(7) for how to send them. Only the first is a session's; the
others are the owner's.

*approval.request* {*path*}
	Waits, and gives *approved*, *path* and *question*, which is null if there
	was no need to ask. A path that cannot be approved is *op_forbidden*.

*approval.list* {*session*, *all*}
	Gives *items* with *question*, *session*, *path*, *action*, *count*,
	*asked_ms* and *state*: pending, approved or rejected.

*approval.approve* {*question*}, *approval.reject* {*question*}
	Give the question as it then stands.

*policy.reload*
	Gives *holders*, each with *session*, *path*, the *pid* that opened or *mapped*
	it, and whether it was *stopped*; and the names of the *unusable* sessions.
	*sbxfs reload --json* adds *pids*, the processes that hold the file now.

# SEE ALSO

*sbxfs*(1), *sbxfs-policy*(5), *sbxfs-control*(7), *sbxfs-files*(7)
