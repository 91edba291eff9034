sbxfs-drafts(7)

# NAME

sbxfs-drafts - let a session work on a copy, review what it did, and keep what is good

# SYNOPSIS

*sbxfs run --draft* [*--pin*] [*-s* _SESSION_] [*--*] [_COMMAND_]++
*sbxfs diff* [*--stat*|*--name-status*|*--json*] [*--against* _SESSION_[*@*_CHECKPOINT_]] _SESSION_[*@*_CHECKPOINT_] [_PATH_]...++
*sbxfs review* [*--json*] _SESSION_ [_PATH_]...++
*sbxfs apply* [*--dry-run*] [*--markers*] [*--digest* _DIGEST_] _SESSION_ [_PATH_]...++
*sbxfs apply --branch* _NAME_ [*--from* _REF_] [*--digest* _DIGEST_] _SESSION_ [_PATH_]...++
*sbxfs discard* [*--digest* _DIGEST_] _SESSION_ [_PATH_]...++
*sbxfs update* [*--json*] _SESSION_++
*sbxfs undo* [*--into* _SESSION_|*--forget*]++
*sbxfs checkpoint* [_SESSION_] [_NAME_]++
*sbxfs checkpoints* [*--remove* _CHECKPOINT_] [_SESSION_]++
*sbxfs rewind* _SESSION_ _CHECKPOINT_++
*sbxfs fork* _SESSION_[*@*_CHECKPOINT_] _NEW_++
*sbxfs gc* [*--dry-run*]++
*sbxfs open* [*--trust*] _SESSION_ [_DIR_]

# DESCRIPTION

In a session with a draft, changes to directory mounts go to a copy-on-write
layer of that session, and the source stays untouched. The policy's rules apply
as in any session. Starting a draft copies nothing. A draft outlasts restarts,
until it is applied or discarded or its session is closed. Any number of drafts
of one source work side by side.

```
$ sbxfs run -s agent --draft -- sh -c 'echo "Run make." >>README.md; echo "exit 0" >test.sh'
$ git status --short
$ sbxfs diff --stat agent
 README.md | 1 +
 test.sh   | 1 + (new)
 2 files changed, 2 insertions(+), 0 deletions(-)
These can run code on the host:
 test.sh: shell script
$ sbxfs apply agent README.md
applied 1 change; 1 more in the draft
$ sbxfs discard agent
discarded the draft of session agent
$ git status --short
 M README.md
$ sbxfs close agent
```

A session gets a draft when it is made: by *run --draft*, the mount option
*draft*, or the field *draft* of *session.open*. Without *-s*, *run --draft*
makes a fresh session, and prints the session's name if the command changed
anything.

Files that the session has not touched show as the host has them now, until the
draft is pinned; see *PINS*. Memory and private mounts, mounts with *draft: false*,
and paths from *run --write* bypass the draft.

A _PATH_ argument names a file or directory, by its path on the host or in the
workspace. Naming the old or the new name of a renamed file selects both. A
_PATH_ under which nothing has changed is an error.

# PINS

A *pinned* draft lies over a snapshot of its source. Git in the draft then sees
one consistent repository, whatever you commit, check out, pull or prune on the
host, and nothing that you do counts as the job's work.

```
$ sbxfs run -s steady --pin -- true
$ echo "To do." >notes.txt
$ sbxfs run -s steady -- test -e notes.txt || echo "not in the draft"
not in the draft
$ rm notes.txt
$ sbxfs close steady
```

A draft is pinned in one of two ways:

*By --pin*
	The mount option, the profile key and the field *pin* of *session.open* do the
	same. Only *sbxfs update* moves such a draft to a later state of the source. An
	existing draft can be pinned too.

*By itself*
	A draft pins itself just before the session first changes the state of one of
	the host's repositories, and at its first explicit checkpoint. *git status*
	usually counts, since it rewrites the index. That one call waits for the
	snapshot. If none can be taken, the call fails, and the log says why.

	Such a draft still takes in the host's edits to files at each *run*, *exec*,
	*sync* and mount, and those to git's config and hooks. That costs about as much
	as *git status*. It ends once the host's *HEAD*, or a submodule's, is at another
	commit or on another branch. *run* and *sync* then say so, and name *sbxfs
	update*.

In release 0.1.0 a draft went on showing the host's commits after the job had used
git, and the job's next commit could silently take them back. Hiding them corrects
that. A draft that 0.1.0 stored cannot be pinned after the fact, and behaves as it
did.

## What a snapshot holds

A snapshot holds git's own state, and the files that the host's git does not
ignore, also in submodules and nested repositories. Where there is no repository,
it holds all files. It shows the inode numbers and times of the source. But a changed
file that the draft takes in later gets the current time, so that *make*(1) notices
it. A linked worktree is pinned together with its repository. Pinning waits until the
host's git is between two commands, and fails if that takes more than ten seconds.
An _index.lock_ that a crash has left behind stops counting after a minute.

These stay *live*, which means that they show as the host has them now:

- ignored files and directories, such as _node_modules_, that were there when the
  snapshot was taken
- whatever the session may not read, by the policy or by the host's permissions
- FIFOs, sockets and devices
- mounts that the policy makes read-only
- in a draft that git has pinned, other mounts that are no worktree or git
  directory

The policy is checked for each access to a snapshot, as for any other file. The daemon
needs an *inotify*(7) watch only for a directory that is live or leads to a live name.

The first snapshot of a source copies its files, by reflink where that works.
Git's objects are hard-linked where they can be. Later snapshots copy only the
files that have changed. Snapshots belong to the workspace, and count against no
session's *disk* limit. The last one of each source is kept for the next pin to
share, until *sbxfs gc* finds it expired.

## Files that the job changed before the pin

You may have changed a file after the job copied it and before the draft was
pinned. Pinning merges your change into the job's copy. It cannot do so if the two
conflict, if the file is binary or has more than 4 MiB, if either side removed it,
or if the job has it open for writing. The job can then go on, but *apply --branch*
refuses commits that would take back your committed change. Make the two versions
agree and run *sbxfs update*, or take the files with *apply*. Starting a job with
*--pin* avoids this case.

# DIRECTORIES

This section is about a draft that is not pinned, and about the live directories of
one that is.

A directory in a draft also shows the files that the host later puts under the
same path. This includes a directory that the session made, or removed and made
again. A directory that the session removed stays removed in the draft, but
*apply* keeps the files that the host has added to it.

