sbxfs-sandbox(7)

# NAME

sbxfs-sandbox - what a command finds under sbxfs run, and what it cannot do

# DESCRIPTION

*sbxfs run*, the *exec* request and *sbxfs mcp* all start their commands in the
same kind of sandbox, which *bwrap*(1) builds. It holds the session's view of
the workspace, the system's programs, and nothing else of the host.

```
$ sbxfs run -- sh -c 'make -s && ./hello; cat .env'
...
cat: .env: No such file or directory
$ sbxfs run -- touch .git/hooks/pre-commit
touch: cannot touch '.git/hooks/pre-commit': Permission denied
sbxfs: create .../hello/.git/hooks/pre-commit: ...
```

When the command ends, *run* explains each distinct denial on standard error:
ten at most, then a count. *-q* turns that off. A hidden path is never named.

The flags of *run* are in *sbxfs*(1), and profiles in *sbxfs-policy*(5).
*sbxfs doctor* tries each thing that a sandbox needs of the host, and prints the
fix for what is missing.

# FILES

|[ *Path*
:< *What is there*
|  each mount's path
:  The workspace. A mount that the session may not use is there too, and
   refuses.
|  _/.sbx_
:  The control directory, with this run's inbox and outbox only.
|  _$HOME_
:  The session's own home, at the path of the caller's. It lasts until the
   session is closed.
|  _/tmp_
:  The run's own temporary directory.
|  _/usr_, _/bin_, _/sbin_, _/lib\*_
:  The host's, read-only, as are the policy's *system* directories.
|  _/etc_
:  Accounts without passwords, the loader's cache, the time zone, certificate
   authorities, alternatives, git's system settings, and the settings of a few
   shells and toolchains. The files of package managers, which may hold tokens,
   are not there, nor is any that not everyone may read, here or in
   _/usr/local/etc_.
|  _/proc_, _/dev_
:  The sandbox's own processes, the harmless devices, and a private _/dev/shm_.
|  _/run/sbxfs_
:  The *sbxfs* command, which is on the *PATH*.

A write anywhere else fails with "Read-only file system". Where a system
directory contains a source, the policy file, a credential, the state directory
or a mount of sbxfs, the sandbox has an empty directory or an unreadable file.
If the host replaces such a file by renaming, sandboxes that are running see the
new one, so keep credentials out of system directories.

If a mount covers _/tmp_ or the home directory, or the home is one of the
system's directories, the private one is at
_/run/sbxfs/tmp_ or _/run/sbxfs/home_, and *TMPDIR* or *HOME* says so.

Under the built-in policy, *--read* and *--write* add a host file or directory
for one run. The policy's rules hold there too. A draft does not cover a
*--write* path, so an agent's login survives:

```
sbxfs run --draft --write ~/.agent --net api.example.com -- agent
```

Such a path is refused if it leads through a symlink in the project or in a
*--write* path, which a session could have made. *run* follows the user's other
symlinks, and says where they lead.

A program that is installed elsewhere than in a system directory has to be
added:

```
$ install -D /bin/echo ~/kit/bin/greet
$ PATH=~/kit/bin:$PATH
$ sbxfs run -- greet hello
sbxfs: greet: command not found in the sandbox; the host has it at .../kit/bin/greet: add --read .../kit
$ sbxfs run --read ~/kit -- greet hello
hello
```

The command starts in the directory given by *-C*, else in the caller's as the
workspace has it, else in the first mount that the session may use. A relative
*-C* is taken from there.

## Mount points

A mount, a system directory or a *--read* or *--write* path that lies in the home
directory needs a mount point in the session's home. If the session has a file or
directory of the right type there, that is covered for the run and not changed.
Otherwise *run* makes an empty one, and removes it when no run of the session
needs it any longer. If sbxfs is killed, the next run removes it before its
command starts.

Runs of one session share the home, so while one run has such a path, the others
see its empty mount point. If one of them writes there, the file is the session's
and stays. If one removes or replaces it, the first run loses the path. Give jobs
that run at once with different paths a session each.

Anything else that the session has in the way, such as a symlink, is renamed to
_NAME.moved-N_ until the mount point is removed. With bubblewrap before 0.12, a
second run of the session can put a symlink back in time to get an empty file or
directory made on the host.

No mount point is made in a source or a draft. A path that lies in a mount or in
another *--read* or *--write* path is refused if the session does not have it
there, as when its draft has removed it.

## Secrets that git tracks

The built-in policy shows a placeholder for such a file, which git finds unchanged.
Before the command starts, *run* may clear the times of the file's entry in git's
index. See *sbxfs-policy*(5).

## The temporary directory

It lies in the state directory, not in memory, and is removed when the run's
last process is gone. If sbxfs itself is killed, the next run removes it. A lock
marks it as in use, so a reused process id misleads nothing.

## File watchers

*inotify*(7) in a sandbox reports the changes of every sandbox of that session,
but not those of the host or of other sessions. To follow those, make the tool
poll:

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
:  The caller's.
|  *PATH*
:  The caller's, after _/run/sbxfs/bin_.
|  *USER*, *HOME*, *PWD*, *XDG_CACHE_HOME*
:  The sandbox's. The cache is _$HOME/.cache_, and lasts.
|  *http_proxy*, *https_proxy*, *all_proxy*, *no_proxy*, the same in capitals,
   *NODE_USE_ENV_PROXY*
:  With a network list, the sandbox's proxy.
|  the profile's *env.set* and credentials, then *--env*
:  As given.
|  *TMPDIR*, *XDG_RUNTIME_DIR*
:  The temporary directory, and _.runtime_ in it. *TMP*, *TEMP* and *TEMPDIR*
   follow *TMPDIR* if they are set.
|  *SBXFS_SESSION*, *SBXFS_RUN*, *SBXFS_INBOX*, *SBXFS_OUTBOX*
:  The names of the session and the run, and the run's two directories.

The name and address in the caller's git settings carry over, and a repository's
own still override them. No other personal git setting does.

# PROCESSES

The command has its own mount, process, IPC, host name and control group
namespaces, and its own network unless that is *host*. It has no capabilities,
cannot gain any, and inherits no descriptor past 2. Its umask is the caller's
under *run*, and 022 under *exec*. Sandboxes do not nest.

A seccomp filter refuses new user namespaces, *setns*(2), typing into a terminal
(*TIOCSTI*, *TIOCLINUX*), key rings, virtual machine sockets, the kernel log,
io_uring, BPF, performance counters and *userfaultfd*(2). So a program that
builds a sandbox of its own, such as a browser, needs that switched off, and a
32-bit x86 program that uses *socketcall*(2) cannot make sockets.

Every process is killed when the command ends, when *sbxfs run* is killed, when
the session is closed and when the daemon dies. With *--keep-children* they
outlive the command and the caller, though not a timeout, the session or the
daemon. Network refusals after *run* has returned are not recorded.

## Users

The command runs as the caller. A profile's *user* makes root switch to that
user, without supplementary groups. Files of other users then seem to belong to
_nobody_, as they do for any caller but root.

Root in a sandbox has no capabilities, and _/proc_ and the devices' modes are
read-only to it. What it can do with a file depends on where that lies.

In a mount, and in a *--read* or *--write* path, the daemon acts for it with
root's power over files. Modes and owners restrict nothing there; only the policy
does. Where the policy lets it read, it reads and lists every user's files. Where
the policy lets it write, it also changes, renames and removes them, in a sticky
directory too, and sets any owner, group, mode and times, so *tar* keeps owners.
To set an ACL it has to own the file, so *cp -a* of another user's file fails to
preserve the permissions. It still cannot make a setuid or setgid file or a device
node, or set a file capability or a _trusted._ attribute. A setuid program loses
that bit when it is written to or given away.

Elsewhere it is only the owner of root's files. It reads those that a system
directory shows, but no other user's private ones. In the home and the temporary
directory it cannot give files away, so *tar* needs *--no-same-owner* there for
another user's archive. Under a *disk* limit the daemon serves those two as well,
and they behave like a mount.

Prefer a profile with *user* for work that you do not trust. The modes then hold
everywhere.

## Standard streams

An output pipe or a connected Unix socket is handed to the command. Anything else
is copied through a pipe, because the descriptor would give the command more than
the stream: it could reopen a file or an input pipe for writing, or connect a
network socket to another address. So a redirected stream cannot seek. What the
command does not read of a file or a pipe stays for the next reader. If output
cannot be written, *run* says so, and exits 125 in place of 0.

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

A profile's *limits* hold for each command and its children. One that the host
cannot enforce stops the command from starting.

|[ *Limit*
:[ *At the limit*
:[ *Needs*
|  *timeout*, *--timeout*
:  Every process gets SIGTERM, and SIGKILL a second later.
:  Nothing. *--timeout 0* lifts the profile's.
|  *memory*
:  The kernel kills a process. Swap is not used.
:  A control group.
|  *processes*
:  A new process or thread is refused.
:  A control group if the command runs as root.
|  *disk*
:  A write to the home or the temporary directory fails. _/dev/shm_ holds as
   much again.
:  Nothing.

## Control groups

A sandbox stays under the limits of its caller's control group. For *exec*, the
caller is the command that started the workspace. Under cgroup version 1 the
sandbox's group is made below the caller's, which takes root. Under version 2 it
depends on where the caller is:

|[ *The caller is in*
:< *The sandbox's group is made*
|  a unit with *Delegate=yes*, as the units of sbxfs are, or the top group of a
   container
:  Below that group. Its processes move to the child _sbxfs-main_ first, because
   a group with processes cannot give controllers to its children.
|  a subgroup of such a unit, or any group on a host without systemd
:  Beside that group, if it has no limits of its own.
|  another unit, such as a login session or a terminal
:  In a new scope _sbxfs-\*.scope_ in the same slice, if the unit has no limits of
   its own. sbxfs asks systemd for it with *busctl*(1). An ordinary user's scope
   comes from the user's manager, so a system service with *User=* needs
   *Delegate=yes*.

Limits of its own are those on memory, tasks, processors, I/O, devices and the
network. systemd's *DefaultTasksMax* does not count: a new scope gets its own.

In any other case the command does not start. Add *Delegate=yes* to the service,
or make a delegated scope with the limits that you want (as root, without
*--user*):

```
systemd-run --user --scope -p Delegate=yes -p MemoryMax=8G sbxfs run -- make
```

# NETWORK

With *none*, the default, the sandbox has only a loopback of its own. With
*host* it shares the host's network, and so reaches the host's local services
and abstract Unix sockets.

With a list of hosts it has its own loopback, and on that an HTTP proxy at
127.0.0.1:61080, which takes plain requests and CONNECT. Programs that honour
the usual variables work unchanged: curl, git, pip and npm among them. There is
no DNS and no UDP.

```
$ sbxfs run --net example.org -- curl -s http://example.com/
sbxfs: example.com:80: not allowed: the network list does not have this host
sbxfs: connect example.com:80: not allowed: the network list does not have this host
```

The first line is the body of the proxy's answer, status 403. The second is the
denial, which is also in *sbxfs log*.

- An entry is _NAME_, _\*.NAME_ (every name below it), an IPv4 address or
  _[IPv6]_. Without _:PORT_ it admits every port.
- The proxy resolves the name, checks the addresses, and connects to one that it
  has checked. A loopback, private, link-local or multicast address is refused
  unless the list has that address too.
- _localhost_, _127.0.0.1_ and _::1_ mean the sandbox's own loopback. One that
  the list names means the host's.
- If the caller has *http_proxy*, *https_proxy* or *all_proxy*, admitted requests
  go through that proxy, except those that *no_proxy* covers. It must be an
  _http://_ proxy, and its password does not enter the sandbox. It resolves the
  name again, so the address check is then only as good as the caller's own
  resolver, and is left out for a name that this does not know. It must honour
  *Connection: close*, and must not quote a request's headers in its error pages.
  A plain TRACE request, which asks for just that, is refused.
- A request's head may be 64 KiB. 256 connections are served at once, and more
  wait.

The proxy does not look inside a tunnel. A listed host that relays, stores
uploads or shares its servers with other sites is a way out for data.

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
:  The command's own.

# SEE ALSO

*sbxfs*(1), *sbxfs-policy*(5), *sbxfs-files*(7), *sbxfs-control*(7),
*sbxfs-drafts*(7), *bwrap*(1)
