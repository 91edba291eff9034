sbxfs-boxes(7)

# NAME

sbxfs-boxes - give a job files, and take back what it made

# DESCRIPTION

Each run has an *inbox*, which it can only read, and an *outbox*, which it can
write. Its commands find them through *$SBXFS_INBOX* and *$SBXFS_OUTBOX*, and
never learn where the files came from or go to. An export turns the files of the
outbox into *artifacts*: snapshots that whoever started the run can take.

# AT A SHELL

```
$ printf 'pears,3\\napples,5\\n' >~/report.csv
$ sbxfs run --in ~/report.csv --out ~/results -- \\
    sh -c 'sort "$SBXFS_INBOX/report.csv" >"$SBXFS_OUTBOX/sorted.csv"'
$ cat ~/results/sorted.csv
apples,5
pears,3
```

*--in* _FILE_
	Copies a file, or what a pipe delivers, into the inbox. It may be repeated.

*--out* _DIR_
	When the command has ended, for whatever reason, exports the outbox and
	delivers every artifact to _DIR_, which is made if it is missing. What cannot
	be delivered is kept; see UNDELIVERED RESULTS. Without *--out* the outbox is
	removed when the run ends.

Neither option follows a symbolic link that lies where a session can write,
because an earlier run may have made that link.

Two commands work inside a run:

*sbxfs put* [*--name* _NAME_] _FILE_...
	Copies files to the outbox. A _FILE_ of *-* is standard input.

*sbxfs export* [*--json*] [_PATH_]...
	Exports the outbox now, or the named files and directories of the outbox or
	the workspace. It lists the artifacts that have not been taken.

Nothing is ever overwritten. A name that is in use gets a number:

```
$ sbxfs run --out ~/results -- sh -c 'date | sbxfs put --name sorted.csv -'
sbxfs: .../results: the name sorted.csv is not free there, so the new file is sorted-2.csv
```

# UNDELIVERED RESULTS

*--out* delivers even if the command was ended by *sbxfs stop* or by the death of
the daemon. The undelivered files are kept in _undelivered/RUN_ in the
workspace's state directory if the delivery fails, if the session is closed, or
if *sbxfs run* or *sbxfs-keeper* is killed. So are the files that children add
after the command has ended, under *--keep-children*. If all of sbxfs's processes
were killed, the files are moved there when the workspace next starts.

The run's error message gives the path of that directory. If the run could not
print the message, the next *sbxfs run* prints it, once. *sbxfs status* lists
these directories until you remove them. Each can contain:

_NAME_
	An artifact that was exported and not taken.

_outbox/_
	The regular files that were still in the outbox, including those that an
	export leaves out because they are unreadable or lie too deep. As in a
	delivery, no file is executable, and _.git_ is renamed with a number.

_artifacts/_
	The artifacts, if they could not be copied, as on a full disk. Each file is
	named by its SHA-256, and _ledger.json_ has the names.

# FROM AN APPLICATION

A *box* is a session that is found by a reuse key, such as the id of a
conversation. The application acquires the box, opens a run with attachments,
runs commands, and takes the artifacts. *sbxfs-control*(7) says how requests are
sent, and *sbxfs-protocol*(7) how they reach another machine.

```
# bot.yaml
mounts:
  /work: {type: private, size: 100M, access: write}
profiles:
  chat: {exec: true}
boxes: {max: 16, idle: 10m}
```

```
$ export SBXFS_POLICY=$PWD/bot.yaml
$ box=$(sbxfs ctl '{"op":"box.acquire","reuse_key":"chat 42"}' | jq .result.session)
$ sbxfs ctl '{"op":"run.open","run":"m1","session":'$box',
> "attachments":[{"name":"note.txt","content":"aGVsbG8K"}]}' | jq -c .result.attachments
[{"ref":"attachment-0","name":"note.txt","type":null,"size":6}]
$ sbxfs ctl '{"op":"inbox.import","run":"m1"}' | jq -r '.result.items[].path'
/.sbx/inbox/m1/note.txt
$ sbxfs ctl '{"op":"exec","run":"m1","argv":["sh","-c",
> "tr a-z A-Z <$SBXFS_INBOX/note.txt >$SBXFS_OUTBOX/loud.txt"]}' | jq .result.exit_code
0
$ sbxfs ctl '{"op":"outbox.export","run":"m1"}' | jq -c .result.items
[{"id":"...","name":"loud.txt","size":6,"sha256":"3b09aeb6..."}]
$ sbxfs ctl '{"op":"artifact.take","run":"m1","to":"'$HOME'/replies"}' | jq .ok
true
$ cat ~/replies/loud.txt
HELLO
$ sbxfs ctl '{"op":"run.close","run":"m1"}' | jq .ok
true
```

# OPERATIONS

A session may use *inbox.import* and *outbox.export*, and inside a run it can
leave *run* out. The others are for the owner and a hub's clients. Each client
has its own reuse keys and run names.

*box.acquire* {*reuse_key*, *profile*}
	Gives the *session* of the key's box, its *profile*, and whether it was
	*reused*. A key has 1 to 1,024 characters. The profile must be one of
	*boxes.profiles*, and can be left out if that list has only one profile or
	has one called *default*. A box's profile cannot change later
	(*session_conflict*). With *boxes.shared-only*, the only key is *global*. The
	caller cannot choose paths, mounts, limits or the session's name.

