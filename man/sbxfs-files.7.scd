sbxfs-files(7)

# NAME

sbxfs-files - caching, locks and quotas in a session, and where its files differ from a plain directory's

# DESCRIPTION

A session's files are the source's own: the same content, owners, modes, times
and, on the file system of the first directory mount, inode numbers. Numbers
from other file systems are changed so that no two files share one. Links,
rename flags, extended attributes, mappings, locks, *fallocate*(2),
*copy_file_range*(2), sparse seeks, *O_TMPFILE*, unlinked open files, FIFOs and
sockets work.

Each mount of a session is one FUSE connection with kernel caches of its own, so
nothing that one session has read can show in another.

# WHEN CHANGES SHOW

The kernel keeps names, missing names, attributes, listings and content for as
long as they are true. The daemon watches each directory in use with
*inotify*(7), and withdraws what the host or another session changes. That shows
within 100 ms on a machine that is not overloaded. It always shows to a command
that *run* or *exec* starts afterwards, and after *sbxfs sync*:

```
$ sbxfs run -- cat .gitignore
...
$ echo '*.log' >.gitignore
$ sbxfs run -- cat .gitignore
*.log
```

If the watch queue overflows, the daemon compares all that is cached with the
source. A directory for which no watch is left, and a file with several links,
are cached for 20 ms at a time. *sbxfs status* counts both, and *sbxfs doctor*
says how to get more watches. A mount with *cache: none* caches nothing.

The exceptions:

*Writes through a mapping*
	Linux reports none. They show to opens that follow the writer's last close
	and unmapping. With passthrough on both sides, a mapping is shared at once.

*Network and FUSE sources*
	They change without a notice, so they are cached for one second. *sync*,
	*run* and *exec* wait for that second to end. What the source caches by
	itself comes on top.

*A new hard link from outside*
	If the host links a cached file into a directory that no session uses, and
	writes it there, the new size and time show only at the next open.

*Mounts inside a source*
	One that the host adds or removes may not show in directories that are
	cached. Mount the session again, or let it rest for five minutes. A mount of
	sbxfs itself never shows.

*Linux before 6.2*
	It cannot be asked to check a cached name again, only to forget it. So a name
	that is still right stays cached, and *run --learn* in a session that is in
	use may miss a file that the command only *stat*s. In a directory that the
	host renames, or that a reload denies for a while, *getcwd*(3) fails until
	someone uses the directory's name again. New rules hold at once all the same.

A file watcher inside a session sees that session's changes, but not the host's
or another session's. *sbxfs-sandbox*(7) names the switches that make common
tools poll.

# PASSTHROUGH

A daemon that root has started on Linux 6.9 or later lets the kernel read, write
and map files straight in the source. It does so for files that are opened for
writing and for those over 1 MiB; smaller ones are faster from the page cache.
It never does so under a quota, with *io: checked*, for a mount of one file, for
a file that a draft has not copied, or for a source that is itself stacked
(overlayfs). Everything works without it, but writes are slower, and see WAL
below. *sbxfs status* says whether it is on.

# LOCKS

*flock*(2), *fcntl*(2) and *lockf*(3) locks on regular files are the source's, so
they hold between sessions and the host. Cached content is dropped before one is
granted. A wait for a lock can be interrupted. In a draft, locks are the draft's
own. Locks on directories hold only within one mount.

SQLite databases with a rollback journal can be shared freely. In WAL mode,
sharing needs passthrough, because all users must map one copy of the *-shm*
file. Without it, the processes of one mount can share the database, and while
they do, others get "database is locked" or "locking protocol"; if others were
there first, the session does, and *.sbx/denials* says why. Use one side at a
time, or *PRAGMA journal_mode=DELETE*. Other programs that share memory through
a mapped file (LMDB, for one) have the same need, and are not detected.

# QUOTAS

A mount's *size*, a profile's *disk* limit and an outbox count the apparent
sizes of files. A hole costs what filling it would, and an unlinked file counts
until it is closed. A size also allows one name for each KiB, and at least 1024,
and each file 4 KiB of extended attributes. Space that *fallocate*(2) reserves
past the end of a file is checked but not set aside. The error is *ENOSPC* for a
mount's size and *EDQUOT* otherwise, and *.sbx/denials* names the limit.

