sbxfs-policy(5)

# NAME

sbxfs-policy - what the sessions of a workspace may see and change

# DESCRIPTION

A policy is one YAML file. It names the *mounts* that make up a workspace, the
*rules* that hold for every session, and the *profiles* that sessions get.

A command takes the policy from *-p*, else from *$SBXFS_POLICY*, else it uses
*THE BUILT-IN POLICY*. No file is picked up just because it lies in the current
directory, so a cloned repository cannot choose its own sandbox. To add a few
settings to the built-in policy, you need no policy file; see *sbxfs-config*(5).

*sbxfs init* prints a policy to start from. Examples for a coding agent, a
reviewer and a CI job are installed in _PREFIX/share/sbxfs/policy_, with
_policy.schema.json_ for editors.

```
# policy.yaml
version: 1
mounts:
  /project: {source: ., access: write, protect: [secrets, git]}
  /scratch: {type: memory, size: 256M, access: write}
rules:
  hide: ["*.pem", "!public.pem"]
profiles:
  default: {}
  reviewer:
    allow: {/project: read, /scratch: write}
    limits: {timeout: 10m}
```

```
$ sbxfs check policy.yaml
policy.yaml: valid
$ sbxfs why -p policy.yaml /project/key.pem
read /project/key.pem: not allowed: hidden by the rule "*.pem"
.../policy.yaml:...: hide: ["*.pem", "!public.pem"]
hint: remove that rule from `hide` on line 7 of the policy
$ sbxfs why -p policy.yaml --profile reviewer --write hello.c
write /project/hello.c: not allowed: session reviewer may only read /project
.../policy.yaml:...: allow: {/project: read, /scratch: write}
hint: put "/project": write under `allow` in profile reviewer
```

# SYNTAX

