sbxfs-sandbox(7)

# NAME

sbxfs-sandbox - what a command finds under sbxfs run, and what it cannot do

# DESCRIPTION

*sbxfs run*, the *exec* request and *sbxfs mcp* all start their commands in the
same kind of sandbox, which *bwrap*(1) builds. The sandbox holds the session's
view of the workspace, the system's programs, and nothing else of the host.

```
$ sbxfs run -- touch .git/hooks/pre-commit
touch: cannot touch '.git/hooks/pre-commit': Permission denied
sbxfs: create .../hello/.git/hooks/pre-commit: ...
sbxfs: hint: no flag or key lifts this; do it outside the sandbox
```

When the command ends, *run* explains what was refused; see *DENIALS*.

The options of *run* are in *sbxfs*(1), and profiles in *sbxfs-policy*(5). If a
sandbox does not start, run *sbxfs doctor*.

# FILES

|[ *Path*
:< *What is there*
|  each mount's path
:  The workspace. A mount that the session may not use is there too, but refuses
   access.
|  _/.sbx_
:  The control directory, with this run's inbox and outbox only.
|  _$HOME_
:  The session's own home, at the same path as the caller's home. It lasts until
   the session is closed.
|  _/tmp_
:  The run's own temporary directory.
|  _/usr_, _/bin_, _/sbin_, _/lib\*_
:  The host's, read-only, as are the policy's *system* directories.
|  _/etc_
:  The settings that programs need, without the host's secrets. See below.
|  _/proc_, _/dev_
:  The sandbox's own processes, the harmless devices, and a private _/dev/shm_.
|  _/run/sbxfs_
:  The *sbxfs* command, which is on the *PATH*.

A write anywhere else fails with "Read-only file system". Where a system
directory contains a source, the policy file, a credential, the state directory
or a mount of sbxfs, the sandbox sees an empty directory or an unreadable file in
its place. If the host replaces such a file by renaming, sandboxes that are
running see the new one, so keep credentials out of system directories.

If a mount covers _/tmp_, the run's temporary directory is at _/run/sbxfs/tmp_
instead. If a mount covers the home directory, or the home is a system directory,
the session's home is at _/run/sbxfs/home_. *TMPDIR* and *HOME* give these paths.

Under the built-in policy, *--read* and *--write* add a host file or directory
for one run. The policy's rules hold there too. Changes to a *--write* path
bypass the draft, so an agent can store its login there:

```
sbxfs run --draft --write ~/.agent --net api.example.com -- agent
```

Such a path is refused if it leads through a symlink in the project or in a
*--write* path, because a session could have made that link. *run* follows the
user's other symlinks, and says where they lead.

A program that is installed elsewhere than in a system directory has to be
added. A preset does that for a common toolchain; see *sbxfs-presets*(7). For any
other program, *run* says which paths to add, and leaves out those beside it that
may hold a token:

```
$ install -D /bin/echo ~/kit/bin/greet
$ PATH=~/kit/bin:$PATH
$ sbxfs run -- greet hello
sbxfs: greet: command not found in the sandbox; the host has it at .../kit/bin/greet: add --read .../kit
$ sbxfs run --read ~/kit -- greet hello
hello
```

By default the command starts in the workspace path of the caller's working
directory, or, if there is none, in the first mount that the session may use.
*-C* chooses another directory, absolute or relative to that default.

## Settings in /etc

Even a file in _/etc_ that everyone can read may hold a token or a password. So a
sandbox gets only two kinds of files from there, both read-only.

The first kind is a package's settings as the package shipped them, which are as
public as its files in _/usr_. A file counts if it still has the checksum that
*dpkg*(1) recorded. A file that somebody has edited or added is missing. Also
left out are the settings of package managers, _environment_, _default_,
_profile.d_, _opt_, and the files for booting and administering the host. These
settings are links into _/run/sbxfs/etc_, a copy that sbxfs makes again after
*dpkg* has run. Each workspace has its own, but root's share one in
_/run/sbxfs-etc.1_ on the host, unless _/run_ is mounted *noexec*. A host without
*dpkg*, or without room for the copy, has none of these settings.

The second kind is a fixed list, edited or not: accounts without passwords, the
loader's cache, the time zone, certificate authorities, alternatives, fonts, XML
catalogs, and the settings of a few shells and toolchains. TeX and Ghostscript
also get their directories in _/var/lib_.

A file in _/etc_ or _/usr/local/etc_ that not everyone can read is always left out.

To add a file or a directory as it is on the host, use *--read*, or *system* in a
policy:

```
sbxfs run --read /etc/chromium/policies -- npm test
```

## Saving a --write file

A program can write a *--write* file in place, or save it by renaming a new file
over it:

```
$ echo old >~/tool.conf
$ sbxfs run --write ~/tool.conf -- sed -i s/old/new/ ~/tool.conf
$ cat ~/tool.conf
new
```

The directory around the file is not the host's. It is the session's home, the
run's _/tmp_, or elsewhere an empty directory that goes with the run. So
temporary files, backups and locks stay private, and a lock there does not hold
back a program on the host.

When the rename returns, the host has the new content, and the log has a *write*.
Only the content of a regular file is taken. The host's file is replaced in one
step, and keeps its mode, owner and extended attributes. If the host does not
allow that, for example because the file is another user's, the file is
overwritten in place. If the new file is for its owner alone, as a login often
is, the host's file becomes so too, unless it is another user's.

If the command removes the file or renames it away, the name is free for the rest
of the run, but the host keeps its file until the command makes a new one. If the
command makes none, *run* says so.

The daemon serves the whole home, or _/tmp_, of a run that has such a file in it.
Files there are then as fast as those of a mount, and cannot be made setuid or
setgid. A Unix socket there does not connect to another run.

A file can only be written in place if it is a mount of the policy, or a *--write*
file that lies in a mount, in another *--read* or *--write* path, in a system
directory, in _/dev/shm_, or directly in _/_ or _/run_.

## Cached I/O

With cached I/O the kernel opens files without asking the daemon, so reading a file
again is about as fast as outside the sandbox. The rules still hold, but a refusal
comes at the first read or write and not at the open. *sbxfs-files*(7) lists all that
differs.

```
$ sbxfs run --draft --io cached -- grep -c . Makefile
...
$ sbxfs run --io cached -- true || echo refused
sbxfs: --io cached is for drafts and read-only mounts, but .../hello is writable and the session has no draft; add --draft, or use --io direct
refused
```

*--io cached* asks for it on every mount that can have it, and on *--read* paths.
Without the flag, *run* and *exec* use it for the mounts that have *io: cached* in the
policy or the config, and *sbxfs agent* for each that does not have *io: direct*.
*--io direct* turns it off.

A mount can have it if it is read-only, private or covered by the session's draft,
and has neither *io: checked* nor *cache: none*. Nested mounts have it together or
not at all. The home and temporary directories and *--write* paths never have it. The
system's directories and the toolchains of presets come straight from the host, and
do not need it.

A session gets direct I/O in its place in these cases, and says so if *--io cached*
was given:

- Its reads are recorded, by *--learn* or by the policy's *audit*.
- It has a bare mount, such as that of *sbxfs open*.
- *run* is in another mount namespace than the command that started the workspace.

Commands that run in one session at the same time must see each other's file locks.
So the first of them chooses, and the others follow it until none is left. One that
asked for the other kind says so. While the choice is cached I/O, a run with *--learn*
or from another mount namespace is refused. A new bare mount is allowed, with a
warning: it shares no locks with those commands, and it makes them slower.

A reload stops the commands with cached I/O if it turns on the audit of reads, or
gives one of their cached mounts *io: checked* or *cache: none*. If it makes a cached
mount writable outside a draft, only later commands can write there.

## Mount points

A mount, a system directory or a *--read* or *--write* path that lies in the home
directory needs a mount point in the session's home. If the session's home has a
file or directory of the right type at that path, the mount covers it for the run
and leaves it unchanged. Otherwise *run* makes an empty mount point, and removes
it when no run of the session needs it any longer. If sbxfs is killed, the next
run removes the mount point before its command starts.

Runs of one session share the home, so while one run has such a path, the others
see its empty mount point. If another run writes to the mount point, the file
stays in the session's home. If another run removes or replaces the mount point,
the first run loses the path. So use separate sessions for jobs that run at the
same time with different paths.

Anything else that is in the mount point's place, such as a symlink, is renamed
to _NAME.moved-N_ until the mount point is removed. With bubblewrap before 0.12,
a second run of the session can win a race to put the symlink back, and
bubblewrap then makes an empty file or directory on the host.

No mount point is made in a source or a draft. A path that lies in a mount or in
another *--read* or *--write* path is refused if it does not exist in the
session's view, for example because the draft has removed it.

## Secrets that git tracks

The built-in policy shows a placeholder for a secret that git tracks, so that git
finds the file unchanged. Before the command starts, *run* may clear the times of
the file's entry in git's index. See *sbxfs-policy*(5).

## The temporary directory

A run's _/tmp_ lies in the state directory, not in memory, and is removed when
the run's last process is gone. If sbxfs itself is killed, the next run removes
it. sbxfs tells whether the directory is in use by a lock, not by a process id
that could be reused.

## File watchers

*inotify*(7) in a sandbox reports the changes of every sandbox of that session,
but not those of the host or of other sessions. To see those changes, make the
tool poll:

|[ *Tool*
:< *Switch*
|  chokidar, Vite
:  *CHOKIDAR_USEPOLLING=1*
|  webpack, Next.js
:  *WATCHPACK_POLLING=true*
|  nodemon
:  *--legacy-watch*
|  watchexec, cargo-watch
:  *--poll*
|  watchfiles, uvicorn
:  *WATCHFILES_FORCE_POLLING=true*
|  tail -f
:  *---disable-inotify*

# ENVIRONMENT

Later rows override earlier ones. For *exec*, "the caller" is the command that
started the workspace.

|[ *Variables*
:[ *Value*
|  *TERM*, *COLORTERM*, *LANG*, *LC_\**, *TZ*, the name and address in
   *GIT_AUTHOR_\** and *GIT_COMMITTER_\**, the profile's *env.pass*
:  The caller's. A preset adds its own, which *env.pass* overrides.
|  *PATH*
:  The caller's, after _/run/sbxfs/bin_.
|  *USER*, *HOME*, *PWD*, *XDG_CACHE_HOME*
:  The sandbox's. The cache is _$HOME/.cache_, and lasts as long as the session.
|  *http_proxy*, *https_proxy*, *all_proxy*, *no_proxy*, the same in capitals,
   *NODE_USE_ENV_PROXY*
:  With a network list, the sandbox's proxy. Node's variable makes Node 22 print a
   warning, so it is left out if each entry is a name with port 80 or 443, or a
   preset's name without a port.
|  *SSL_CERT_FILE* and the like, *SSH_AUTH_SOCK*
:  The sandbox's paths for the caller's certificate authorities and, with
   *--ssh-agent*, agent; see *sbxfs-network*(7).
|  the profile's *env.set* and credentials, then *--env*
:  As given.
|  *TMPDIR*, *XDG_RUNTIME_DIR*
:  The temporary directory, and _.runtime_ in it. *TMP*, *TEMP* and *TEMPDIR*
   follow *TMPDIR* if they are set.
|  *SBXFS_SESSION*, *SBXFS_RUN*, *SBXFS_INBOX*, *SBXFS_OUTBOX*
:  The names of the session and the run, and the run's two directories.

The caller's git settings also apply in the sandbox, other than credentials; see
*sbxfs-git*(7).

# PROCESSES

The command has its own mount, process, IPC, host name and control group
namespaces. It has its own network namespace too, unless its network is *host* or it
shares that of a background command; see *sbxfs-network*(7). It has no
capabilities, cannot gain any, and inherits no descriptor past 2. Its umask is
the caller's under *run*, and 022 under *exec*. Sandboxes do not nest.

A seccomp filter refuses new user namespaces, *setns*(2), typing into a terminal
(*TIOCSTI*, *TIOCLINUX*), key rings, virtual machine sockets, the kernel log,
io_uring, BPF, performance counters and *userfaultfd*(2). So a program that
builds a sandbox of its own, such as a browser, must have that feature switched
off, and a 32-bit x86 program that uses *socketcall*(2) cannot make sockets.

Every process in the sandbox is killed when the command ends, when *sbxfs run* is
killed, when the session is closed and when the daemon dies. With
*--keep-children*, processes outlive the command and *sbxfs run*, but they are
still killed by a timeout, when the session is closed and when the daemon dies.
Network refusals after *run* has returned are not recorded.

## Users

The command runs as the caller. If the caller is root and the profile has a
*user*, the command runs as that user, without supplementary groups. Files of
other users then seem to belong to _nobody_, as they do for any caller but root.

Root in a sandbox has no capabilities, and _/proc_ and the devices' modes are
read-only to it. What root can do with a file depends on where the file is.

In a mount, and in a *--read* or *--write* path, the daemon acts for the command
with root's power over files. Modes and owners restrict nothing there; only the
policy does. Where the policy allows reading, the command reads and lists every
user's files. Where the policy allows writing, it also changes, renames and
removes them, in a sticky directory too, and sets any owner, group, mode and
times, so *tar* keeps owners. To set an ACL it has to own the file, so *cp -a* of
another user's file fails to preserve the permissions. It still cannot make a
setuid or setgid file or a device node, or set a file capability or a _trusted._
attribute. A setuid program loses that bit when it is written to or gets another
owner.

Elsewhere the command has only the rights of the owner of root's files. It can
read root's files in a system directory, but no other user's private files. In
the home and the temporary directory it cannot change a file's owner, so *tar*
needs *--no-same-owner* there for another user's archive. Under a *disk* limit
the daemon serves the home and the temporary directory too, and they behave like
a mount.

Prefer a profile with *user* for work that you do not trust. File modes then
apply everywhere.

## Standard streams

If a standard stream is an output pipe or a connected Unix socket, the command
gets the descriptor itself. Any other stream is copied through a pipe, and so
cannot seek. The reason is that the descriptor would give the command too much:
it could reopen a file or an input pipe for writing, or connect a network socket
to another address. Input that the command does not read from a file or a pipe is
left for the next reader. If output cannot be written, *run* says so, and exits
with 125 in place of 0.

The command can reopen an output pipe for reading, and so take what other programs
write to the same pipe while it runs. If that matters, give it a pipe of its own:
*sbxfs run* ... *2>&1 | cat*.

## Terminals and signals

The command never gets the caller's terminal. It gets a private one, to which
*run* relays keys, output and size, so Ctrl-C, Ctrl-Z, job control and
full-screen programs work. Keys typed ahead go to the sandbox. In a pipeline or
in the background, *run* leaves the keyboard alone until the command reads the
terminal or changes its modes.

What the command prints reaches the terminal unfiltered, escape sequences
included.

*run* passes SIGHUP, SIGINT, SIGQUIT, SIGTSTP and SIGCONT to the command's
process group, and SIGTERM, SIGUSR1, SIGUSR2 and SIGALRM to the command alone.

# LIMITS

A profile's *limits* hold for each command and its children. If the host cannot
enforce a limit, the command does not start.

|[ *Limit*
:[ *At the limit*
:[ *Needs*
|  *timeout*, *--timeout*
:  Every process gets SIGTERM, and SIGKILL a second later.
:  Nothing. *--timeout 0* lifts the profile's timeout.
|  *memory*
:  The kernel kills a process. Swap is not used.
:  A control group.
|  *processes*
:  A new process or thread is refused.
:  A control group if the command runs as root.
|  *disk*
:  A write to the home or the temporary directory fails. _/dev/shm_ has a
   separate limit of the same size.
:  Nothing.

## Control groups

A sandbox stays under the limits of its caller's control group. For *exec*, the
caller is the command that started the workspace. Under cgroup version 1 the
sandbox's group is made below the caller's, which only root can do. Under version
2 its place depends on where the caller is:

|[ *The caller is in*
:< *The sandbox's group is made*
|  a unit with *Delegate=yes*, as the units of sbxfs are, or the top group of a
   container
:  Below the caller's group. That group's processes move to the child
   _sbxfs-main_ first, because a group with processes cannot give controllers to
   its children.
|  a subgroup of such a unit, or any group on a host without systemd
:  Beside the caller's group, if that has no limits of its own.
|  another unit, such as a login session or a terminal
:  In a new scope _sbxfs-\*.scope_ in the same slice, if the unit has no limits of
   its own. sbxfs asks systemd for it with *busctl*(1). An ordinary user's scope
   comes from the user's manager, so a system service with *User=* needs
   *Delegate=yes*.

The limits that count here are those on memory, tasks, processors, I/O, devices
and the network. systemd's *DefaultTasksMax* does not count, because it applies
to the new scope too.

In any other case the command does not start. Add *Delegate=yes* to the service,
or make a delegated scope with the limits that you want (as root, without
*--user*):

```
systemd-run --user --scope -p Delegate=yes -p MemoryMax=8G sbxfs run -- make
```

# NETWORK

By default the sandbox has only a loopback of its own. *sbxfs-network*(7) tells
how to give it a list of hosts, or the host's network, and which execs share the
loopback of a background command.

# DENIALS

When the command ends, *run* lists its denials on standard error, unless *-q* is
given. A hint follows them. It names the flag or key that lifts the denial, or
says that none does. The same hint is in *sbxfs why*, in the log, in
_/.sbx/denials_ and in the replies of *exec* and *mcp*. A hint has _PATH_ in place
of a name that is very long or has control characters.

If there are more than ten distinct denials, they are grouped. Four or more paths
with the same action and reason take one line, if they or their directories have
the same name. Every reason gets a line, however many denials the others have.
*sbxfs log --denied* has them all.

```
sbxfs: create /src/a/__pycache__ and others in /src (122 times): not allowed: ...
```

Looking up a hidden name is never reported. Creating one is, in words that are the
same whether or not the hidden file exists:

```
$ sbxfs run -- touch .env.local
touch: cannot touch '.env.local': Permission denied
sbxfs: create .../.env.local: not allowed: sessions cannot use this name, ...
sbxfs: hint: use another name, or add --show .../.env.local, ...
```

The kernel refuses three things without telling sbxfs. If the command fails, sbxfs
looks for signs of them, and reports those as denials too:

- A connection without a network shows as a failed lookup in the output. One to
  an unlisted IPv4 address shows in the counters of the sandbox's network.
- A write outside the mounts shows as "Read-only file system" in the output.
- A sandbox that could not be built shows as the message of *bwrap*(1), which Codex
  uses, of Chromium or of *unshare*(1). Switch that sandbox off: for a browser with
  *--no-sandbox*, and for Codex with *--sandbox danger-full-access*.

sbxfs reads only the last 8 KiB of each output, and knows only the English messages.
It does not read a pipe or socket that *run* hands to the command. Then it goes by
the counters, and by whether the command itself is one of those programs.

# EXIT STATUS

|[ *Status*
:< *Meaning*
|  124
:  The timeout ended the command.
|  125
:  sbxfs itself failed.
|  126
:  The command cannot be run.
|  127
:  The command was not found.
|  128+_N_
:  Signal _N_ ended the command.
|  2
:  A usage error, if the command did not start.
|  other
:  The command's own exit status.

# SEE ALSO

*sbxfs*(1), *sbxfs-policy*(5), *sbxfs-files*(7), *sbxfs-control*(7),
*sbxfs-drafts*(7), *sbxfs-network*(7), *sbxfs-presets*(7), *bwrap*(1)
