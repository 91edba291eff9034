sbxfs-files(7)

# NAME

sbxfs-files - caching, locks and quotas in a session, and where its files differ from a plain directory's

# DESCRIPTION

A session sees the source's own files, with the same content, owners, modes and
times. On the file system of the first directory mount, the inode numbers are the
same too. Numbers from other file systems are changed so that no two files share
one. Links, rename flags, extended attributes, mappings, locks, *fallocate*(2),
*copy_file_range*(2), sparse seeks, *O_TMPFILE*, unlinked open files, FIFOs and
sockets work.

Each mount of a session is one FUSE connection with kernel caches of its own, so
nothing that one session has read can show in another.

# WHEN CHANGES SHOW

The kernel caches names, missing names, attributes, listings and content until
they change. The daemon watches each directory in use with *inotify*(7), and
invalidates the cache when the host or another session changes something. A
change becomes visible within 100 ms on a machine that is not overloaded. It is
always visible to a command that *run* or *exec* starts afterwards, and after
*sbxfs sync*:

```
$ sbxfs run -- cat .gitignore
...
$ echo '*.log' >.gitignore
$ sbxfs run -- cat .gitignore
*.log
```

If the watch queue overflows, the daemon compares everything that is cached with
the source. A directory for which no inotify watch is left, and a file with
several hard links, are cached for 20 ms at a time. *sync* waits that out, and allows
for a process that had to wait half a second for a processor. *sbxfs status* counts these
directories and files, and *sbxfs doctor* says how to get more watches. A mount
with *cache: none* caches nothing.

The exceptions:

*Writes through a mapping*
	Linux does not report such writes. They become visible to an *open*(2) that
	follows the writer's last close and unmapping. If both writer and reader use
	passthrough, they share the mapping and see writes at once.

*Network and FUSE sources*
	These sources do not report changes, so they are cached for one second.
	*sync*, *run* and *exec* wait for that second to end. Any caching by the
	source's own file system adds to the delay.

*A new hard link from outside*
	If the host links a cached file into a directory that no session uses, and
	writes it there, the new size and time show only at the next open.

*Mounts inside a source*
	If the host mounts or unmounts a file system inside a source, cached
	directories may not show the change. Mount the session again, or leave it
	unused for five minutes. An sbxfs mount inside a source is never shown.

*Linux before 6.2*
	These kernels can only be told to forget a cached name, not to check it
	again. So a name that is still valid stays cached, and *run --learn* in a
	session that is in use may miss a file that the command only *stat*s. In a
	directory that the host renames, or that a reload denies for a while,
	*getcwd*(3) fails until some process uses the directory's name again. New
	rules still apply at once.

When a program has listed a directory and one of its files has to come from the
disk, the daemon reads the others ahead, if the session may read them. A program that
watches the source on the host sees those opens.

A file watcher inside a session sees that session's changes, but not the host's
or another session's. *sbxfs-sandbox*(7) names the switches that make common
tools poll.

# PASSTHROUGH

A daemon that root has started on Linux 6.9 or later lets the kernel read, write
and map files straight in the source. This is called *passthrough*. It is used
for files that are opened for writing and for files over 1 MiB; smaller files are
read faster from the page cache. It is never used under a quota, with *io:
checked*, for a mount of one file, for a file that a draft has not copied, or for
a source that is itself a stacked file system (overlayfs). Without passthrough,
writes are slower and SQLite databases in WAL mode cannot be shared; see
*LOCKS*. *sbxfs status* says whether passthrough is on.

# CACHED I/O

With cached I/O the kernel opens files by itself, and the daemon hears only of reads
that miss the cache, and of changes. *sbxfs-sandbox*(7) says which mounts have it. The
rules hold as they do elsewhere, and a reload takes cached content away. These things
differ:

*Refusals come later*
	Opening a denied or read-only file succeeds, and the first read or write fails.
	Through a mapping, a refused read is *SIGBUS*. A denied file can be locked, and an
	empty one reads as empty. An open that does neither leaves no record in the audit
	log. SQLite takes a read-only database for a writable one. A write to it then
	fails with "disk I/O error" and leaves a *-journal* file, which has to be removed.

