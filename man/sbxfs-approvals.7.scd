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

*sbxfs request --net* _HOST_[:_PORT_]
	The same for a host, in a sandbox; see HOSTS.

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

A session has one question for a path or host, however often it tries. Questions and
answers outlast a restart, and end when the session is closed. A session that
*--draft* or *--allow* made for one run may be closed when the run ends, so name
the session with *-s* if you want to answer later.

Many tools save a file by renaming a new one over it. If the rule covers the
temporary name, that name needs an approval too. In that case, request the
directory.

A refusal raises a question only while the session has fewer than 50 open
ones; for *sbxfs request* the limit is 100. Further refusals are only logged. At
most 32 requests of a session wait at once. If another arrives, the oldest fails
with *limit_exceeded*.

Nothing in a sandbox can answer a question. A process that uses a bare mount is
not in a sandbox, so if it runs as the owner, it can answer its own questions.

# HOSTS

With *--ask-net*, or *ask-net: true* in a profile or the config, a sandbox has a
network list even if that is empty. A host that the list lacks is refused at
once, and becomes a question.

```
$ echo 'profiles: {default: {ask-net: true}}' >>policy.yaml
$ sbxfs run -- sh -c 'curl -s https://example.com/; getent hosts example.org; true'
sbxfs: connect example.com:443: not allowed without approval: run `sbxfs request --net example.com:443`, ...
sbxfs: connect example.org: not allowed without approval: ...
sbxfs: hint: the owner answers in sbxfs watch, ...
$ sbxfs pending
ID    SESSION  STATE      AGE  TIMES  ACTION   PATH
2     default  pending   ...s      1  connect  example.com:443
3     default  pending   ...s    ...  connect  example.org on any port
$ sbxfs approve 2
session default may now connect to example.com:443
```

A program that uses the proxy asks for one port. One that only looks a name up
asks for all of them.

An approval adds the host to the list of each of the session's sandboxes that has
one, running or later. Under a policy file it counts only while the profile has
*ask-net*. *reject* takes an approval back, and cuts the connections to that host
as *reload* does. It does not affect a host that is listed anyway.

Looking a name up would send it to a name server, and a job can spell out a secret
in a name. So sbxfs looks up no name before you have approved it. A question says
that its address is private, link-local or loopback if the job gave an address, or
if _/etc/hosts_ has the name. Approving such a question allows that name at that
one address. If a name that is approved or listed turns out to be at another such
address, the connection is refused, and a second question names the address.
Behind an upstream proxy this check is weaker; see *sbxfs-network*(7).

*quiet-hosts*, in a profile, the config or a preset, lists hosts that are refused
without a question, such as those for telemetry. Their denials are in the log, but
are not listed after the command. A host that is listed or approved is admitted
even if it is quiet.

# LIVE POLICY

*sbxfs reload* [*--json*] puts the policy file, or the config, in force for every
session. Starting a command or a mount does the same if a file has changed.

```
$ sed -i /^profiles/d policy.yaml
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
answered by the new policy. A running sandbox keeps the sockets, published ports,
environment, credentials and process limits that it started with, and does not
gain a mount.

A sandbox that has a network list gets the new list, and keeps the hosts of its
own flags. Within a second, its connections to a host that has lost its place are
reset, and recorded as denials. If *network* becomes *none* it reaches no host,
and if it becomes *host* the proxy admits every host. A sandbox that started with
*none* or *host* keeps that, so end it to take the host's network away.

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

*approval.request* {*path*} or {*host*}
	Waits for the answer, and gives *approved*, *path* and *question*. *question*
	is null if there was no need to ask. If the path or host cannot be approved, the
	error is *op_forbidden*.

*approval.list* {*session*, *all*}
	Gives *items* with *question*, *session*, *path*, *action*, *count*,
	*asked_ms* and *state*: pending, approved or rejected. For a host, *action* is
	connect and *path* is _HOST_[:_PORT_]. It also has *host*, *port*, *address*
	and *scope*: private, link-local or loopback. The last three may be null.

*approval.approve* {*question*}, *approval.reject* {*question*}
	Answer the question, and give it with its new state.

*policy.reload*
	Gives *holders*, the files that are open or mapped with more access than the
	new policy gives. Each has *session*, *path*, the *pid* that opened or
	*mapped* the file, and whether its sandbox was *stopped*. Also gives
	*unusable*, the names of the sessions whose profile is gone. *sbxfs
	reload --json* adds *pids*, the processes that hold the file now.

# SEE ALSO

*sbxfs*(1), *sbxfs-policy*(5), *sbxfs-control*(7), *sbxfs-files*(7),
*sbxfs-network*(7)