The file is UTF-8, or UTF-16 with a byte order mark. Keys and keywords may be in
any letter case. Anchors, aliases and *<<* work. Where a list is expected, a
single item without spaces or commas may stand alone.
Quote a value that starts with *\**, *!* or *[*.

An unknown or repeated key is an error. A policy with an error is never used:
nothing is mounted, and a running workspace keeps its old policy.

A _size_ is bytes, or a number with *K*, *M*, *G* or *T* (powers of 1024). A
_time_ is seconds, or numbers with *ms*, *s*, *m*, *h* or *d*, as in *1h30m*. A
_name_ is 1 to 64 of *A-Z a-z 0-9 . \_ -*, and starts with neither *.* nor *-*.
A leading *~* in a path or pattern is the owner's home directory.

The top level has these keys. It needs *mounts*, unless it extends *builtin*.

*version*
	1.

*mounts*, *rules*, *profiles*
	See their sections.

*extends*: [*builtin*, _preset_, ...]
	*builtin* brings the mount and rules of *THE BUILT-IN POLICY*, for the worktree
	or directory that the policy file lies in, and the rules of your config. So
	_{extends: builtin, rules: {hide: "\*.pem"}}_ is the built-in policy plus one
	pattern. A preset holds for every profile; see *sbxfs-presets*(7).

*show*: [_pattern_, ...]
	Files to show although a built-in secret rule or the preset *secrets* hides
	them. It lifts no other rule.

*system*: [_path_, ...]
	More host directories that sandboxes get read-only at their own paths, such
	as a toolchain. Rules do not apply to them.

*credentials*: {_name_: {_key_: _value_, ...}, ...}
	Secrets for profiles, which are read each time a command starts. Each has these
	keys:

	*file*: _path_, or *from-env*: _variable_
		Where the value is. The file is hidden from every session. The variable is
		that of the caller of *run*; for any other *exec*, it is that of the command
		which started the workspace. Without a value, the command does not start.

	*env*: _variable_
		The command's variable that gets the value, or with *via* a placeholder.

	*via*: {*url*: _url_, *header*: _header_, *url-env*: _variable_}
		Keeps the value outside the sandbox. *url-env* gets an address in the sandbox.
		Requests to it go to *url* with *header*, in which _{}_ stands for the value.
		See *KEYS THAT STAY OUTSIDE* in *sbxfs-network*(7).

	A credential takes the place of a preset's that has the same name.

*boxes*
	At most *max* boxes (default 64) may be active at once. A box stops after it
	has been unused for the time *idle* (default 5m). *profiles* lists the
	profiles that a box may have (default all). With *shared-only*, the only
	reuse key is *global*. See *sbxfs-boxes*(7).

*audit*
	With *reads*: true, the log also records a session's first read of each file.

# MOUNTS

Each key under *mounts* is a workspace path: where the mount lies in a sandbox,
and below the directory of a bare mount. Mounts may nest; the deepest one that
covers a path serves it.

*type*: *dir* | *memory* | *private*
	A *dir* mount (the default) shows its source. A *memory* mount starts empty,
	is shared by all sessions, and lasts until *sbxfs stop* or a reboot. A
	*private* mount is separate for each session, and lasts until the session is
	closed.

*source*: _path_
	A host directory or regular file, relative to the policy file. It must exist.

*access*: *read* | *write*
	The most access that any session gets. The default is *read*.

*protect*: [*secrets*, *git*]
	Gives the mount protections of *THE BUILT-IN POLICY*. *secrets* hides the usual
	names of secrets in it. *git* protects what makes the host's git run code, for
	the repository that the source is or lies in, with its submodules. With either,
	a tracked file that a top-level rule hides gets a placeholder. Give both to every
	mount that holds a repository.

*size*: _size_
	How much a memory or private mount may hold.

*draft*: true | false
	With false, changes reach the source even in a session that has a draft. See
	*sbxfs-drafts*(7).

*io*: *direct* | *checked* | *cached*
	With *direct* (the default) the kernel may read and write an open file without
	the daemon. With *checked* every read and write passes the daemon. That is
	slower, and lets *sbxfs reload* revoke an open file.

	With *cached*, a sandbox opens the mount's files without the daemon, and reads
	them from the kernel's cache. On a writable *dir* mount it takes effect only in a
	session that has a draft. It cannot go with *cache: none*, with a memory mount,
	or with a writable mount that has *draft: false*. Set it on the outermost of
	nested mounts. *sbxfs check* warns where it has no effect. For *sbxfs agent* it is
	the default. See *Cached I/O* in *sbxfs-sandbox*(7).

*cache*: *auto* | *none*
	With *none* the kernel caches nothing. Use it for a source whose changes
	*inotify*(7) does not report. See *sbxfs-files*(7).

# PROFILES

A policy without *profiles* has one, *default*, with every mount, *exec* and no
network. A policy with *profiles* has only those that it names.

*allow*: {_path_: *write* | *read* | *list*, ...} or [_path_, ...]
	The workspace paths that the session may use. An entry covers everything
	below its path, except what a deeper entry covers. In the list form, each
	path gets all the access that its mount gives. *list* lets a session enter
	and list one directory, and open nothing in it. Without this key a profile
	has every mount; with an empty value, none.

*rules*
	Rules that apply in addition to the top-level rules. They cannot lift a
	top-level rule.

*exec*: true | false
	Whether the session may use the *exec* operation of *sbxfs-control*(7), and
	whether a hub's client may use that or the file requests on it. The default is
	false.

*draft*: true | false
	With true, every session of the profile has a draft, as if *--draft* were
	always given, also to *mcp*, a mount or a request; see *sbxfs-drafts*(7). The
	default is false. Close the profile's older sessions when you add the key. They
	get no draft, and although they can no longer be opened, their mounts and the
	*exec* operation still change the source.

*pin*: true | false
	The same for *--pin*: every session has a draft, which is pinned before its
	first command. The default is false.

*user*: _name_ | _number_
	Files are accessed, and commands run, as this user. The default is the owner.
	Only root can use another user. Its supplementary groups count for access to
	files.

*env*: {*pass*: [_variable_, ...], *set*: {_variable_: _value_, ...}}
	*pass* lists the variables that commands get from the caller. *set* gives
	variables fixed values.

*network*: *none* | *host* | [_host_[:_port_], ...]
	The default is *none*. A list lets the sandbox reach only those
	hosts. _\*.example.com_ matches every name below _example.com_, but not that
	name itself. See *sbxfs-network*(7).

*ask-net*: true | false
	With true, commands have a list even if it is empty, and any other host becomes
	a question; see *sbxfs-approvals*(7). It cannot go with *network: host*. The
	default is false.

*quiet-hosts*: [_host_[:_port_], ...]
	Hosts that are refused without a question, and are not among the denials that
	are listed after a command.

*sockets*: [_path_, ...]
	Unix sockets of the host that commands can connect to. A path starts with _/_
	or _~/_. See *sbxfs-network*(7).

*ssh-agent*: true | false
	Whether commands can use the caller's SSH agent, if there is one. The default
	is false.

*publish*: [[_hostport_:]_port_, ...]
	Ports of the sandbox that the host can reach on its loopback. See
	*sbxfs-network*(7).

*credentials*: [_name_, ...]
	*run* gets all of these, and *exec* those that its request names.

*limits*
	If the host cannot enforce a limit, the command does not start.

[[ *Key*
:[ *Bounds*
:[ *Default*
|  *timeout*
:  the time of a command
:  600s for exec, none for run
|  *memory*
:  a command's memory
:  none
|  *processes*
:  a command's processes
:  none
|  *disk*
:  all that the session stores
:  none
|  *output*
:  each output of an exec
:  1M
|  *file-size*
:  a file in an inbox or outbox
:  25M
|  *run-files*
:  the number of files in an inbox or outbox
:  100
|  *run-size*
:  the total size of an inbox or outbox
:  50M
|  *audit*
:  the session's log and journal
:  256M

# RULES

A session's access to a path is the lowest of three: the mount's *access*, the
deepest *allow* entry that covers the path, and the session's *--allow*. A path
that no entry covers is denied, but the directories above an allowed path can be
entered and listed. The strictest rule that matches the path then restricts the
access further. The kinds of rule are, from strict to lenient:

*hide*
	The name is not listed, and using it gives ENOENT. Creating it gives EACCES,
	and the same denial, whether or not it exists. The session is never told that
	the file is there.

*deny*
	The name is listed with its true size, times and mode. Opening, entering or
	changing it gives EACCES.

*read-only*
	Every change gives EACCES, and so does creating the name.

*ask*
	A change gives EACCES and becomes a question for the owner. Once approved,
	that path is writable for the session. See *sbxfs-approvals*(7).

A copy is a read and a write. A rename, exchange or hard link needs write access
at both ends, and a directory cannot be renamed if that would change the access
to anything below it.

Whatever the rules say, the policy file, your config and your presets are read-only,
and credential files, the
state directory and names that start with _.sbxfs-apply-_ are hidden. These
files, each source, and the directories and symlinks that lead to them cannot be
moved or replaced.

## Patterns

[[ *Pattern*
:[ *Matches*
|  \*
:  any characters within a name, a leading dot included
|  ?
:  one character
|  [a-z], [!0-9], [[:alpha:]]
:  one character of a set
|  \*\*
:  as a whole component, any number of directories
|  \\c
:  the character c itself
|  /project/x
:  that workspace path
|  x, docs/x
:  that name or path at any depth
|  x/
:  a directory only
|  !x
:  an exception to the patterns before it

The syntax is that of *gitignore*(5), with three differences. A leading slash is
the top of the workspace and not of a project. A slash in the middle does not
anchor a pattern. And *?* and sets take a whole UTF-8 character.

A match covers everything below it, and files that are made later. Within one
list the last match decides. An exception holds in its own list only, and cannot
reach below a directory that the list matches.

A rule that names a symlink by its workspace path covers the target too, and the
link cannot be moved or replaced. A pattern that only happens to match a link
covers just the link.

Where a source ignores letter case, so do the rules. The rules do not cover other
spellings of a name that the source may accept: FAT's short names, or accents as
separate characters.

## What rules cannot do

Rules match paths, so they do not cover the same content at another path. *sbxfs
check* looks through the sources, and warns of:

- a writable repository in which a session can make the host's git run code
- a hidden or denied file that git tracks, because _.git_ holds its content too
- a hard link to a protected file from a less protected name
- a source that a second mount exposes again
- a pattern with a leading slash that lies in no mount
- a credential file that cannot be read

A warning leaves the exit code 0, unless *--strict* is given.

Nor does a rule cover an editor's backup, or the temporary file that a program on
the host renames to a protected name. A session that is running at that moment
can open the temporary file. Add patterns for such names.

# THE BUILT-IN POLICY

The built-in policy mounts the git worktree around the current directory or,
outside a worktree, the current directory itself. The mount is writable and has
the same path as on the host. For a linked worktree or a submodule the
repository's git directory is mounted too, provided that the git directory points
back to this worktree. The built-in policy refuses to mount _/_ or the home
directory. There is no network unless *--net* gives one.

It hides these names, except inside _node_modules_ and _site-packages_:

- _.env_ and _.env.\*_, but not _.env.example_, _.env.sample_ and _.env.template_
- the directories _.ssh_, _.aws_ and _.gnupg_
- _.netrc_ and _.git-credentials_
- _id_rsa_, _id_dsa_, _id_ecdsa_, _id_ed25519_, their _\_sk_ forms, and
  _ssh_host\_\*\_key_

If git tracks such a file, a session sees a placeholder in its place; see
*Secrets that git tracks*.

The files that can make the host's git run code are read-only, whether or not
they exist yet:

- hooks and what they link to, *core.hooksPath* and *init.templateDir*
- _config_, _config.worktree_, every included file, and _commondir_
- the remotes in _.git/remotes_ and _.git/branches_
- the programs and scripts that settings name, such as *hook.*_NAME_*.command*,
  *core.fsmonitor*, filters, diff and merge drivers, credential helpers, editors,
  pagers and aliases

The same holds in submodules and worktrees, and for a path that a setting marks
with *:(optional)*. _.git_ cannot be moved or replaced, and no _HEAD_ can be made
beside it. Committing, branching and rebasing work. Git can also change a few
harmless keys of _config_, and clone submodules; see *sbxfs-git*(7).

In a setting that is a shell command, sbxfs protects each program that is given
by a path, and the script that a common interpreter is given, as in *./lint* or
*python3 lint.py*. It does not protect other arguments, a program that is found
through *$PATH*, or what a program goes on to load: a hook that runs *make check*
runs the session's Makefile.

When sbxfs reads git's settings to find these files, it skips any hidden file,
unless your global or the system's git settings include that file. Otherwise a
session could link to a hidden file, and learn about its content from which paths
become protected.

A session can still leave code where you will run it: in a Makefile, or a new
nested repository. Use *--draft* to see that before it reaches your files.

```
$ sbxfs why .env
read .../hello/.env: not allowed: hidden: the built-in policy keeps secrets from sessions
hint: add --show .../hello/.env, or list it under `show` in ~/.config/sbxfs/config.yaml
$ sbxfs why --write .git/hooks/pre-commit
write .../pre-commit: not allowed: what makes the host's git run code is protected (read-only)
hint: no flag or key lifts this; do it outside the sandbox
```

## Secrets that git tracks

If a tracked file were hidden, git would consider it deleted, and *git commit -a*
would commit the deletion. So a tracked secret, and each hidden directory that
leads to it, is shown as a placeholder to a session that may read git's index.
The same holds for a tracked file that your config, *--hide* or a preset hides, up
to 10,000 placeholders. Opening or changing a placeholder gives
EACCES, and a directory above a placeholder cannot be renamed. The committed
content stays readable through git.

A placeholder has the size, times and mode that the session's index has recorded.
Git therefore finds it unchanged, even if you have edited or removed the real
file, and *git status*, *diff*, *stash* and *commit -a* leave it alone. Nothing
about the placeholder comes from the real file, which stays hidden, as *sbxfs
why* reports. A session that adds a guessed name to the index learns nothing.

Git does not trust an index entry that is as new as the index itself, as is the
case just after a clone. *sbxfs run* therefore clears the times in such an entry
of a secret before it starts the command. It writes the index as the session
would: into the draft if the session has one, and not at all if the session may
only read. Git on the host then compares the file's content once more, and still
notices your edits.

If the index entry has no size, git still tries to read the placeholder, and *git
stash* and *git commit -a* fail. This happens after *git reset* or *git stash
pop* has left the secret with uncommitted changes; commit or stash those changes
on the host first. The same failure occurs after *git read-tree*, and if an
*exec* or a bare mount is the first to use a fresh clone; in those cases run *git
status* on the host. A session cannot check out or stash another version of a
secret.

# LEARNING A PROFILE

*sbxfs run --learn* makes a session record its reads from then on. *sbxfs learn*
prints the session's profile, cut down to what the log shows:

```
$ sbxfs run -p policy.yaml -s copy --learn -- cp README.md /scratch/copy.md
$ sbxfs learn -p policy.yaml copy
# What session copy needed. Put it in the policy in place of profile default.
profiles:
  default:
    allow:
      /project/README.md: read
      /scratch/copy.md: write
    exec: false
    network: none
```

*allow* names each file that was used. It names a directory in place of the
directory's files if:

- the session listed it and read all of it
- the session made and removed a temporary file in it, whose name will differ
  next time
- it is _.git_
- a name in it is not UTF-8
- the list would pass 5,000 entries

*exec* stays only if it was used, and a *network* list keeps the hosts that were
reached. Rules, *draft*, *pin*, *user*, *env*, *credentials*, *limits* and
*network: host* carry over. No path gets more access than the session had.

Under the built-in policy the output is a whole policy, whose mounts have
*protect*, and which has the presets, rules and credentials of your config.

Record work from a clean start, since a build that has nothing to do reads
little. If a lasting file gets a new name each time, allow its directory by hand.

# LIMITS

A policy may have 4 MiB and 32 levels of nesting, with aliases counted as written
out. It may have 10,000 patterns, 256 mounts, 256 system directories, 32 presets, 1,024
profiles, 1,024 credentials, and 10,000 entries in one *allow*.

# SEE ALSO

*sbxfs*(1), *sbxfs-config*(5), *sbxfs-files*(7), *sbxfs-sandbox*(7), *mount.fuse.sbxfs*(8)
