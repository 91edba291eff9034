sbxfs-control(7)

# NAME

sbxfs-control - run commands and use a workspace through JSON requests

# DESCRIPTION

A workspace takes JSON requests from three kinds of caller:

- A *session* writes them to its control directory. It acts only on itself.
- The *owner* gives them to *sbxfs ctl*.
- A hub's *client* posts them over HTTPS; see *sbxfs-protocol*(7).

Inside a sandbox, *echo* and *cat* are enough:

```
$ sbxfs run -- sh <<'END'
> echo '{"id":"1","op":"exec","argv":["wc","-l","hello.c"]}' >/.sbx/ctl
> cat /.sbx/replies/1
> END
{"id":"1","ok":true,"result":{...,"exit_code":0,...}}
```

The same request from the owner:

```
$ sbxfs ctl '{"op":"exec","argv":["printf","hello"]}' | jq .result
{
  "session": "default",
  "run": "...",
  "exit_code": 0,
  "reason": "exited",
  "stdout": "hello",
  "stderr": "",
  "denials": []
}
```

For a coding agent, *sbxfs mcp* offers a session as a set of tools; see *MODEL
CONTEXT PROTOCOL*. Examples in shell and Python are installed in
_share/doc/sbxfs/examples_.

# THE CONTROL DIRECTORY

The control directory is _/.sbx_ in a sandbox, and _.sbx_ at the root of a bare
mount. It can be opened by name but is never listed, so *grep -r* and *tar* skip
it. Every session has one, whatever its allowlist. Each run sees only the replies
and streams of its own requests. All the bare mounts of a session share one set
of replies and streams.

_session_
	The session's name, profile, allowlist and limits, as JSON.

_history_
	The session's last 1,000 commands and how they ended, one JSON object a line.
	Like _denials_, it is cut to its last 1 MiB.

_denials_
	The session's last 1,000 refusals with their reasons, one a line. Hidden
	paths are left out.

_ctl_
	Takes requests. A request is submitted by the newline that follows it, or
	when the file is closed. It may span lines and come in several writes, and
	writes through different opens of the file are never mixed. Writing text that
	is not a request, or that lacks a usable *id*, fails with EINVAL, and
	_denials_ has the cause. If valid requests come before such text, *write*(2)
	returns a short count. It also does so after 128 requests, or after requests
	that took much processor time.

_replies/ID_
	The reply to the latest request with that id. The file exists as soon as the
	request is written. Reading waits for the reply, and a signal ends the wait.
	The reply can be read again until it is no longer among the session's last
	1,024 replies or 64 MiB.

_exec/ID/stdin_, _exec/ID/stdout_, _exec/ID/stderr_
	The streams of an *exec* with *stream* set. They behave as pipes: a byte is
	read once, the last close of _stdin_ is the end of input, and writing after
	the command has ended gives EPIPE.

_inbox/RUN/_, _outbox/RUN/_
	Files given to a run, and files to hand back; see *sbxfs-boxes*(7).

*poll*(2) and O_NONBLOCK work on replies and streams.

If the sidecar, the process that serves requests, dies, it is restarted at once.
Ordinary files and *sbxfs run* are not affected. Running execs are killed, open
control files fail with EIO, and _replies/_ starts empty. To get a reply across
a crash, give the request an idempotency key and send it again.

# SBXFS CTL

*sbxfs ctl* [*-p* _POLICY_] [_REQUEST_]

Sends _REQUEST_, or the requests on standard input, and prints each reply and
event as one line. After a request with an *id*, the next is sent at once, so
several can be under way. After a request without an *id*, the next is sent only
when the reply has come. The command exits when the input has ended and every
request is answered, with status 1 if any reply was an error. Execs and leases
end with the *sbxfs ctl* that started them, except a background command, and an
exec that has an idempotency key and does not stream.

Inside a sandbox, *sbxfs ctl* sends the requests as the session, through _/.sbx_.

# REQUESTS AND REPLIES

A request is a JSON object in UTF-8. A byte order mark, CRLF and blank lines are
accepted. An unknown or repeated field is an error. *null* counts as absent, except
that a *digest* must not be null.

*op*
	The operation.

*id*
	Matches a reply to its request, and can be used again once the request is
	answered. It has 1 to 64 of the characters *A-Z a-z 0-9 . \_ -*, and does not
	start with *.* or *-*. Only the owner may leave it out.