A draft's copy of a file counts in full. That of a file with several names counts
until it is applied or discarded. The files are counted anew when the workspace
starts. If a directory is unreadable then, or has a path of more than 4096 bytes,
nothing can grow until the session has made it readable, moved it or removed it.

A session may hold three quarters of the daemon's descriptors that others have
left; then *open*(2) fails with *ENFILE*. The daemon raises its limit to the hard
one, and needs no descriptor for a file that is only cached.

# DIFFERENCES FROM A PLAIN DIRECTORY

For safety:

- Making a setuid or setgid file, a link to one, a device node or a file
  capability is *EPERM*, and so is changing a device node. Opening a file for
  writing removes those bits and capabilities at once.
- Only ACLs and *user.\** attributes can be set, and not overlay file systems'
  own. *trusted.\** attributes and capabilities are not shown.
- *ioctl*(2) is *ENOTTY*, so there is no *chattr*, no *filefrag* and no *cp --reflink=always*.
  *copy_file_range*(2) shares blocks where the source can.
- Between two mounts, *rename*(2) and *link*(2) are *EXDEV*. A directory with a
  mount below it cannot be moved or removed.

From the way FUSE works:

- A FIFO or socket connects only the processes of one mount.
- Permissions are checked by the source, whenever it is reached. So a name that
  is cached can be *stat*ed through a directory without search permission, the
  mode of a FIFO or socket does not keep its own user out, and a call that is
  wrong in two ways may fail with the other error. An open directory
  that has lost its read permission cannot be listed. With *allow_other* the kernel
  checks modes too, and none of this applies; it does not know ACLs.
- The umask applies even below a default ACL.
- The daemon reaches a file by its path, or else through an open file. A working
  directory or *O_PATH* descriptor whose file the host has removed gives *ESTALE*,
  and one below a directory that cannot be searched *EACCES*. What the session
  itself has removed and holds only in that way keeps just its type and number.
- Waiting for a lock never ends with *EDEADLK*, and waiters are not served in
  order. *F_GETLK* may not know the holder's process id. A *flock*(2) lock ends a
  moment after the last *close*(2) has returned, and so does an *fcntl*(2) lock
  on a file that was opened only to read it, or to create and write it.
- There is no birth time, and reading from the cache does not update the access
  time. A path inside one mount can be 64 KiB long.

# FAILURES

If the daemon dies, every call on its mounts fails with *ENOTCONN* and its
sandboxes are killed. The next command clears the mounts and starts a new
daemon; bare mounts have to be made again. What *fsync*(2) has confirmed is in
the source, and so is every *write*(2) that returned. The process
*sbxfs-courier* sees to it that no call hangs, and then exits.

If a source vanishes, *sync* and new commands fail and name it. A directory that
takes its place is served from the next of either.

A source has *stalled* if its file system does not answer for three seconds, as
when an NFS or FUSE server stops. Until it answers again:

- *sync*, and new commands and mounts of a session that may use it, fail and
  name it.
- Calls that are under way wait, and can be killed, as by *--timeout*. The run's
  denials then name the mount, unless the file was in passthrough. What such a
  call asked for may still happen when the source answers.
- Other sessions go on. Their requests to start or end a command may pause for
  a few seconds when the stall is found, and they may have to wait to make or
  rename files in network sources.
- *stop* can take 20 seconds, and leave the killed daemon behind until the source
  answers. The workspace can start again meanwhile.
- A changed policy cannot be applied while a call waits for the source, so every
  new command fails and names it.
- Nor can a policy be loaded, as when the workspace starts, if that takes a look
  below the root of the stalled file system: for a source or a credential that
  lies there, or for a path there that a rule names.

# ENVIRONMENT

The daemon takes these from the command that starts the workspace.

*SBXFS_NO_PASSTHROUGH*
	If 1, passthrough is not used.

*SBXFS_NO_EXPIRE_ONLY*
	If 1, cached names are withdrawn as on Linux before 6.2.

*SBXFS_MAX_WATCHES*
	The most inotify watches to take, so that other programs keep some.

# SEE ALSO

*sbxfs*(1), *sbxfs-policy*(5), *sbxfs-sandbox*(7), *mount.fuse.sbxfs*(8)
