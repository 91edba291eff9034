sbxfs-config(5)

# NAME

sbxfs-config - add your own settings to the built-in policy

# DESCRIPTION

You can add to the built-in policy of *sbxfs-policy*(5) in three places. Each adds
to the ones before it:

. the config, for every project or for some
. the flags that a session has saved
. the flags of one run

Nothing in a repository is read as settings, and no session can change the config
or your presets, even if they are symlinks into its project.

# THE CONFIG

The config is _$XDG_CONFIG_HOME/sbxfs/config.yaml_, by default
_~/.config/sbxfs/config.yaml_. It has the syntax of a policy. A change takes effect
with the next command. While the config has an error, no command starts.

```
$ mkdir -p ~/.config/sbxfs
$ cat >~/.config/sbxfs/config.yaml <<'END'
> with: [secrets]
> rules: {hide: ["*.pem"]}
> env: {pass: [CI]}
> projects:
>   ~/hello: {show: [.env], network: [api.example.com]}
> END
$ touch key.pem
$ sbxfs run -- ls .env key.pem
ls: cannot access 'key.pem': No such file or directory
.env
$ sbxfs check --effective | grep -e pem -e ^network | tr -s ' '
network api.example.com # .../.config/sbxfs/config.yaml:5
rules.hide *.pem # .../.config/sbxfs/config.yaml:2
$ rm ~/.config/sbxfs/config.yaml key.pem
```

*version*
	1.

*with*: [_preset_, ...]
	Toolchains, and more rules; see *sbxfs-presets*(7). The flag is *--with*.

*rules*
	*hide*, *deny*, *read-only* and *ask*, as in a policy. The flag *--hide* adds to
	the first. A pattern that starts with _/_ or _~/_ is a whole host path, and only
	such a pattern can match the project's directory itself. Rules hold in the project
	and in the paths of *read* and *write*, but not in the system's directories or in
	a preset's toolchain.

*show*: [_pattern_, ...]
	Files to show although the built-in policy or the preset *secrets* hides them.
	It lifts no other rule. To reach into a hidden directory, show the directory.
	A path here follows no symlink but those in or above the home directory itself.
	The flag is *--show*.

*read*, *write*: [_path_, ...]
	Host paths that *run* and *mcp* add as with *--read* and *--write*. They must
	exist. Under *projects*, a relative path starts at the project's directory.

*io*: *direct* | *cached*
	As on a mount of a policy, for the project. So *cached* holds for every draft. A
	later value replaces an earlier one, and so does the flag *--io*.

*network*: *none* | *host* | [_host_[:_port_], ...]
	As in a profile. A list adds to an earlier list, and so do the hosts of *--net*.
	Any other value replaces the earlier one.

*ask-net*, *ssh-agent*: true | false
	As in a profile. A later value replaces an earlier one, and a later *network*
	that is no list turns *ask-net* off.

*quiet-hosts*: [_host_[:_port_], ...], *sockets*: [_path_, ...]
	As in a profile. Each adds to an earlier list.

*publish*: [[_hostport_:]_port_, ...]
	As in a profile. It adds to an earlier list, and so does *--publish*.

*env*
	*pass* and *set*, as in a profile.

*credentials*
	As in a policy. *run* and *mcp* get all of them. A project's credential takes the
	place of an earlier one with the same name, and a relative *file* starts at the
	config's directory. The files of all projects' credentials are hidden.

*projects*: {_directory_: {_key_: _value_, ...}, ...}
	Each of the keys above but *version*, for the projects in and below that
	directory. An outer directory comes before an inner one. A linked worktree
	counts by its own path. For a directory inside the project, only its *rules*
	count, and only in that directory. No session can move or remove these directories.

An exception (*!*_pattern_) holds only in the list that has it. So a project
cannot lift a rule of the top level, and none of your lists can lift a built-in
rule.

A policy file is not widened by the config. If it extends *builtin*, it gets the
config's *rules*, and hides the files that the config's presets and credentials
name. It gets nothing else.

A running workspace keeps to the config of the command that started it. If you
change *XDG_CONFIG_HOME* so that another config applies, *run* asks you to stop
the workspace first.

# FLAGS

*--hide* and *--show* take the patterns of a policy. A pattern that starts with
_./_ or _../_ names a path from the current directory. With a policy file,
*--hide* works, *--with* takes only presets that have nothing but rules, and
*--show* is refused.

```
$ sbxfs run --show .env --hide ./Makefile -- sh -c 'ls .env; cat Makefile'
.env
cat: Makefile: Permission denied
...
```

A hidden file that git tracks, such as this Makefile, is shown as a placeholder,
so that git does not take it for deleted. Its committed content stays readable
through git. See *Secrets that git tracks* in *sbxfs-policy*(5).

All commands and mounts of a session have the same rules at any moment. So a
run's rules hold for its whole session, *exec* included, until the session's last
command has ended. If the session is in use with other rules, a run with *-s* is
refused, and a run without *-s* gets a fresh session. While a *--show* holds that
is not saved, a new mount of the session is refused, and so is an *exec* from
outside the run.

## Saving flags

*--save* makes the session remember this run's *--with*, *--hide*, *--show*,
*--read*, *--write*, *--net*, *--ask-net*, *--socket*, *--ssh-agent*,
*--publish*, *--io*, *--timeout* and *--env* _NAME_, in place of what it
remembered before. Each later *run* or *mcp* of the session gets them before its
own flags. The saved rules also hold for *exec* and mounts, and a fork inherits
the flags. *sbxfs sessions* lists them.

```
$ sbxfs run -s deploy --show .env --env CI --save -- true
sbxfs: session deploy now remembers --show=.env --env=CI
$ sbxfs run -s deploy -- ls .env
.env
$ sbxfs run -s deploy --save -- true
sbxfs: session deploy now remembers no flags
```

A variable is saved by its name, and gets the caller's value at each run. *--env*
_NAME_=_VALUE_ is never saved, since the value may be a secret.

# WHAT IS IN FORCE

*sbxfs check --effective* [_POLICY_] prints each mount, setting, rule and protected
path on a line, with the file and line that it came from. Without a policy it
does so for the built-in policy and the config. It does not take in a session's
flags; *sbxfs why -s* _SESSION_ does. With *--json*, the array *effective* has
objects with *key*, *value*, *from* and *line*.

# LIMITS

The config has the limits of a policy. It may have 1,024 projects, of which 32 may
hold the same directory or have rules inside it. A project may have 32 presets, and 256 paths under *read*
and *write*.

# SEE ALSO

*sbxfs*(1), *sbxfs-policy*(5), *sbxfs-presets*(7), *sbxfs-sandbox*(7)