*A refused store shows for a while*
	A store through a shared mapping is judged when the kernel writes the page back,
	at the latest when the file is unmapped. Until then the session sees it. A refused
	store never reaches a file, and is then dropped from the cache. Only *msync*(2),
	*fsync*(2) and the audit log report the refusal. A store is also refused while the
	draft is being applied, discarded or rewound.

*Permissions hold for each read and write*
	So an open file stops working when its mode, or that of a directory above it, no
	longer allows the access. Whoever has created a file can write it whatever its own
	mode.

*A draft copies a file at the first write*
	Until then, the host's edits show through a descriptor that is open for writing. If
	the session removes the file before then, its attributes can no longer be changed.
	Nor can it be written, if it has other hard links.

*The host can take an open file away*
	If the host removes or replaces a file that the draft has not copied, reading what
	is not cached may fail with *ESTALE*, and writing does. The tracked files of a
	pinned draft are safe from that.

*No open checks the source*
	So the host's writes through a mapping may not show until it changes the file in
	another way.

*Locks hold only within the session*
	There is no passthrough either. The commands of one session can share an SQLite
	database in WAL mode.

*Open files are found through /proc*
	*apply*, *discard* and *rewind* look there for open files when they begin. They
	miss those that are opened later and, unless root runs them, those of a process that
	has made itself undumpable. Such a descriptor then leads to whatever file has its
	name afterwards, or gives *ESTALE*.

# LOCKS

*flock*(2), *fcntl*(2) and *lockf*(3) locks on regular files are taken on the
source's file, so they hold between sessions and the host. Cached content is
dropped before a lock is granted. A wait for a lock can be interrupted. In a
draft, locks affect only that session. Locks on directories hold only within one
mount.

SQLite databases with a rollback journal can be shared freely. In WAL mode,
sharing needs passthrough, because all users must map one copy of the *-shm*
file. Without passthrough, the processes of one mount can share the database with
each other. While they have it open, the host and other mounts get "database is
locked" or "locking protocol". If the host or another mount opened the database
first, the session gets the error instead, and *.sbx/denials* says why. Use one
side at a time, or *PRAGMA journal_mode=DELETE*. Other programs that share memory
through a mapped file (LMDB, for one) also need passthrough, but sbxfs does not
detect them.

# QUOTAS

A mount's *size*, a profile's *disk* limit and an outbox's limits count the
apparent sizes of files. A hole costs what filling it would, and an unlinked file
counts until it is closed. A limit on size also limits the number of names, to
one for each KiB but at least 1024, and limits each file to 4 KiB of extended
attributes. Space that *fallocate*(2) reserves past the end of a file is checked
but not set aside. The error is *ENOSPC* for a mount's size and *EDQUOT*
otherwise, and *.sbx/denials* names the limit.

A draft's copy of a file counts in full. The copy of a file with several hard
links counts until it is applied or discarded. sbxfs counts the files again when
the workspace starts. If it then finds a directory that is unreadable or has a
path of more than 4096 bytes, nothing can grow until the session has made that
directory readable, moved it or removed it.

Each open file uses one of the daemon's descriptors. A session may use three
quarters of the descriptors that other sessions are not using; beyond that,
*open*(2) fails with *ENFILE*. The daemon raises its *RLIMIT_NOFILE* to the hard
limit, and needs no descriptor for a file that is only cached. With cached I/O it keeps
up to 256 of a session's latest files open, and those that are open without a name.

# DIFFERENCES FROM A PLAIN DIRECTORY

For safety:

- Making a setuid or setgid file, a link to one, a device node or a file
  capability fails with *EPERM*, and so does changing a device node. Opening a
  file for writing removes those bits and capabilities at once.
- Only ACLs and *user.\** attributes can be set, except the attributes that
  overlay file systems use. *trusted.\** attributes and capabilities are not
  shown.