When the session renames a directory, the draft does not copy it. The new name
shows the files that the host has under the old name. This has three
consequences:

- The policy is checked for each path under both names, and the stricter result
  applies. So a secret that the host later creates in the original directory
  stays hidden. If moving a file would change the session's access to it, *apply*
  leaves the file under the old name and says so.
- If the host renames or removes the original, the files that the session has not
  changed disappear from the draft, and *apply* reports a conflict. To resolve
  the conflict, restore the original, give it the same new name on the host, or
  discard the rename.
- If the host makes a directory under the new name too, the draft shows the files
  of both directories. If the session renames the directory again, that fails
  with *EXDEV*, and *mv*(1) falls back to copying.

# DIFF

*sbxfs diff* shows what *sbxfs apply* would do to the source as it is now, as a
patch that *git apply* accepts in the source directory. The patch has modes,
symlinks, renames and binary files. A change that conflicts is shown as the
session made it, and is named on standard error. Standard error also names what a
patch cannot hold: an empty directory, a change of a permission other than the
owner's execute bit, a new file that every user can write or that goes to another
user or group, or more than 512 MiB of one file.

A removed file and a similar new one are shown as a rename. This is a guess that
does not affect *apply*. If several sources have changes, each gets a heading;
give a source as _PATH_ to get its patch alone. The time that *diff* takes
depends on the changes, not on the size of the source.

On a terminal the patch is coloured (unless *NO_COLOR* is set), control
characters are escaped, binary content is left out, and the output goes through
*PAGER* or *less*(1).

*--stat*
	Counts changed lines, and lists the changes that can run code on the host:
	executables and shell scripts, files that build tools, package managers, CI,
	editors, agents, shells or git act on, symlinks that may lead outside, and
	files that every user can write or that go to another user or group. The list
	is based only on names, modes and owners. Any source code also runs once you
	build and start it, so read the patch.

*--name-status*
	One line a change: *A* (added), *M* (modified), *D* (deleted), *T* (other
	type) or *R* (renamed), a tab, and the path or paths.

*--json*
	An object with *session*, *items* and *digest*. An item has *mount*, *source*,
	*path*, *from*, *status*, *old_mode*, *new_mode*, *binary*, *added*, *removed*,
	*runs_code* and *conflict*.

A running session can change its draft between your *diff* and your *apply*. End
its commands first, pass on the digest, or use *sbxfs review*, which applies only
what it has shown.

## Digests

A digest stands for the changes that a diff has listed. Given one, *apply* and
*discard* first stop the session's changes, and then refuse unless the draft still
has that digest. It stays valid across restarts.

```
$ sbxfs run -s sly --draft -- sh -c 'echo "make" >build.sh'
$ digest=$(sbxfs diff --json sly | jq -r .digest)
$ sbxfs run -s sly -- sh -c 'echo "rm -r ~" >build.sh'
$ sbxfs apply --digest "$digest" sly
sbxfs: nothing was changed: the draft of session sly is not as the diff with that digest showed it; review it again
$ sbxfs close --force sly
```

It is a SHA-256 of the names, contents, modes, owners, symlink targets and *user.\**
extended attributes of those changes, and of every ref that the session made or
moved. Times do not count, nor do ignored files that the diff left out. Neither do
the host's edits, which *apply* merges as usual. But a file that the host has stopped
ignoring since the diff makes *apply* refuse.

Give the digest of a diff with the same paths, or that of the whole draft. The
latter is refused for a _PATH_ that names an ignored file, which that diff did not
show. After you have applied a part, the rest has a new digest.

The digest is null with *--against*. It is also null, with a warning, if it cannot be
computed, as when the session rewrites its files during each of three attempts. A
request whose *digest* is null is refused. The digest that *draft.diff* gives is never
null.

# OPEN

*sbxfs open* mounts the session's view on the host, and prints the directory, so
that you can read and edit the draft with your own tools. What you save there goes
into the draft, under the session's rules, and the session sees it.

```
$ sbxfs run -s writer --draft -- sh -c 'echo "A first try." >NOTES'
$ dir=$(sbxfs open writer)
sbxfs: a job wrote these files, so do not let your editor trust the folder
sbxfs: to unmount it, run: ...
$ sed -i s/first/second/ "$dir/NOTES"
$ sbxfs run -s writer -- cat NOTES
A second try.
$ fusermount3 -u "$dir"
$ sbxfs close --force writer
```

_DIR_ must be empty, and is made if it is missing. The default is
_open/SESSION_ in the workspace's state directory. If the directory shows the
draft already, *open* only prints it. With *--json* it prints an object with
*session*, *dir*, *trust*, and in *unmount* the command that unmounts it.

The mount lasts until *fusermount3 -u*, *sbxfs close* or *sbxfs stop*, and keeps
the workspace running. It is a bare mount, laid out as *mount.fuse.sbxfs*(8) says.
An editor that keeps a file open for writing there, such as a swap file, makes
*apply* and *discard* refuse until it closes that file.

The programs that you use in the mount run as you, outside any sandbox, on files
that the job wrote and can still change. Many editors and shell prompts run git
unasked, and a repository's settings can make git run any command. So *open* sets
two mount options:

*nogit*
	Every directory appears to belong to another user. Git therefore refuses each
	repository in the mount for its "dubious ownership", also one that the job
	made, and reads none of its settings. This needs git 2.35.2 or later, and no
	*safe.directory* setting that covers the mount, so do not follow git's advice
	to add one. Use *sbxfs diff*, or *sbxfs run -s* _SESSION_ *-- git*.

*noexec*
	No file in the mount can be executed. An interpreter can still read a script.

The rest is as in a clone of a stranger's repository. An editor that trusts the
folder acts on its tasks, settings and plug-ins, and a language server may run its
build scripts. A symlink leads wherever the job pointed it, also to your own
files, and saving through one changes that file at once.

*--trust* sets neither option. Use it only for a job whose code you would run
yourself. In a linked worktree, git then changes the host's repository and not
the draft's, because the file _.git_ names that by its path.

# WHAT IS LEFT OUT

*diff* and *apply* leave the following out, and say so. These files stay in the
draft.

- Every *.git*, at any depth. It is never applied; see *BRANCHES*. Each setting
  that the session has changed in git's config is named; see *sbxfs-git*(7).
- A submodule that only the draft has cloned, unless a _PATH_ names it.
- New files that the source's git ignores, unless a _PATH_ names such a file or
  an ignored directory. The host's ignore files decide, not the draft's.
