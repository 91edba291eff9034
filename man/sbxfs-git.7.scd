sbxfs-git(7)

# NAME

sbxfs-git - how git behaves in a sandbox

# YOUR SETTINGS

Git in a sandbox has your settings, other than those that hold a credential.
Each command gets them as they are when it starts.

```
$ git config --global alias.last 'log -1 --format=%s'
$ git config --global github.token made-up
$ mkdir -p ~/.config/git && echo scratch.md >~/.config/git/ignore
$ sbxfs run -- git config alias.last
log -1 --format=%s
$ sbxfs run -- git check-ignore scratch.md
scratch.md
$ sbxfs run -- git config github.token || echo none
none
```

They come from where git finds them: _/etc/gitconfig_, _~/.config/git_,
_~/.gitconfig_ and the files that those include. *XDG_CONFIG_HOME*,
*GIT_CONFIG_SYSTEM*, *GIT_CONFIG_NOSYSTEM*, *GIT_CONFIG_GLOBAL* and
*GIT_CONFIG_COUNT* count too. For *exec*, the variables are those of the command
that started the workspace. A profile's *user* gets the settings of whoever runs
sbxfs, not its own.

Their order is as outside, so a repository's own setting wins over your files.
A *gitdir* condition goes by where a repository is on the host, also when a
policy mounts it at another path. An include whose *gitdir* matches nothing in
the mounts is left out. The job can read what other conditions include, such as
a second email address, even where they do not hold.

The session's own _~/.gitconfig_ starts by including your settings, so they reach
any git, whatever its prefix. *git config --global* writes to that file. What it
sets wins over your settings, and lasts as long as the session. To read with
*--global*, add *--includes*. If the file is empty, is a symlink or comes from
*--read*, or the job has another *HOME* or a *GIT_CONFIG_GLOBAL*, sbxfs passes your
settings through *GIT_CONFIG_SYSTEM* instead. With
*--env GIT_CONFIG_GLOBAL=/dev/null*, git uses only your name and address.

## What is left out

- *credential*, *sendemail*, *imap*, *gpg*, *core.sshCommand*, *core.askPass*,
  and the headers, cookies and client keys of *http*. With *--ssh-agent*, the
  settings for SSH signatures are kept.
- Any setting that looks as if it holds a credential: a URL with a password, a
  word such as _token_ with a value, or a long random string. Such an alias says
  so when it is used. This is a guess, and a password that looks like a plain
  word in an alias gets through.
- Sections that are not git's own, except for values that are true or false.
  Those of Git LFS, delta, diff-so-fancy, git-absorb and git-flow are kept.
- A pager, editor or diff program that the sandbox lacks. Git uses its default.
- *core.fsmonitor*, *trace2*, and the lists of your other repositories.
- A proxy, unless the sandbox has the host's network.
- In a sandbox with a network but no SSH agent, an *insteadOf* that turns HTTP
  into SSH.

From a system file that everyone can read, only what looks like a credential is
left out. A repository's own _.git/config_ is shown as it is.

## Files that settings name

The sandbox gets a copy of your ignore list, attributes, commit template and the
like, of up to 1 MiB each and 32 in all. A file that lies in a mount or a *--read*
path is not copied: git reads it there, under the policy. Nor is a file copied
through a symlink that lies in another repository, since a job there may have made
it. A symlink that leads into a repository is fine, and so is a home that is one.

If a session can write one of your config files, as when the project holds your
dotfiles, that file cannot bring in others from outside the sandbox. Only a name
and an address are taken from those. *sbxfs run* names each one; pass it with
*--read*. Git gets only the first 128 KiB of settings from such a config file.

## What cannot apply

*sbxfs run* tells you of these after a command that made a commit or moved a
branch, or that used git's index and failed. It says nothing with *-q*, and
neither do *exec* and *mcp*. Under a policy file, use a mount or *system* in place
of *--read*.

Signing
	The sandbox has none of your keys, so commits and tags are not signed, other
	than through an SSH agent as described below. To sign them afterwards, use
	*git rebase --force-rebase* _BASE_ on the host. If the repository's own config
	asks for a signature that cannot be made, the commit fails.

Hooks
	Hooks in a *core.hooksPath* outside the sandbox do not run, and as outside,
	neither do those in _.git/hooks_. Pass the directory with *--read*.

Filters
	A filter from your settings is always *required*. If it fails, as when the
	sandbox lacks its program, git fails too and does not store the raw content.
	Pass the program with *--read*. A filter that the repository's own config
	defines is required only if it says so.

	Git LFS tries to install its hooks in a repository that lacks them, which is
	denied. Run *git lfs install* there on the host; your own pushes need them too.

Merge drivers
	One whose program the sandbox lacks reports a conflict.

# THE REPOSITORY'S CONFIG

Your own git reads _.git/config_, and many of its settings name a program to run.
So under the built-in policy or *protect: [git]*, a job can change that file only
through git, and only in the keys below. Tracking, renaming, copying and deleting
branches work, and so do *git push -u* and *git remote add*.

```
$ sbxfs run -- git remote add fork https://example.org/fork.git
$ git remote get-url fork
https://example.org/fork.git
$ sbxfs run -- git config core.fsmonitor ./watch || echo refused
...
refused
```

