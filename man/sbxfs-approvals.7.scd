sbxfs-approvals(7)

# NAME

sbxfs-approvals - answer a session's questions, and change the policy while it runs

# DESCRIPTION

A session can read a path under an *ask* rule. A change to such a path fails at
once with EACCES, and becomes a *question* for the workspace's owner. Once the
owner has approved the question, the session can try again.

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
sbxfs: hint: the owner answers in sbxfs watch, ...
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
	The session runs this command, in a sandbox or through a bare mount. It
	raises the question unless that is open already, and waits for the answer.
	Exits with 0 if the session may change _PATH_, and with 1 if the owner
	rejected it or the policy rules it out.

*sbxfs pending* [*-s* _SESSION_] [*--all*] [*--json*]
	Lists the open questions, and with *--all* the answered ones too.

*sbxfs approve* _ID_...
	Makes the path writable for that session alone, together with everything
	below it, including files that are made later. Other rules still apply there.
	Open questions about paths below it need no answer any more, and are dropped.

*sbxfs reject* _ID_...
	Refuses the question. The session cannot raise it again, but the owner can
	still approve it. Rejecting an approved question takes the approval back, and
	treats files that are open as *reload* does.

*sbxfs watch* [*-s* _SESSION_] [*--no-fold*] [*--json*]
	Lists the sessions, and then shows commands, changes, denials and questions
	as they come. On a terminal it prompts with the oldest question: *y*
	approves, *n* rejects, *q* quits. Pasted text is ignored, and so is a key
	within 0.3 seconds of a new question. With *--json* each line is an object
	whose *event* is session, record or question.

	On a terminal, what happens inside _.git_ and ignored directories is folded
	into counts, which appear at most a second late; see *log* in *sbxfs*(1).
	*--no-fold* lists every record.

# QUESTIONS

A session has one question for a path, however often it tries. Questions and
answers outlast a restart, and end when the session is closed. A session that
*--draft* or *--allow* made for one run may be closed when the run ends, so name
the session with *-s* if you want to answer later.

Many tools save a file by renaming a new one over it. If the rule covers the
temporary name, that name needs an approval too. In that case, request the
directory.

A refused change raises a question only while the session has fewer than 50 open
ones; for *sbxfs request* the limit is 100. Further refusals are only logged. At
most 32 requests of a session wait at once. If another arrives, the oldest fails
with *limit_exceeded*.

Nothing in a sandbox can answer a question. A process that uses a bare mount is
not in a sandbox, so if it runs as the owner, it can answer its own questions.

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

An invalid policy does not affect running commands and existing mounts. New
commands and mounts are refused until the file is corrected.

When *reload* returns, the new rules, allowlists and access modes hold for names
that the kernel had cached and for files that are open. A session whose profile
is gone is refused everything until the profile is back. Questions that no *ask*
rule covers any more are dropped, and a request that waits for such a question is
answered by the new policy. A running sandbox keeps the network, environment,
credentials and process limits that it started with, and does not gain a mount.

The kernel serves a file in passthrough without asking the daemon. If such a file
is open or mapped with more access than the new policy gives, *reload* stops the
sandbox that holds it. For a bare mount, *reload* only names the processes, and
the owner has to end them. *io: checked* turns passthrough off for a mount; see
*sbxfs-files*(7). Without passthrough, a mapping loses its access too: stores no
longer reach the file, and reading a mapping of a file that is now denied raises
SIGBUS.

# OPERATIONS

See *sbxfs-control*(7) for how to send them. A session may use
*approval.request*. Only the owner may use the others.

*approval.request* {*path*}
	Waits for the answer, and gives *approved*, *path* and *question*. *question*
	is null if there was no need to ask. If the path cannot be approved, the
	error is *op_forbidden*.

*approval.list* {*session*, *all*}
	Gives *items* with *question*, *session*, *path*, *action*, *count*,
	*asked_ms* and *state*: pending, approved or rejected.

*approval.approve* {*question*}, *approval.reject* {*question*}
	Answer the question, and give it with its new state.

*policy.reload*
	Gives *holders*, the files that are open or mapped with more access than the
	new policy gives. Each has *session*, *path*, the *pid* that opened or
	*mapped* the file, and whether its sandbox was *stopped*. Also gives
	*unusable*, the names of the sessions whose profile is gone. *sbxfs
	reload --json* adds *pids*, the processes that hold the file now.

# SEE ALSO

*sbxfs*(1), *sbxfs-policy*(5), *sbxfs-control*(7), *sbxfs-files*(7)