*idempotency_key*
	Optional; see *IDEMPOTENCY KEYS*.

Each request gets one reply, perhaps after some events:

```
{"id":"1","event":"stdout","data":"BASE64"}
{"id":"1","ok":true,"result":{...}}
{"id":"1","ok":false,"error":{"code":"...","message":"...","details":{...}}}
```

# OPERATIONS

[[ *Operation*
:- *Session*
:- *Owner*
:- *Client*
|  status
:  yes
:  yes
:  yes
|  exec, exec.stdin, exec.resize, exec.abort
:  yes
:  yes
:  yes
|  exec.output, exec.wait
:  yes
:  yes
:  yes
|  profile.list
:  no
:  yes
:  yes
|  session.open, session.list
:  no
:  yes
:  yes
|  session.interrupt, session.close
:  no
:  yes
:  yes
|  file.read, file.write, file.list, file.remove
:  no
:  yes
:  yes
|  draft.diff
:  yes
:  yes
:  yes
|  draft.apply, draft.discard
:  no
:  yes
:  yes
|  draft.update, draft.undo
:  no
:  yes
:  yes
|  checkpoint.create, checkpoint.list
:  yes
:  yes
:  yes
|  checkpoint.rewind, session.fork
:  no
:  yes
:  yes
|  lease.create, lease.revoke, tool.result
:  no
:  yes
:  yes
|  tool.list, tool.call
:  yes
:  no
:  no

Boxes, runs, inboxes, outboxes and artifacts are in *sbxfs-boxes*(7), approvals
and reloads in *sbxfs-approvals*(7), and channels in *sbxfs-protocol*(7). The
operations on drafts, checkpoints and forks are in *sbxfs-drafts*(7). A client needs
the grant *apply* to apply, discard, update or undo; see *sbxfs-protocol*(7).

## status

Gives *available* (if false, also *cause*), *version*, *features*, and the
*limit* on boxes with how many are *remaining*, each null if unknown. The owner
also gets what *sbxfs status --json* shows.

## profile.list

Gives *items*: for each profile that the caller may use, its name as *profile*,
*exec*, *network* and the names of its *credentials*.

## session.open

Opens or makes a session, from the optional fields *session*, *profile*, *allow*,
*draft* and *pin*, by the rules of *sbxfs run*. *pin* implies *draft*, and the
reply comes once the draft is pinned. *allow* is a list of
"_PATH_[=read|write]", or an object from paths to "read" or "write". Gives
*session* and *profile*.

## session.list

Gives *items*, for all the caller's sessions or for the one named by *session*.
Each has *session*, *profile*, *allow*, *draft*, *jobs*, *runs*, *created_ms*
and a *state*: idle, running, closing, or unusable if its profile is gone.

## session.interrupt, session.close

*session.interrupt* kills every command of *session*. *session.close* also
removes all that the session stores; a draft that holds changes needs *force*. A
later session of the same name inherits nothing.

# EXEC

*exec* runs a command in the sandbox that *sbxfs-sandbox*(7) describes, even if
the request comes through a bare mount. The profile needs *exec: true*. The
command sees every change that the host made before the request.

An exec that is requested from inside a run joins that run. It has the same
paths, network list, _/tmp_, inbox and outbox, and ends when the run ends. It has
its own processes, and inherits no environment variable from the process that
requested it. It shares a loopback interface with that process only if both are in
the loopback of a background command.

*argv*
	The program and its arguments. No shell is involved. Required.

*session*, *run*
	Where to run. For a session, *session* defaults to itself. For the owner, it
	defaults to the session that has the same name as the default profile.
	Without *run*, the command gets a run of its own.

*cwd*
	The working directory. The default, and the base of a relative path, is the
	first mount that the session may use.

*env*
	An object of additional environment variables. *PATH* and the variables of
	the profile's *env.pass* come from the environment in which the workspace was
	started.

*stdin*, *stdin_base64*
	The command's input, as text or as bytes. The default is none.

*timeout_seconds*
	How long the command may run. Both the default and the maximum are the
	profile's *limits.timeout*. If the profile has none, they are 600, or 24 hours
	for a background command.

*stdout_cap*, *stderr_cap*
	The most bytes that the command may write to each output. The default is the
	profile's *limits.output*, or else 1 MiB. With *stream* there is no cap by
	default.

*truncate*
	If true, a command that passes a cap is not killed, and the middle of that
	output is left out. It cannot be combined with *stream*.

*credentials*
	Names of credentials; see below.

*stream*
	Passes input and output while the command runs; see below.

*background*
	Replies as soon as the command has started; see below.

*tty*, *columns*, *rows*
	Gives the command a terminal, of 80 by 24 unless set. Both outputs then
	arrive as stdout.

A command that fails still gives a reply with *ok* true. Its result has:

*session*, *run*
	Where the command ran.

*exit_code*, *reason*
	"exited" with its code (126 if it is not executable, 127 if it is not
	found), "signaled" with 128 plus the signal, or "timeout" with 124.

*stdout*, *stderr*
	The outputs, unless they were streamed. An output that is not UTF-8, holds a
	NUL, or is large and full of control characters comes as *stdout_base64* or
	*stderr_base64* instead.

*stdout_omitted*, *stdout_tail*, *stderr_omitted*, *stderr_tail*
	Present if *truncate* has left something out. *stdout* is then the start of
	the output and *stdout_tail* its end, each up to half of the cap, and
	*stdout_omitted* counts the bytes between them. Text is cut between
	characters, after credentials have been masked. A tail can also come as
	*stdout_tail_base64* or *stderr_tail_base64*.

*denials*
	The accesses that the policy refused: up to 100 objects with *action*,
	*path*, *reason*, *count* and usually *hint*, which says what to do. Each
	reason is among them, however many denials the others have. *more_denials*
	counts the rest.

*denial_summary*
	Present if there are more than ten denials. It has *denials* and *more_denials*
	of its own, grouped as in *sbxfs-sandbox*(7). An object that stands for a group
	has one example as its *path*, the group's *count*, and the *directory* that
	holds it all, which is empty for hosts.

*checkpoint_error*
	Present if the command changed a pinned draft, and no checkpoint could be
	taken after it. It says why.

When the command ends, so do all processes that it started. Without *truncate*,
exceeding an output's cap kills them and gives the error *exec_output_limit*. An
abort gives *exec_aborted*. Both errors carry the output so far in *details*.

```
$ sbxfs ctl '{"op":"exec","argv":["seq","-s","+","99"],"stdout_cap":5}' |
> jq -r '.error.code, .error.details.stdout'
exec_output_limit
1+2+3
```

## Streams

With *stream*, a session gets the files _exec/ID/_, and other callers get
*stdout* and *stderr* events with base64 *data*. The reply comes when the command
has ended, after the last event. A slow reader slows the command. Read both
outputs, because the command blocks before a megabyte of unread data has built up
on either one. For bulk data the files are several times as fast as events.

The following operations act on a running exec. Their field *exec* takes the id
of the request that started it. A session reaches only the execs that were asked
for through the same control directory.

*exec.stdin*
	Sends *data* (base64, at most 64 KiB), and with *eof* ends the input. The
	reply is delayed while the command has not caught up with its input. At a
	terminal, *eof* types the end-of-file character.

*exec.resize*
	Sets the terminal's *columns* and *rows*.

*exec.abort*
	Kills the command, streaming or not. A stream simply ends after the output
	so far; only the reply says *exec_aborted*.

If *exec.stdin* or *exec.resize* is refused, the command keeps running.

```
$ sbxfs ctl <<'END' | jq -j 'select(.event == "stdout").data | @base64d'
> {"id":"1","op":"exec","argv":["tr","a-z","A-Z"],"stream":true}
> {"id":"2","op":"exec.stdin","exec":"1","data":"aGVsbG8K","eof":true}
> END
HELLO
```

## Background commands

With *background*, the reply comes when the command has started, and has *session*,
*run* and *exec*, a unique name for the command. The session's later execs reach a
server that it starts at _localhost_; *sbxfs-network*(7) has the rule.

```
$ sbxfs ctl '{"id":"count","op":"exec","argv":["seq","-s","+","3"],"background":true}' |
> jq -r .result.exec
exec-...
$ sbxfs ctl '{"op":"exec.wait","exec":"count"}' | jq .result.exit_code
0
$ sbxfs ctl '{"op":"exec.output","exec":"count"}' | jq -j .result.output
1+2+3
```

The command outlives its caller's connection, keeps the workspace and its box from
stopping as idle, and counts among the session's 16 execs. It is killed by its
timeout, *exec.abort*, *session.interrupt*, *session.close*, *sbxfs stop*, the end of
a run that it has joined, and a reload that removes its profile or that profile's
*exec*. It keeps its credentials and its timeout through any other reload, and it runs on
when the client that started it is revoked or loses a grant. Use *session.interrupt* then.

Its stdout and stderr are one output, of which the last 1 MiB is kept. No amount of
output blocks or kills it, so *stream*, *truncate*, *stdout_cap* and *stderr_cap* are
refused. Its input is only what *stdin* or *stdin_base64* gives.

The field *exec* of the following operations takes the command's name. It also takes
the id of the request that started the command, unless several known commands have
that id. A session reaches only the commands that were asked for through the same
control directory, a client its own on any connection, and the owner all. For *exec.abort*,
an exec that is under way comes before a background command with the same id, but another
caller's never comes before the owner's running command. Only the name is always unambiguous.

*exec.output*
	Gives *exec*, *running*, and as *output* or *output_base64* all that is kept
	from the byte *offset* on, which is 0 unless set. The result's *offset* is
	where that data starts, and is greater than the request's if older output has
	been dropped. *next_offset* is where to go on. Text is cut between characters.
	If there is nothing new and the command runs, the reply waits for up to
	*wait_seconds*, which is 0 unless set.

*exec.wait*
	Waits for the command's end for up to *timeout_seconds*, which is 600 unless
	set, and gives *exec* and *running*. Once *running* is false, the result also
	has the fields of an exec's result other than the outputs. *reason* can also be
	"aborted" or "failed", and *message* then gives the cause. A program that is not
	found shows here, with the *exit_code* 127.

*exec.abort*
	Kills the command, and does nothing if it has ended. Its ports are free once
	*exec.wait* says that it no longer runs.

The output and the end are kept for an hour after the end, for the last 32 commands
of a session and the last 256 of the workspace. They are only in memory, and go when
the session is closed, the workspace stops, even as idle, or the sidecar dies. The
name then gives *exec_invalid*, and _history_ and *sbxfs log* still have the exit code
of a command that had ended. A repeat with the same idempotency key gives the same
name, and never starts the command again.

## Credentials

An exec gets only the credentials that it names, and only those that its profile
lists (see *sbxfs-policy*(5)). From inside a run it can name only the credentials
that the run was given. A credential's file is read for each exec, and its
content becomes a variable of the command.

An exec from inside a run of *sbxfs run* or *sbxfs mcp* also gets that run's
credentials with *via*, without naming them. It never sees their values. The
sidecar holds those only in memory: if it is restarted during the run, later execs
get only what they name and the policy defines.

sbxfs writes the value to no log, journal or command line, and replaces it with
*\*\*\** in both outputs. That guards against accidents only: the command can
encode the value, or write it to a file or into a file's name.

# FILES

The owner and a hub's client can read and change a session's files without
running a command. For a client the profile needs *exec: true*, and for the owner
it does not. Each request is judged as the session's own call: the policy, the allowlist, the profile's user and its
disk limit apply, and a change goes into the draft if the session has one. A
request sees every change that the host made before it.

```
$ sbxfs ctl <<'END' | jq -r '.error.code // .result.content // empty'
> {"op":"file.write","path":"notes/plan.txt","content":"Fix the greeting."}
> {"op":"file.read","path":"notes/plan.txt"}
> {"op":"file.remove","path":"notes","recursive":true}
> {"op":"file.read","path":".env"}
> END
Fix the greeting.
file_not_found
```

Each operation takes *session* and *path*. The owner may leave *session* out, as
for *exec*. Each result has *session*, and the absolute *path* with its symbolic
links resolved.

*path* is a path as a command of the session sees it, and a relative one starts
at the first mount that the session may use. It must lead into a mount or into
the session's home. Symbolic links are followed as they are for a command. What
exists only inside a sandbox, such as _/tmp_, _/usr_ and _/.sbx_, gives
*file_invalid*; use *exec* for that.

The requests do not show what a preset, *--read* or *--write* adds to a sandbox.
Where that lies in the home, they reach the session's own directory beneath it,
which such a sandbox does not see. Removing that directory takes the addition away
from the commands that are running, and what they then write there stays in the
session's home. The host's files are not touched, and later commands have the
addition again.

Credentials are not masked in what is read. The profile's limits on memory and
processes do not apply to a request, and a listing takes memory for every name in
its directory.

*file.read*
	Reads up to *length* bytes of a regular file from *offset*. The default and
	the maximum of *length* are 16 MiB. The result has the file's *size*,
	*offset*, *content*, and *eof*, which is false if more follows. Bytes that
	*exec* would not give as text come as *content_base64*.

*file.write*
	Replaces a file's content with *content* or *content_base64*, and gives the
	new *size*. It makes the file and its directories if they are missing. With
	*offset*, it writes there and keeps the rest of the file. *mode* sets the
	permissions, as a number: 493 is octal 755. Without it, a new file gets octal
	644 and an existing one keeps its own. With *exclusive*, the name must not
	exist yet.

	The file is changed in place, so a running command can see it half written.
	The part that needs new space is written first, and a full disk or the disk
	limit therefore leaves the old content. If a failed write has changed anything,
	its message says so.

*file.list*
	Gives up to *length* entries of a directory as *items*, sorted by the bytes of
	their names and without the first *offset*. If *eof* is false, ask again with
	*offset* raised by the number of items. An item has *name*, *type* (file,
	directory, symlink or other), *size*, *mode* and *mtime_ms*, and for a symbolic
	link that the session may read, *target*. A name or target that is not UTF-8 is
	escaped, and also comes as *name_base64* or *target_base64*.

*file.remove*
	Removes a file, a symbolic link or an empty directory. With *recursive*, it
	removes a directory with all that is in it, including read-only directories of
	the session's user, and follows no link. If something has to stay, such as a
	hidden file, the rest is removed and the request fails. A read-only directory
	that stays is left with mode 700. The home and the
	outermost mounts cannot be removed.

Requests that are sent together may run in any order. A request may take as long
as an exec. If it is stopped before it has finished, the error is *exec_aborted*
after *session.interrupt*, *session_not_ready* after *session.close*, and
otherwise *unavailable*. A write first gets two seconds to finish, unless its time
is up or the sidecar has died.

*sbxfs log* shows each write and removal and who asked for it, and a read or
listing if it was denied or the session's reads are recorded. In a pinned draft,
the changes of these requests are in the checkpoint that is taken before the next
command, *file.remove* or rewind.

# IDEMPOTENCY KEYS

A request with an *idempotency_key* (1 to 1,024 bytes) takes effect at most once,
across crashes, restarts and losses of power. The key is written to disk before
anything starts, and the reply is stored before it is sent. The owner, each
client, each session and each run made by *run.open* have keys of their own.
Sending a key again gives:

[[ *If the first request*
:[ *The repeat gets*
|  was answered
:  the same reply, without events
|  is still running
:  the same reply, when there is one
|  had other content
:  idempotency_conflict
|  was under way at a crash
:  command_uncertain
|  was answered over 24 hours ago
:  command_expired
|  was refused before it started
:  a fresh attempt

The id, the order of fields and spacing do not count as content. A loss of power
just after a reply can turn that reply into *command_uncertain*.

A key is deleted 30 days after its reply, or 30 days after its request started if
there was no reply. It can then be used again. Closing a session or a run deletes
its keys.

Keys and replies are stored in the *journal*. A session's journal entries and its
audit log together count against the profile's *limits.audit*. At the limit, the
session gets *limit_exceeded* for new commands and new keys, except for requests
that stop or close something. *sbxfs log --clear* frees only the space of the
audit log.

```
$ once='{"op":"exec","argv":["sh","-c","date >>log"],"idempotency_key":"a"}'
$ sbxfs ctl "$once" >/dev/null; sbxfs stop; sbxfs ctl "$once" >/dev/null
$ wc -l <log
1
```

# LEASED TOOLS

The owner or a client can lend tools to a session, and is then the *holder* of a
*lease*. A tool is an action that the holder carries out outside the sandbox,
such as filing a ticket. A lease ends after 30 minutes, when it is revoked, when
its holder disconnects, or with its session. Calls that are waiting then fail
with *lease_revoked*. Unless it ended the lease itself, the holder gets a
*lease.ended* event with *lease* and *reason*.

*lease.create*
	Lends *tools* to *session*. Each tool is a name, or an object with a *name*
	and any other fields that describe it. *flags* is any JSON value, passed on
	unchanged. *lease* names the lease; if it is left out, sbxfs chooses a name.
	The result has *lease*, *session*, and the lease's limits in *seconds* and
	*calls*.

*lease.revoke*
	Ends *lease*. The name is then refused for 30 minutes, so that a
	*lease.create* that arrives late has no effect.

*tool.list*
	Gives *items*: the session's tools as they were described, each with its
	*lease* and *flags*.

*tool.call*
	Calls *tool* with *arguments*. The holder gets a *tool.call* event with
	*call*, *lease*, *session*, *run*, *tool*, *arguments* and *flags*.

*tool.result*
	Answers *call* with *result*, which becomes the caller's result, or with
	*error*, which the caller gets in the details of *tool_failed*.

The installed example _lend-tool.py_ is a complete program that lends a tool.

# MODEL CONTEXT PROTOCOL

*sbxfs mcp* serves one session over the Model Context Protocol on standard input
and output. It takes the options with which *sbxfs run* chooses a policy, a
session, paths and a network. The server itself runs in the sandbox, so no tool
can do more than the session's commands can.

[[ *Tool*
:[ *What it does*
|  run
:  runs a shell command; reports output, exit code and denials
|  output
:  gives a background command's new output, or lists those that run
|  stop
:  kills a background command
|  read
:  reads a text file, a long one in parts
|  read_image
:  shows a PNG, JPEG, GIF or WebP image
|  write
:  creates or replaces a file
|  edit
:  replaces an exact text in a file
|  list
:  lists a directory, or finds files by name
|  search
:  finds lines by regular expression
|  explain
:  says what was refused and why, and what the session may use
|  diff
:  shows the draft's changes, as a list of files or a patch
|  checkpoint
:  takes a checkpoint, which pins the draft
|  checkpoints
:  lists the checkpoints

Only a session with a draft has the last three. No tool applies or rewinds a draft.

Most coding agents are configured with a file like the following; Claude Code
takes it from _.mcp.json_ in the project. With *--draft* among the arguments, the
agent's changes wait for review; see *sbxfs-drafts*(7).

```
# mcp.json
{"mcpServers": {"sandbox": {"command": "sbxfs", "args": ["mcp", "-s", "agent"]}}}
```

The built-in policy serves the directory in which the agent starts the server; to
serve another directory or policy, add *-p* with an absolute path. The server
confines only the calls of its own tools. Turn off the agent's own shell and file
tools, or start the whole agent with *sbxfs run*.

```
$ echo '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":
> {"name":"read","arguments":{"path":".env"}}}' | jq -c . |
> sbxfs mcp -s agent | jq -r '.result.content[0].text'
cannot read .env: No such file or directory
```

The server speaks the protocol revisions 2024-11-05 to 2025-11-25, which begin
with a handshake, and 2026-07-28, which does not. Cancelling a call kills its
command. Calls that are under way when the input ends get five seconds to finish.

A message that cannot be parsed, such as one with a lone surrogate, invalid UTF-8 or
a number that is too large, gets the error -32700, and one of more than 64 MiB
gets -32600. The error has the request's id if the message shows one. In a batch,
every request then gets the error. Nothing is carried out, and the server goes on.

## Commands in the background

When the shell of *run* ends, so does all that it started, even with *&*. With
*background*, *run* returns after two seconds with the output so far and an id, or
earlier with the exit code if the command has ended. Later commands reach its server at
_localhost_, and the host does with *--publish*. The command gets
*PYTHONUNBUFFERED=1*; other programs may hold output back, since it goes to a pipe.

*output* gives what the command has printed since the last call, and can wait for up
to 600 seconds for more or for the end. The command's denials come with its end;
until then, *explain* has them. *stop* returns once the command's ports are free.
The commands are killed when the server ends. *Background commands* above has their
other limits.

## The size of results

The text of a result has at most 24,000 bytes of UTF-8, in which each byte that was
not text counts as the three of U+FFFD. Claude Code accepts 25,000 tokens by default,
and a limit in bytes keeps base64, Chinese or minified code below that too. A client
with a lower limit cuts results itself.

Of a command's longer output, the result has the start, the end, and the number of
bytes between them. No command is killed for its output. *read*, *list*, *search*,
*diff* and *checkpoints* answer in parts, and end a part with the *offset* at which to
go on. *read* and *diff* go on within a very long line by *column*, which counts
bytes. *search* shows 400 bytes of such a line, around the match, with their column.
A patch leaves out the content of binary files.

*read_image* knows an image by its content, and does not scale it. It refuses one
that is cut short, has more than 750,000 bytes, or has more than 8,000 pixels a side.
That keeps the result below the 1 MiB that Claude Desktop accepts.

# ERRORS

*invalid_request*
	Bad JSON, or a field that is missing, unknown or of the wrong type.

*op_forbidden*
	There is no such operation for this caller, or the profile forbids *exec*.

*limit_exceeded*
	See *LIMITS*. The details have *limit*, *actual* (null if it is unknown) and
	*remaining*. A *file.write* gets it at the disk limit or on a full disk, with
	EDQUOT, ENOSPC or EFBIG as *errno*; *limit* and *remaining* may then be null.

*session_not_found*, *run_not_found*
	No session or run has that name.

*session_forbidden*, *profile_forbidden*, *credential_forbidden*
	The caller may not use that session, profile or credential.

*session_not_ready*
	The session is closing, or its profile is gone.

*session_conflict*
	The session exists with other settings.

*exec_invalid*
	A field's value is out of range, or there is no such exec. Nothing started.

*exec_output_limit*, *exec_aborted*
	The command was killed.

*file_not_found*
	The file does not exist, or is hidden from the session.

*file_forbidden*
	The policy or the file's permissions refuse the request. The details have
	*denials*, as for *exec*.

*file_exists*
	The name exists, and the write was *exclusive*.

*file_invalid*
	The path leads to the wrong kind of file. *errno* in the details is EISDIR,
	ENOTDIR, ENOTEMPTY, ELOOP, ENAMETOOLONG, ETXTBSY, EINVAL (not a regular file,
	or a removal of "." or ".."), or EXDEV (neither in a mount nor in the home).

*draft_changed*, *draft_conflict*, *checkpoint_not_found*, *nothing_to_undo*
	See *sbxfs-drafts*(7).

*draft_busy*
	A file of the draft is open for writing or keeps changing. A file request gets
	it while the draft is being applied, discarded or rewound. Try again later.

*idempotency_conflict*, *command_uncertain*, *command_expired*
	See *IDEMPOTENCY KEYS*. A request about a draft is also uncertain if the process
	that carried it out was killed.

*lease_revoked*
	There is no such tool or call any more.

*tool_failed*
	The holder of the lease answered with an error.

*unavailable*
	sbxfs itself failed, or the policy is invalid. The message has the cause. For a
	hub's client, a cause that names a path of the host is only in the owner's log.
	If the details have *stopping*, the workspace is stopping, and the request can be
	sent again to the next one. If they have *unanswered*, *sbxfs ctl* has lost the
	sidecar, and the request may have taken effect.

# LIMITS

[[ *What*
:[ *Limit*
|  a request
:  1 MiB from a session, 96 MiB from others
|  its structure
:  depth 32, 262,144 values
|  in flight for a session
:  64 requests, of which 16 execs
|  waiting exec.output and exec.wait
:  32 for a session, each for up to 24 hours
|  argv
:  1,024 arguments, each under 128 KiB, 1 MiB in all
|  env
:  1,024 variables, each under 128 KiB, 512 KiB in all
|  an output's cap
:  16 MiB
|  columns, rows
:  1 to 65,535
|  a file request's path
:  4,095 bytes
|  file.read
:  16 MiB a reply
|  file.list
:  10,000 entries or 4 MiB of names a reply
|  a session's control files
:  4,096 open, 32 MiB of unfinished requests
|  a session's journal and log together
:  limits.audit, by default 256 MiB
|  leases
:  64, each with 128 calls of 256 KiB

# SEE ALSO

*sbxfs*(1), *sbxfs-policy*(5), *sbxfs-sandbox*(7), *sbxfs-boxes*(7),
*sbxfs-approvals*(7), *sbxfs-drafts*(7), *sbxfs-network*(7), *sbxfs-protocol*(7)