*branch.*_NAME_*.remote*, *pushRemote*
	The name of a remote, or a dot. Of several values only the last is kept, which
	is the one that git uses.

*branch.*_NAME_*.merge*, *rebase*, *description*
	A ref; true, false or *merges*; and a short text. Any other key of a branch can
	be removed, or go along when the branch is renamed or copied.

*remote.*_NAME_*.url*
	One https or ssh address, for a name that none of git's settings uses for a
	remote: not yours, the system's, an included file's, or a file in _.git/remotes_
	or _.git/branches_.

*remote.*_NAME_*.fetch*, *tagOpt*
	A further refspec that fetches a branch, or all, to the same name under that
	remote; and *--no-tags*.

*submodule.*_NAME_*.url*, *update*, *active*
	The first two only if they are not set, and *update* to no command.

*lfs.repositoryformatversion*
	0, which Git LFS sets when it first runs.

Anything else is refused whole, with a denial that names the key. No flag lifts
that: run the command outside the sandbox. For one command, *git -c* works, and
*git config --global* sets a key for the session. A *read-only*, *ask* or *deny*
rule of your own on the config refuses every change.

Without a draft, a remote cannot be changed, renamed or removed, even by the job
that added it. You may have begun to use it, and git takes a name that is no
remote for a directory, whose hooks a push runs. By the time that *git remote
remove* is refused, it has dropped the remote-tracking branches and the upstreams.

Git saves the config by renaming _config.lock_ over it. sbxfs checks that step,
and installs its own copy of what it has checked. It also refuses a config of more
than 1 MiB, and a new line that is not short and plain: a comment, or a branch
with a bracket or quote in its name. A _config.worktree_, an included file and a
config that is a symlink stay read-only. A session can remove only a lock that it
has made since its workspace started; remove any other on the host.

## Submodules

*git submodule init*, *update --init* and *add* work, also for nested submodules.
The address may be https, ssh, http or git. A repository on this machine must be
one that *--read* or a read-only mount shows, with no symlink on the way from
there, because your push would run its hooks.

While git clones a submodule, it may also set what it found out about the file
system, and the first remote. The submodule's _.git_ may lead only to a directory
in _.git/modules_, and *core.worktree* only back again. That directory gets git's
sample hooks and no others. From then on the submodule is protected like one that
you cloned.

So *git submodule deinit*, *absorbgitdirs*, and *git mv* or *git rm* of a submodule
have to run outside. So do *sync* when an address has changed, and the removal of a
worktree that has submodules. No job can clone a submodule whose name has the part
_hooks_, _logs_ or _refs_ or ends in the part _branches_ or _remotes_, or any
submodule while your own settings have a relative *core.hooksPath*.
In a submodule, no part of a branch's name can be _objects_ or _commondir_.

## In a draft

A draft has its own config, with the same checks, except that the job can change,
rename and remove the remotes that your config lacks. That config is never
applied. *diff*, *review* and *apply* name the settings that they leave out, so
that you can set those that you want.

Once the job has changed the config, your later changes to it reach the draft with
*sbxfs update*. That merges the two by keys. It is a conflict if both changed one
key, or if the job could not have made the result from your config, as when its
branch tracks a remote that you have removed.

*diff* and *apply* leave out the files of a submodule that only the draft has
cloned, unless a _PATH_ names it. They would keep your git from cloning it.

# SSH AND SIGNATURES

With *--ssh-agent* and a listed host, git fetches and pushes over SSH with your
agent's keys; see *sbxfs-network*(7).

If your *gpg.format* is *ssh*, git then also signs as your settings say. The
sandbox gets the public key of *user.signingKey*, from the _.pub_ file beside it if
the setting names a private key, and the keys in *gpg.ssh.allowedSignersFile*. The
agent must hold the key. *gpg.ssh.program* is left out, so *ssh-keygen* signs. In
a repository's own config, write the key as *key::*_KEY_, since a file that it
names is not copied.

# REPOSITORIES WITH PARTS ELSEWHERE

A job can write a _.git_ file or a list of alternates, and so can whoever made an
archive. So neither decides by itself what sbxfs mounts. *sbxfs run* says what is
missing before it starts the command.

After *--separate-git-dir*, have the git directory name its worktree. The built-in
policy then mounts it, protects its hooks and config, and includes it in a draft,
as it does for a linked worktree.

```
$ git clone -q --separate-git-dir ~/apart.git . ~/apart && cd ~/apart
$ git config core.worktree "$PWD"
$ sbxfs run -- git status --short --branch
## ...
```

After *git clone --shared* or *--reference*, pass the lender's _objects_ directory
with *--read*. The job can then read all of the lender's history. *sbxfs update*
cannot use borrowed objects until *git repack -a -d* has copied them. Once you have
also removed _.git/objects/info/alternates_, the flag is no longer needed.

```
$ git clone -q --shared ~/hello ~/borrower && cd ~/borrower
$ sbxfs run --read ~/hello/.git/objects -- git status --short --branch
## ...
```

# SEE ALSO

*sbxfs*(1), *sbxfs-sandbox*(7), *sbxfs-policy*(5), *sbxfs-drafts*(7),
*git-config*(1)