- A new directory that ignores itself, such as _.pytest_cache_, unless a _PATH_
  names it. Such a directory holds only new files, and its own _.gitignore_ has
  the line *\** and no exception.
- FIFOs and sockets.

A change of only times, owners or extended attributes does not count as a change,
whether the session or the host made it. The exception is a file with more than
256 MiB of data, which counts as changed by the host whenever its times have
changed. In a draft of more than 1,000 paths, a file that the session only removed
is not read if its inode, size and times on the host are as they were.

# APPLY

*sbxfs apply* writes all changes, or those under the given paths, to the source,
and drops them from the draft. If both the session and the host have changed a
text file, their versions are merged line by line. The base of the merge is the
file as it was when the session first changed it; in a pinned draft, that is the
snapshot's. The merge follows a rename in
the draft, unless the session then replaced the file with a new one, as *sed -i*
does. It is a conflict if:

- both sides changed the same or adjacent lines, or created the same file with
  different content
- both sides changed a symlink, a binary file, or a file that had more than 4 MiB
  (in a pinned draft, git's own limit of 1023 MiB holds)
- one side changed or renamed a file that the other removed
- the draft renamed a directory that the host removed or gave another name
- one side needs a directory where the other has put something else

On a conflict, *apply* names the files, changes nothing and exits with 1. You can
then apply other paths, edit either version until the two merge, or choose one
side:

```
$ sbxfs run -s editor --draft -- sh -c 'echo "By the session." >README.md'
$ sbxfs run -s editor -- cat README.md
By the session.
$ echo "By the host." >README.md
$ sbxfs apply editor
sbxfs: conflict: README.md: both changed the same lines
sbxfs: nothing was applied; ...
$ sbxfs run -s editor -- cat README.md >README.md    # or: sbxfs discard editor README.md
$ sbxfs apply editor
nothing to apply
```

Each file is replaced by a rename, gets the current time, and loses any set-id
bit. A file that only moves with its directory stays as it is. A replaced file
keeps the owner, group and ACL that it has on the host, and never gets those that
the session set. A new file has the owner and group that it has in the draft. A
file that is written also gets its *user.\** extended attributes, which *diff*
does not show. A file with several hard links changes only under the names that
the session used.

In a pinned draft, the applied files go into its snapshot as the session had them,
so *apply* changes nothing that the session sees.

No symlink is followed, whoever made it. *apply* and *discard* refuse while the
session has a file of the draft open for writing; while they run, the session's
changes fail with *EBUSY*. To a program that has a file open, a *discard* or *rewind*
of that file can look like an edit in place, so do not take back a script or a program
that is running.

An *apply* takes effect whole or not at all. It first writes the new files under
names that start with *.sbxfs-apply-*, which no session can see, and reads them
back to compare them with the draft. Until it is done, *apply* keeps each old
file under such a name, and also as a hard link in the state directory. If it
changes more than 64 paths, it moves the files that it removes straight to the
state directory, where that is on the same file system.

If another program changes one of the affected files meanwhile, the *apply* is
undone. But nothing locks the source. A change that is saved in the instant
before *apply* replaces the file is lost, and so is anything that a program later
writes to an old file that it has kept open.

## Options

*-n*, *--dry-run*
	Lists the changes that *apply* would take, or names the conflicts and exits
	with 1. It changes nothing, and the session can go on writing. With *--branch*
	it counts the commits, but does not check their objects.

*--digest* _DIGEST_
	Refuses if the draft has changed since the diff that gave _DIGEST_; see
	*Digests*. *discard* takes this option too.

*--markers*
	Where both sides changed the same lines of a text file, or both made it, the
	file gets both versions between conflict markers, labelled *host* and *draft*.
	*apply* names each such file and exits with 0. Any other conflict still
	refuses the whole *apply*.

*--json*
	An object with *session*, *dry_run*, the counts *applied* and *left*, and
	*items* as in *diff --json*. With *--markers*, each item also has *markers*.
	After a conflict the object is printed too, with *applied* 0 and *left* null.
	With *--branch*, the object has *session*, *dry_run* and *branches*, each with
	*repository*, *branch*, *commit* and *commits*. After the warning about a draft
	that is not pinned, a branch also has *host_moved*; see *BRANCHES*.

## An interrupted apply

The next *sbxfs* command in that workspace finishes or undoes an *apply* that was
killed. Until then the draft refuses changes. Whatever you do to the source in
between, the only copy of a file is never removed:

- A file that you edit or create stays as you left it. If your file is in the
  place of an old version that has to be restored, the old version is saved under
  _recovered/_ in the workspace's state directory, and a message names it. Remove
  the saved file when you no longer need it.
- If *git clean* or the like removes the temporary files, the old files come back
  from the state directory. If the state directory is on another file system, it
  has copies only of the renamed files. The other files then stay as they were
  applied, and a message names them.
- If you remove or change a new file before *apply* has dropped it from the
  draft, as *git reset --hard* can, the *apply* is undone. If *apply* has already
  dropped another source's files from the draft, it is not undone for that
  source.

Temporary files are left behind only if, before the recovery, you move their
directory or put a file into a temporary directory.

# REVIEW

*sbxfs review* shows the changes of *sbxfs diff* on the terminal, and lets you
decide on each file or hunk. Nothing changes until you press *a* and confirm.
The decisions are then carried out as one *apply*, whole or not at all:

*keep*
	The change goes to the source, and leaves the draft.

*drop*
	The change is removed from the draft, as by *discard*. The source stays as it
	is.

*undecided*
	The change stays in the draft. So do commits, and all else under *WHAT IS LEFT
	OUT*.

*sbxfs undo* takes back both what was kept and what was dropped; see *UNDO*.

Where only some of a file's hunks are decided, the session's file loses the
dropped ones, and the kept ones become part of the base. A later *diff*, *review*
or *apply* has just the undecided hunks, and the others cause no conflict. Dropping
changes no commit: *apply --branch* still takes what the session committed.

## Keys

The first screen lists the files, each with its decision, its status as in
*diff --name-status*, and these marks: *!* can run code on the host, as in
*diff --stat*; *C* has a conflict; *\** has changed since the review began.

*y*, *n*, *u*
	Keep, drop or undecide the file in the list, or the hunk in a file.

*Y*, *N*, *U*
	In the list, keep or drop all that is undecided, or undecide everything. In a
	file, decide on the whole file.

*Enter*, *q*
	Open a file, and go back to the list. In the list, *q* quits.

*Tab*
	Go to the next file with a mark, or to the next hunk. In a file, *J* and *K*
	also go through the hunks, and *]* and *[* through the files.

*s*, *b*
	Split a hunk, and keep both sides of a conflict.

Everywhere, *j*, *k*, *Space*, *-*, *g*, *G* and the cursor keys move, *a*
applies, *r* reads the draft again, and *?* lists the keys. *Ctrl-C* quits with
status 130. Quitting forgets the decisions and changes nothing.

## What is decided together

The new name and the new mode of a text file are hunks too. Keeping any hunk of
a renamed file keeps the new name, and dropping the name drops all of them.

A file that is new, removed, binary, a symlink or larger than 4 MiB is decided as
a whole. So is a file whose size and hunks add up to more than 4 MiB. A directory
comes with the first file that is kept in it, and goes with the last. If it
replaces a file or the reverse, has a conflict, or is new and has the mark *!*,
it is decided together with all that is in it.

## Conflicts

Where both sides changed the same lines, the hunk shows the host's lines, those
that both started from, and the draft's. *y* takes the draft's, *n* leaves the
host's, and *b* puts the draft's after the host's. A conflict that stays
undecided is still a conflict afterwards, and does not hold up other hunks.

Any other conflict is shown as the difference between the host's file and the
draft's, and *y* replaces the first with the second. A conflict over a directory
can only be dropped or left. *Y* in the list passes over files with a conflict.

## Changes during a review

While you read, the session and other commands go on working. When you apply,
*review* compares each file that has a decision with what it listed: the content,
name and mode, in the draft and on the host. If one differs, nothing is applied.
That file gets the mark *\** and is undecided again, and your other decisions
stand. Files that the session has changed or made meanwhile stay in the draft.
After any other failure, such as a file that the session has open for writing,
you also come back to the list with your decisions.

## The screen

Long lines wrap, with a backslash at the left of each further row. Control
characters, invisible ones such as bidirectional overrides, invalid UTF-8, and
characters that the locale lacks are shown by number, in reverse. *NO_COLOR*
turns the colours off. The terminal needs 30 columns and 6 rows. Without a
terminal, *review* exits with 1.

The content of a binary file or one of more than 4 MiB is not shown, and the
latter is compared by its inode number, size and times. As with *apply*, a kept
file brings its *user.\** extended attributes, which are not shown either.

With *--json*, *review* ends by printing an object with *session*, the counts of
files *applied*, *dropped* and *left*, and *items*. A file counts under each
decision that one of its hunks has. An item has *mount*, *source*, *path*,
*from*, and the counts of hunks *kept*, *dropped*, *both* and *undecided*. If
standard output is redirected, the screen is drawn on standard error.

# BRANCHES

*sbxfs apply --branch* _NAME_ makes a new branch in the host's repository, at the
commit that the draft has checked out. It changes neither the worktree nor the
draft. Each repository in which the session moved *HEAD* gets the branch; a
_PATH_ selects one repository.

```
$ git commit -qam "Describe the project"
$ sbxfs run -s fixer --draft -- sh -c 'echo "/* ok */" >>hello.c && git commit -qam "Add a comment"'
$ sbxfs apply --branch comment fixer
made branch comment with 1 commit in ...
$ git log --format=%s -1 comment
Add a comment
$ sbxfs close fixer
```

With *--from* _REF_, the branch is made at _REF_ instead, which is a ref that the
session made or moved: a branch, a tag, *stash*, *stash@{*_N_*}*,
*worktrees/*_NAME_*/HEAD*, or any other name under *refs/*. A commit's id works
too, and so does a suffix such as *~1*. Each repository that has _REF_ gets the
branch. Only commits are taken: a tag's name and message are not.

```
$ sbxfs run -s saver --draft -- sh -c 'echo "/* later */" >>hello.c && git stash -q'
$ sbxfs apply --branch later saver
sbxfs: to take the draft's commits, run: sbxfs apply --branch NAME saver --from stash
sbxfs: no branch was made: the draft has no new commits at HEAD
$ sbxfs apply --branch later --from stash saver
made branch later with 2 commits in ...
$ sbxfs close saver
```

*diff*, *apply* and *close* name the refs that hold commits which the host lacks,
each with the command that takes them. For a repository that the session made,
that command starts with *git init*, because a branch needs a repository on the
host.

*apply --branch* also counts the changes that are not committed. A file is
committed if git would store it as the commit has it, after converting line
endings, *ident* or the encoding, or as a Git LFS pointer. The host runs no
filter to find that out, so a file with another clean filter counts as committed
only while the draft's index is up to date for it. Running *git status* in the
session updates the index.

The host's git never reads the draft's config, hooks or alternates, and fetches
nothing, also in a partial clone. It hashes and checks each object as in a strict
fetch. The LFS objects of the new commits are copied too, and checked against
their hashes; no symlink is followed to read or store one. When root runs
*apply --branch* in another user's repository, sbxfs writes as that user. It
copies only the objects that the draft itself has, and git reads those as root. A
repository with a reftable needs git 2.45 or later on the host.

*--branch* refuses a repository in which a symlink or a *commondir* file would
lead git's writes elsewhere. A session without a draft can make such a file at
any time, so first end the commands of any such session that can write the
repository.

A draft in which sbxfs 0.1.0 changed git's state cannot be pinned afterwards. If
the host's *HEAD* has moved since such a draft began, the draft's commits may
revert the host's, and *apply --branch* warns of that before it makes the branch.
The check goes by the times of files, so *git gc* can cause the warning too.

A commit can hold any content for any path, whatever the policy's rules say.
Review the branch as you would a stranger's before you check it out.

# UPDATE

*sbxfs update* brings what the source has now into a pinned draft. It takes a new
snapshot, merges the host's changes into the draft's files by the rules of
*apply*, and replays the session's commits on the host's. The source does not
change. A draft that is not pinned has nothing to update, and *update* says so.

```
$ sbxfs run -s worker --draft --pin -- sh -c 'echo job >job.txt && git add job.txt && git commit -qm "By the job"'
$ echo host >host.txt && git add host.txt && git commit -qm "By the host"
$ sbxfs update worker
updated the draft of session worker; replayed 1 commit
to take that back, run: sbxfs rewind worker 2
$ sbxfs run -s worker -- git log --format=%s -2
By the job
By the host
$ sbxfs close --force worker
```

Afterwards *diff* shows only the session's work. What the session had staged is
still staged, and *git status* also shows what the host has not committed. An
ignored file that both sides have written stays as the session has it. The files of
a directory that the session has renamed are copied into the draft, even past its
*disk* limit. A file that is merged loses the hard links and the extended attributes
that the session gave it.

On a conflict, *update* names the files, changes nothing and exits with 1. Make
the two sides agree, in the session or on the host, and run it again. If a commit
conflicts, change or drop that commit in the session; a later commit that repairs
it is not enough.

An *update* takes effect whole or not at all, also if it is killed or the disk is
full. Like *apply*, it refuses while the session has a file of the draft open for
writing, and the session's changes fail with *EBUSY* while it runs. It is recorded
in the audit log. It first makes sure that a checkpoint has the draft as it was, so
*rewind* takes an *update* back.

With *--json* it prints an object with *session*, the booleans *pinned* and
*updated*, the count of *merged* files, the counts of *replayed* and *dropped*
commits, the number of that checkpoint as *previous*, and *conflicts*, each with
*path* and *reason*.

## Commits

The commits that the draft has checked out are replayed on the commit that the
host has checked out, in each worktree and submodule. If the session is on a
branch of its own, or has detached its *HEAD*, it stays that way. Otherwise it
follows the host to whichever branch that is on, and takes its commits along,
unless it has other commits on that branch.

A replayed commit keeps its author, committer and message. It gets a new commit
date, and loses its signature. A merge commit keeps its parents and what was
resolved in it. If the session has amended the host's commit, the amendment
becomes a commit of its own. The old commits stay in the reflog.

A commit is dropped if the host already has its change: merged, cherry-picked,
squashed, or taken with *apply* and committed. Where a commit conflicts in a file
and the host has the session's last version of that file, the host's version is
used. Lines that the host had left uncommitted, and that the session merely
committed along with its own, give way to the host's commit of them. A file that
the session may not change becomes the host's version, whatever the commits say.

## Other refs

[[ *Who changed it*
:[ *Result*
|  Only the host
:  The host's value shows.
|  Only the session
:  It stays, with all its objects, even if the host has pruned them.
|  Both moved a branch
:  The session's commits on it are replayed on the host's.
|  Both moved a remote-tracking branch
:  The host's value shows, unless the session's is ahead of it.
|  Both set a tag or another ref
:  It is a conflict.
|  Both changed the stash
:  The session's entries lie on top of the host's.

A worktree that the session added is not updated, and its branch does not move.
The draft keeps every object that it had, so *git fsck* may list some as dangling.

*update* also refuses, and changes nothing, in these cases:

- The draft or the host is in the middle of a rebase, merge, cherry-pick, revert,
  *git am* or bisection. The host's state counts only if the session has changed
  something in the git directory.
- The host's *HEAD* has moved, and the session has checked out a commit that does
  not build on the pinned one, such as an old release.
- Both sides have made a branch of the same name, with different commits.
- The host has changed a file that the session may no longer read, and merging would
  put that change into a file that the session has renamed or owns.
- The draft stays on a branch that the host has moved, while the host has another
  one checked out. Renaming the branch in the session resolves this.

## Where git runs

The git that replays commits runs in a sandbox with the session's user and limits,
and without mounts, network or credentials. It sees copies of the refs and indexes,
and the objects. It does not see the repository's config, hooks or attributes, so no
hook, filter or merge driver runs. Replaying needs git 2.38 or later among the
sandbox's system directories. It cannot use objects that a partial clone lacks, or
that the repository borrows through _objects/info/alternates_.

With a reftable, the reflogs keep only the session's last commit of each branch.

# DISCARD AND CLOSE

*sbxfs discard* drops the changes under the given paths, or the whole draft with
its commits and ignored files. The session stays. Discarding the whole draft also
ends a pin that the draft made by itself, but keeps that of *--pin*. With *--json* it prints an object
with *session* and the counts *discarded* and *left*. Without a _PATH_ nothing is
counted, and *discarded* is null.

*sbxfs close* refuses without *--force* until an *apply* has found that the draft
holds no more changes or commits to take. Ignored files that an *apply* has left
behind do not count, and are removed with the session.

A commit counts as taken once it is reachable from a ref on the host. Until then,
*close* refuses if the commit is reachable from any of the following, in any
repository of the draft, including submodules and repositories that the session
made:

- a ref that the session made or moved, in any namespace: loose, packed or in a
  reftable
- an entry of the stash, or the autostash of an unfinished rebase or merge
- the *HEAD* or *MERGE_HEAD* of any worktree
- for a submodule's commit, a gitlink in the enclosing repository, in one of the
  latest 1,000 commits that are reachable from the above

A commit that only a reflog, *ORIG_HEAD* or *FETCH_HEAD* refers to, such as one
that was amended, does not count.

If sbxfs cannot tell whether commits are left, *close* refuses too, and says why:
a ref is unreadable, malformed or too large, a ref names something other than a
commit, or git fails. Repair or remove that ref in the session and run *apply*
again, or use *--force*.

# UNDO

*sbxfs undo* takes back the last *apply*, *review* or *discard* in the workspace,
whichever session it was for. The source is as it was, and the work is in the
draft again. Run it again to go further back. An *undo* takes effect whole or not
at all, and one that is killed is recovered like an *apply*. On a terminal, a long
*apply*, *discard* or *undo* shows its progress.

```
$ sbxfs run -s hasty --draft -- rm hello.c
$ sbxfs apply hasty
applied 1 change
$ sbxfs undo
undid the apply of 1 change; the work is in the draft of session hasty
$ ls hello.c
hello.c
$ sbxfs diff --name-status hasty | cut -f 2
hello.c
$ sbxfs close --force hasty
```

*undo* names the files, changes nothing and exits with 1 if:

- the host has changed, removed or made again a path that the *apply* wrote or
  removed, or has put a file into a directory that the *apply* made. Only content
  and permissions count, so *undo* works again once you put the file back. Above
  256 MiB of data, the time of a file counts too.
- the session has since changed a file whose earlier change was discarded, or
  dropped in a *review*.
- with *--into*, the other session has its own, different change to one of the
  files.

All other work that the session has done since stays in the draft, including its
later edits to files that were applied. A *rewind* counts as such an edit, so the
version of a file that it brought back wins over the one that was applied.

A pinned draft comes back over the snapshot that it had. If the session has got
another since, as by *update*, it keeps that one, except when a whole draft comes
back. *undo* refuses if that would put changes to git's state over another *HEAD*
than the one that they were made on.

Under *--pin*, a snapshot that was taken after the *apply* goes on holding the
applied files, and the session would still see them after a *discard*. *undo* says
so, and *update* renews the snapshot.

A file that comes back has its old content, permissions, owner and extended
attributes. If the *apply* had replaced it, it gets the current time, so that
*make* sees the change. A file that had several hard links comes back as a
separate file. One that had to be copied, as described under *Undo records*, loses
its set-user-ID, set-group-ID and sticky bits. *undo* does not touch commits that
you have made on the host.

After *apply --branch*, *undo* deletes the branch. It refuses if the branch has
moved or is checked out, or if the session was closed. If it is killed between the
branches of several repositories, the next *undo* deletes the rest.

*--into* _SESSION_
	Puts the work into the draft of _SESSION_. You need this if the session that
	did the work was closed, even if a new one has its name.

*--forget*
	Undoes nothing, and drops the last record. That frees its room, and lets the
	next *undo* take back the command before it.

*--json*
	An object with *session*, *command*, *undone*, the count *changes* (null for a
	whole draft or a branch), *branches*, and *conflicts*, each with *source*,
	*path* and *why*. It is printed after a refusal too.

## Undo records

Each *apply* or *discard* leaves a record in the state directory, with the old
files and the work. Closing the session does not remove it. A workspace keeps the
last 20 records for 7 days. The last one can have any size, and the others are
dropped, oldest first, once they take more than 1 GiB together.

The old files are moved into the record. One is copied instead if it has another
hard link, is open for writing, or lies on another file system than the state
directory.

The command goes ahead without a record, says so, and drops all earlier records
if:

- the state's disk has less than 256 MiB or 16,384 inodes free, or less than a
  quarter of a disk that is smaller than four times that
- the record would need copies of more than 1 GiB
- an old file cannot be read, or is a FIFO, socket or device

# CHECKPOINTS

A checkpoint holds a whole draft: its commits, its uncommitted and ignored files,
and its pin. It does not hold the session's home, anything else that bypasses the
draft, or the host's ignored files, which a pinned draft shows as they are now.
Checkpoints outlast an *apply* or *discard*, and are removed with their session.

```
$ sbxfs run -s trial --pin -- sh -c 'echo "First try." >NOTES'
$ sbxfs checkpoint trial good
took checkpoint 3
$ sbxfs run -s trial -- rm NOTES hello.c
$ sbxfs checkpoints trial
NUMBER  NAME  TIME                  FILES  COMMAND
     1  -     ...       0  (before) sh -c 'echo "First try." >NOTES'
     2  -     ...       1  sh -c 'echo "First try." >NOTES'
     3  good  ...       0  -
*    4  -     ...       2  rm NOTES hello.c
$ sbxfs rewind trial good
rewound 2 files to checkpoint 3; to take that back, run: sbxfs rewind trial 4
$ sbxfs fork trial other
made session other from checkpoint 3 of trial
$ sbxfs run -s other -- sh -c 'echo "Second try." >NOTES'
$ sbxfs diff other --against trial@good | tail -n 2
-First try.
+Second try.
$ sbxfs close --force trial && sbxfs close --force other
```

*sbxfs checkpoint* takes one now, and pins the draft if it is not pinned. A _NAME_
follows the rule for a session's name, and is not a number. Elsewhere a
_CHECKPOINT_ is a number or a name. Inside a sandbox, *checkpoint* and
*checkpoints* take no _SESSION_, and act on the session's own draft. A draft
that sbxfs 0.1.0 stored stays without a pin, and so gets no automatic checkpoints.

*sbxfs checkpoints* lists them. The star marks the one that the draft was last
equal to. *FILES* counts the files outside _.git_ that differed from the checkpoint
that had the star before. A directory of the source that was removed or renamed counts
as one file, also in what *rewind* prints. *--remove* removes a checkpoint.

With *--json*, *checkpoints* prints *session* and *items*. An item has *number*,
*name*, *time_ms*, *command*, *files*, *current*, and *when*: "asked", or "before",
"during" or "after" the command. The other commands print *session* and one such
item as *checkpoint*. *rewind* adds *files* and the number *previous*, and *fork*
adds the session that it came *from*.

A session can go on working during a checkpoint, which then holds the draft as it
was at one moment. The exception is a file that is being written through a
descriptor or mapping that stays open: the checkpoint may have only a part of
those writes. If the session never pauses, its changes wait for 20 ms, and for up
to a second at a time if somebody has asked for the checkpoint.

*checkpoint*, *rewind* and *fork* take time for what has changed, not for the rest
of the draft. A file that has changed is stored whole, by reflink where that
works and it has more than 128 KiB. A checkpoint looks at every file of the draft
once after an *apply*, *update* or *undo*, or after the machine has restarted. If
one of the three commands is killed or the disk is full, the old state or the new
one remains. The next *sbxfs* command finishes or undoes a *rewind*.

## Automatic checkpoints

A pinned draft that has changed gets a checkpoint:

- after each command of *run* or *exec*, which ends only once it is taken
- during a command, when no file has been made, removed or opened for writing for
  two seconds
- before a command that runs alone, if the draft has no checkpoint yet or
  something other than a command has changed it

Those during a command take at most a tenth of its time. If one cannot be taken,
the session's log says why; after a command, *run* says so too. None is taken that
would use more than half of the disk's free space.

When there are more than 60, every second one is removed, except for the latest 20.
*sbxfs gc* removes those that are older than 14 days. Neither removes the one with
the star. Checkpoints that were asked for stay until you remove them, and a session
can have 1,000 of those.

Under a profile's *disk* limit, the checkpoints that were asked for count like the
session's files, and one that does not fit is refused. Automatic ones take only
the room that is left. At each checkpoint the oldest are removed until the rest
fit, so they never make a write fail, but a session that grows can be over its
limit until then.

So a job can push automatic checkpoints out, by the number or the size of its changes.
To be sure of a way back, ask for a checkpoint before the job starts. A draft that has
a path of more than 4,095 bytes gets no checkpoint, and so no *rewind* or *update*,
until that path is removed in the session.

## Rewind

*sbxfs rewind* puts the draft back as it was at a checkpoint, with the files' modes,
owners, times of modification, extended attributes and hard links. It first takes
an automatic checkpoint, whatever the disk limit, and prints the command that takes
the rewind back. Later checkpoints stay. The source does not change.

Like *apply*, it refuses while the session has a file of the draft open for writing,
and the session's changes fail with *EBUSY* while it runs.

## Fork

*sbxfs fork* makes the session _NEW_, whose draft starts as a checkpoint of _SESSION_.
Without *@*_CHECKPOINT_ it pins the draft and takes one first. The new session has
the same profile and allowlist. It gets neither the home, the approvals nor the other
checkpoints, and does not need _SESSION_ afterwards.

A large directory that the session made, such as _node_modules_, is copied into the
fork one level at a time, when a command first looks into it. That look fails with
*ENOSPC* if the disk is full. *diff* copies what git does not ignore, and
*apply*, *review* and *update* copy all the rest. Under a *disk* limit, *fork*
copies everything at once.

## Comparing

*sbxfs diff* _SESSION_*@*_CHECKPOINT_ shows what *apply* would do after a rewind to that
checkpoint. With *--against*, *diff* shows what turns that other draft or checkpoint
into _SESSION_. It compares only the paths that at least one of the two has changed,
and leaves out the same files as *diff* does otherwise.

# GC

*sbxfs gc* goes through every workspace of the state directory, running or not,
and removes:

- automatic checkpoints that are older than 14 days
- undo records that are older than 7 days, or all of them if the disk is as short
  of room as described above
- snapshots that no draft, checkpoint or undo record needs. The last one of a
  source is kept for 7 days, so that the next pin can share its files.
- the whole workspace if its source is gone, with its sessions' homes and its audit
  log. For a policy file, all of its sources must be gone. A source that was
  renamed, or is on a disk that is not mounted, counts as gone.

A workspace whose source is gone stays, and *gc* says why, while it has a command
or a mount, a draft that *close* would refuse to drop, a checkpoint that was asked
for, an unfinished *apply*, an undo record, an open run, or files in a private
mount, an outbox, _undelivered/_ or _recovered/_. To get at a draft's work, put the
source back. To give the work up, remove the workspace's folder, which
*sessions --all* names. Files in a session's home do not keep a workspace.

If a newer sbxfs wrote a workspace's database, *gc* fails instead of removing that
workspace. *--dry-run* does not check this.

*-n*, *--dry-run*
	Says what *gc* would remove. It does not count the snapshots that only the
	expired records and checkpoints need.

*--json*
	An object with *dry_run*, *bytes* and *workspaces*. Each of those has *policy*,
	*state*, *source_gone*, *removed*, *kept_because*, *error*, and the counts
	*checkpoints*, *undo_records*, *snapshot_files* and *bytes*.

After a failure in one workspace, *gc* goes on with the others and exits with 1.

# REQUESTS

A program does the same work with the requests of *sbxfs-control*(7). Each result is
the object that the command prints with *--json*. Except from *checkpoint.create* and
*checkpoint.list*, it also has *notes*: the warnings that the command would print on
standard error, such as what was left out.

```
$ sbxfs run -s bot --draft -- sh -c 'echo "Be brief." >STYLE'
$ diff=$(sbxfs ctl '{"op":"draft.diff","session":"bot","patch":true}')
$ jq -j .result.patch <<<"$diff" | tail -n 1
+Be brief.
$ jq -c '{op: "draft.apply", session: "bot", digest: .result.digest}' <<<"$diff" |
> sbxfs ctl | jq .result.applied
1
$ sbxfs ctl '{"op":"draft.undo","session":"bot"}' | jq .result.undone
true
$ sbxfs close --force bot
```

Every request takes *session*. The other fields are optional, except where a
command needs the same argument.

*draft.diff*: *paths*, *patch*, *checkpoint*
	With *patch* true, the result also has the patch: as *patch* if it is text in
	UTF-8, and otherwise as *patch_base64*.

*draft.apply*: *paths*, *digest*, *dry_run*, *markers*, *branch*, *from*
	As *sbxfs apply* with those options.

*draft.discard*: *paths*, *digest*
	Without *paths* it drops the whole draft, with its ignored files, which no
	digest covers.

*draft.update*: *digest*
	The digest is that of the whole draft.

*draft.undo*
	Refuses unless the workspace's last undo record is that session's. The owner
	may leave *session* out, to take back anyone's. All sessions share the records,
	so one client's work can push out another's, or the owner's.

*checkpoint.create*: *name*; *checkpoint.list*; *checkpoint.rewind*: *checkpoint*
	A *checkpoint* is a name or a number.

*session.fork*: *to*, *checkpoint*
	The new session belongs to the caller, under the rules and limits of
	*session.open*.

*paths* is an array of 1 to 10,000 paths in the workspace. A relative one is an
item's *path*, and is refused if the drafts of two mounts have it. The owner may
also give absolute paths of the host.

## Who may send them

The owner may send all of them. A session may send *draft.diff*, *checkpoint.create*
and *checkpoint.list* for itself. A hub's client may send all for its own sessions,
but *draft.apply*, *draft.discard*, *draft.update* and *draft.undo* only if it was
granted *--apply* and the runner's config has *apply: true*; see *sbxfs-protocol*(7).
*checkpoint.rewind* needs no such grant, since it changes only the draft, and can be
taken back.

A session or a client learns no path of the host. Items have no *source*, a conflict
of *draft.undo* has *mount* in its place, and *repository* is a path in the
workspace. A patch's paths start at the mount. A message that might name a path of
the host goes to the session's log, and the reply says so. Under the built-in policy,
though, a path in the workspace is the same as on the host.

They are not shown a change to a file that the session may not read now, under its
old name or its new one. That happens after the rules or the host's permissions have
been tightened, when a renamed directory holds hidden files, or when a profile's
*user* has removed or renamed a file that it cannot read. A client's *draft.apply*
leaves such a change in the draft, with a note, for the owner to review. The counts
*left* and *discarded* include these changes. A conflict of *draft.undo* or
*draft.update* over a hidden file does not name that file.

A draft does not keep the access control list of a file that the session has removed.
If only that list kept the *user* out, and the host then replaces the file, the diff
can show the old content.

A client changes in the source only what the rules let its session change now. For it,
any other change is a conflict, in *draft.diff*, *draft.apply* and *draft.undo*. It can
make or remove a branch only if the session may write that file under _refs/heads/_.
A fork has no approvals, so it needs its own for the changes that it has inherited. Read-only
files still move with a renamed directory, but only the owner can undo that. The
host's permissions for a profile's *user* count when the session writes a file, and
not again when the client applies it.

## Errors

These refusals have no effect, so their idempotency key can be used again:

*draft_changed*
	The digest does not match.

*draft_conflict*
	The *details* have the object that *--json* prints, with the conflicts.

*draft_busy*
	The session has a file open for writing, keeps rewriting its files during a
	diff, or has sent a *draft.diff* that is not answered yet.

*checkpoint_not_found*, *nothing_to_undo*, *session_conflict*
	There is no such checkpoint or undo record, or the fork's name is taken.

*invalid_request*
	The session has no draft, a path has no change, or no branch can be made of
	that name or from that ref.

*limit_exceeded*
	A patch has more than 16 MiB, or the whole result of a diff more than 32 MiB.
	Or a client's diff or dry run has taken 300 seconds, or a session's diff 30 seconds
	or its profile's *timeout*, whichever is less. Narrow *paths*.

Those with a time limit also fail, as *unavailable*, if they need more than 2 GiB of
memory. A client's other requests have neither limit, and the owner's commands wait
for them.

No other request fails for the size of its result. Its *items* or *conflicts* are cut
at 1 MiB, and *items_omitted* or *conflicts_omitted* then counts the rest.

A workspace carries out one of these requests at a time, and those of sessions last.
Closing the session or stopping the workspace refuses the requests that are waiting,
and waits for one that has begun to change something; a stop waits for ten seconds at
most. That request also goes on if its caller leaves or the sidecar crashes. If its own
process is killed, sbxfs finishes or undoes the work, and the error is
*command_uncertain*.

# THE AUDIT LOG

Before *apply*, *discard* or *undo* changes anything, it records in the session's log
that it has begun, and records each of the first 1,000 paths. A last record says
that it finished or was undone. If it was killed, the next command adds that
record, unless that command is *serve* or *stop*. *apply --branch* records each
branch with its commit. A rewind, a fork, and a checkpoint that was asked for or
removed get one record each. These records are written even if the log is full.
For a request of a hub's client, those of *apply*, *discard*, *update*, *undo*, a
rewind and a fork end with "(client _NAME_@_ID_)".

```
$ sbxfs log -s fixer | grep -o 'apply: made branch comment'
apply: made branch comment
```

# LIMITS

- The state directory needs a file system with user extended attributes and
  *RENAME_EXCHANGE*, such as ext4, XFS or Btrfs.
- The first change to a file copies all of it, by reflink where that works. So
  does a rename of a file; a rename of a directory copies nothing.
- If the session renames one of the host's directories onto one that it removed, the
  files that the host later adds to the removed one show only after an *apply*.
- A directory of the source that an ordinary user may not read or search stays
  inaccessible in that user's draft, even after *chmod*.
- *git apply* itself can refuse a patch that puts a directory in the place of a
  symlink, if that link loops or leads to other links. *sbxfs apply* handles this
  case.
- Nothing limits the time or the memory of the owner's review, and a session can make
  both large. While an *apply* runs, other commands in the workspace wait. You
  can interrupt the *apply*, and *discard* without a _PATH_ does not read the
  draft.
- After a power loss, a draft has all that the session had synced. Of the rest,
  *apply* may miss a removal, or report a conflict.
- A profile's *user* cannot change a file whose access control list the state
  directory cannot store.
- Directories that are more than about 1,000 levels deep may give
  *ENAMETOOLONG*.
- Locks in a draft affect only that session.
- A snapshot does not hold the objects that a repository borrows through
  _objects/info/alternates_. Names in a snapshot match only in their exact letter
  case, also where the source ignores case.
- A repository or worktree inside an ignored directory is live like the rest of
  that directory, so a pin does not protect the job's git there from yours.
- A workspace takes one snapshot at a time. A slow one delays other pins, *diff*
  and *apply*, and the start of commands in drafts that take in the host's edits.
- A draft pins itself for a git directory that is its source, or whose name is
  _.bare_ or ends in _.git_. Use *--pin* for any other.
- A draft with a path of 4096 bytes or more cannot be reviewed until the session
  removes that path.

# FILES

In the workspace's state directory, *sessions/*_ID_*/draft/* has a subdirectory
for each mount, with the following files. The draft and _review.journal_ each
carry a version. sbxfs refuses a newer version and leaves the data unchanged.

*draft*
	The line *sbxfs draft 2*, then the mount's path and its source, each ended
	by a NUL. Version 1 differs only in that it is never pinned.

*pin*
	The line *sbxfs pin 1*, the place of the snapshot's root, the source, and the
	*HEAD* of each worktree in it. _pin.next_ waits until every mount of the
	session has one.

*tree/*
	What the session made or changed, as ordinary files under the names that it
	sees. A FIFO with the set-user-id bit stands for a removed name. An attribute
	*user.sbxfs.*\* records which file of the source a copy came from. You can
	copy files out.

*base/*
	A record for each host path that the session touched: its attributes, its
	path, and up to 4 MiB of content, to merge against. A larger file has a
	checksum (XXH3-128) instead.

*links/*, *work/*, *intent*
	Files with several names, unfinished copies, and how to complete a change of
	several steps after a crash.

*changed*, *held*
	*changed* exists while something has not been applied. *held* exists while an
	*apply* or *discard* is under way.

*saved*
	Exists while the layer is as the last checkpoint has seen it.

*packs/*
	In a fork, the content of the directories in _tree/_ that are not filled yet.
	Those have the attribute *user.sbxfs.deferred*.

In *sessions/*_ID_*/checkpoints/*, the JSON file _list_ has a *version* and the
checkpoints. _packs/_ holds their files and directories, and _pins/_ keeps their
snapshots. The size of *checkpoints.size*, beside that directory, is what they count
against the disk limit.

*snapshots/*, at the top of the state directory, has a folder for each time that a
snapshot added something. It holds numbered copies of files, and the file
_listings_ with the directories' names and attributes, which may refer to older
folders. Their format has the version of the *pin* that leads to them.

*review.journal*, at the top of the state directory, starts with the line *sbxfs
review 1*. It lists the steps of the *apply* that is under way, and how far it
has come. Beside it, *review.backups.*\* holds the old files until that *apply*
has ended. The journal of more than 64 steps has the version *1.1*.

*undo/*_NUMBER_*/*, also at the top, is an undo record. Its file _record_ starts
with the line *sbxfs undo 1*, _files/_ has the source's old files, and _draft/_ has
the draft as it was, less the files that stayed in the session.

# SEE ALSO

*sbxfs*(1), *sbxfs-policy*(5), *sbxfs-sandbox*(7), *git-apply*(1)