- *ioctl*(2) fails with *ENOTTY*, so there is no *chattr*, no *filefrag* and no
  *cp --reflink=always*. *copy_file_range*(2) shares blocks where the source can.
- Between two mounts, *rename*(2) and *link*(2) fail with *EXDEV*. A directory
  with a mount below it cannot be moved or removed.

From the way FUSE works:

- A FIFO or socket connects only the processes of one mount.
- The source's file system checks permissions, and only for calls that reach it.
  So a cached name can be *stat*ed through a directory without search permission,
  and the mode of a FIFO or socket does not keep its own user out. A call that
  has two reasons to fail may give a different error than on a plain directory.
  An open directory that has lost its read permission cannot be listed. With
  *allow_other* none of this applies, because the kernel checks modes too; that
  check ignores ACLs.
- When a session lists the same directories again and again, and has met none that
  is denied or unreadable, the kernel is told to open directories by itself. With
  cached I/O it always does. From then on such a directory can be opened, and listing
  it fails with *EACCES*.
- The umask applies even below a default ACL.
- The daemon reaches a file by its path, or else through an open file. So a
  working directory or *O_PATH* descriptor gives *ESTALE* if the host has removed
  its file, and *EACCES* if it lies below a directory that cannot be searched. If
  the session itself has removed a file that it holds only in one of these ways,
  the file keeps just its type and inode number.
- Waiting for a lock never ends with *EDEADLK*, and waiters are not served in
  order. *F_GETLK* may not know the holder's process id. A *flock*(2) lock ends a
  moment after the last *close*(2) has returned, and so does an *fcntl*(2) lock
  on a file that was opened only to read it, or to create and write it.
- There is no birth time, and reading from the cache does not update the access
  time. A path inside one mount can be at most 64 KiB long.

# FAILURES

If the daemon dies, every call on its mounts fails with *ENOTCONN* and its
sandboxes are killed. The next command clears the mounts and starts a new daemon;
bare mounts have to be made again. The source has the data of every *write*(2)
that returned, and everything that *fsync*(2) has confirmed. The helper process
*sbxfs-notifier* outlives the daemon briefly, so that pending calls fail instead
of hanging.

If a source vanishes, *sync* and new commands fail with an error that names it.
If a new directory appears at the source's path, the next *sbxfs sync* or new
command starts serving it.

A source has *stalled* if its file system does not answer for three seconds, as
when an NFS or FUSE server stops. Until it answers again:

- *sync* fails with an error that names the source. So do new commands and mounts
  of any session that may use the source.
- System calls that are under way wait, but their process can be killed, for
  example by *--timeout*. The run's denials then name the mount, unless the file
  was in passthrough. The operation of a killed call may still take effect when
  the source answers.
- Other sessions go on. Their requests to start or end a command may pause for
  a few seconds when the stall is found, and they may have to wait to make or
  rename files in network sources.
- *stop* can take 20 seconds, and leave the killed daemon behind until the source
  answers. The workspace can start again meanwhile.
- A changed policy cannot be applied while a call waits for the source, so after
  a change to the policy every new command fails and names the source.
- A policy cannot be loaded, as when the workspace starts, if it has a source or
  a credential below the root of the stalled file system, a rule that names a
  path there, or *protect* on a mount there.

# ENVIRONMENT

The daemon takes these from the command that starts the workspace.

*SBXFS_NO_PASSTHROUGH*
	If 1, passthrough is not used.

*SBXFS_NO_EXPIRE_ONLY*
	If 1, cached names are invalidated as on Linux before 6.2.

*SBXFS_SAME_CPU*
	Whether a program's requests are served on the processor on which it runs. By
	default they are while no processor is idle. With *never* the daemon changes no
	thread's affinity or scheduling policy, and with *always* it does not look at the
	load.

*SBXFS_MAX_WATCHES*
	The most inotify watches that the daemon uses, so that some are left for
	other programs.

# SEE ALSO

*sbxfs*(1), *sbxfs-policy*(5), *sbxfs-sandbox*(7), *mount.fuse.sbxfs*(8)