*run.open* {*run*, *session*, *attachments*}
	Opens a run, and binds it to *session* if that is given. Without *run*, sbxfs
	chooses the run's name. Gives *run*, and *attachments* with a *ref* for each:
	attachment-0, attachment-1 and so on. If the request fails, no run is left
	behind. Opening an open run again, without attachments, lists the attachments
	that it has.

*run.bind* {*run*, *session*}
	Binds the run to a session, and gives *session*, *inbox* and *outbox*. Any
	number of runs can share a session. A binding cannot change
	(*binding_conflict*).

*run.close* {*run*}
	Stops the run's commands, and removes its inbox, outbox and artifacts.

*inbox.import* {*run*, *refs*}
	Puts the attachments named in *refs*, by default all, in the inbox, and gives
	*items* with *ref*, *name*, *size* and *path*. A repeat gives the same path
	and writes nothing. If one ref is unknown (*attachment_unknown*), cannot be
	fetched or is over a limit, none is imported.

*outbox.export* {*run*, *paths*}
	Exports *paths*, by default the outbox. Gives *items* with *id*, *name*,
	*size* and *sha256*: all of the run's artifacts that have not been taken,
	whoever exported them. *skipped*, if it is there, has the *name* and *reason*
	of up to 100 files that were left out.

*artifact.take* {*run*, *ids*, *to*}
	Takes the artifacts named in *ids*, by default all, and gives *items* with a
	*path* for each, or a *url* if the request came through a hub. An id is valid
	only in its own run (*artifact_unknown*), and only once
	(*artifact_consumed*). Only the owner may give *to*, the absolute path of a
	directory, which must contain no symbolic link. Without *to*, the files stay
	in the state directory until *run.close*.

# BOXES

A box with no open run stops after *boxes.idle*, and then costs only disk space.
The next acquire, bind or exec starts it again, with its home and its private
mounts as they were. At most *boxes.max* boxes run at once; starting another
fails with *limit_exceeded*. *status* gives the *limit* and how many are
*remaining*. A run that is never closed keeps its box running. *session.close*
removes a box with its files.

# ATTACHMENTS

An attachment has a *name*, perhaps a media *type*, and one of these:

*content*
	Base64, with or without line breaks, or a data URL.

*url*
	An http or https URL, which is fetched when it is imported. The session's
	*network* must be *host*, or list the URL's host and the host of each
	redirect. Otherwise the import fails with *op_forbidden*. With a network
	list, a private address is refused unless it is listed too. A download may
	follow five redirects and take ten minutes. No message quotes the URL's path
	or query. *SSL_CERT_FILE* and *SSL_CERT_DIR* of the command that started
	the workspace choose the trusted certificates; give them as absolute paths.

A *path* in an attachment is accepted and never read. The file is named by the
last component of *name*, cut to 255 bytes. If two attachments have the same
name, a number is added.

# ARTIFACTS

In an export, a relative path starts at the outbox. An absolute path is read from
the workspace as the session sees it, so the session's rules and draft apply; a
hub's client can name only paths in the runner's *artifact-roots*. Naming a
symbolic link, a special file or a file that the session may not read fails with
*artifact_forbidden*. Inside a named directory, such files are skipped. Empty
directories are not kept. In a name, bytes that are not UTF-8 become %XX.

An artifact is on the disk before the reply is sent, and later writes to the file
do not change it. The same content at the same path is the same artifact:
exporting it again costs no quota, and once it is taken it is not offered again.
Equal content is stored once, until the last run that has it closes. The export
removes each file from the outbox, unless it has changed meanwhile or is open for
writing.

A delivery follows no symbolic link and replaces no file. It does not enter an
existing directory whose name starts with a dot: in place of _.ssh_, for example,
it makes _.ssh-2_. The name _.git_ always gets a number. Delivered files are
never executable, and have the read permissions of the directory that they arrive
in.

After a crash, each artifact has either arrived whole, once, or can still be
taken. A repeated *artifact.take* gets the rest.

The job controls the names and content of the files that it delivers, and the
policy's rules do not apply to them. Give *--out* a directory of its own, not one
from which other programs read their settings.

# QUOTAS

An inbox and an outbox each take 25 MiB a file, and 100 files and 50 MiB in all.
A profile changes that with *file-size*, *run-files* and *run-size* under
*limits*; see *sbxfs-policy*(5).

A write that would take the outbox past a limit fails with EDQUOT, and
_/.sbx/denials_ names the limit. A file counts with its full length, holes
included, and once for each of its hard links.

The limits apply a second time to the sum of a run's artifacts, taken or not. An
export that would exceed a limit stores nothing and removes nothing. Its error is
*limit_exceeded*, with *limit*, *actual* and *remaining* in *details*. An export
examines at most 10,000 more names than *run-files* allows, and descends at most
64 directories.

# SEE ALSO

*sbxfs*(1), *sbxfs-control*(7), *sbxfs-policy*(5), *sbxfs-protocol*(7)
