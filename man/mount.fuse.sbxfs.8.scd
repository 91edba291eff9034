mount.fuse.sbxfs(8)

# NAME

mount.fuse.sbxfs - mount a session's view of an sbxfs workspace

# SYNOPSIS

*mount -t fuse.sbxfs* _POLICY_|_SOURCEDIR_ _DIR_ [*-o* _OPTIONS_]

*mount.fuse.sbxfs* _POLICY_|_SOURCEDIR_ _DIR_ [*-sfnvrw*] [*-N* _NAMESPACE_] [*-o* _OPTIONS_]

# DESCRIPTION

Makes a *bare mount*, which shows a workspace at _DIR_ as one session sees it.
The workspace starts if it is not running, and the command returns once the mount
answers.

With a _POLICY_ file, the policy's mount _/a_ appears at _DIR/a_. With a
_SOURCEDIR_, _DIR_ shows that directory under the built-in policy. In both cases
the control directory is _DIR/.sbx_. If the policy file has changed since the
workspace loaded it, the new policy is first put in force for every session. If
the file is no longer valid, nothing is mounted.

Root uses *mount*(8) and *umount*(8). An ordinary user runs this program
directly, which mounts through *fusermount3*(1), and unmounts with
*fusermount3 -u* or *umount*. Ubuntu's AppArmor profile lets *fusermount3* mount
only in some places, such as the home directory, _/mnt_ and _/tmp_.

A mount polices only the paths that go through it. A process that can reach the
sources by their own paths is not confined: for that, use *sbxfs run*.

_DIR_ may lie inside a source. It may not cover a source, the policy or the
state directory in the mount namespace where the workspace runs.

A workspace runs in the mount namespace of the command that started it, and finds
its policy and sources there. It also serves mounts that are made in other mount
namespaces.

# MOUNT OPTIONS

Options are separated by commas. Double quotes protect a comma in a value.

*session=*_NAME_
	Opens this session, or makes it. An existing session keeps its settings, and
	asking for other ones fails with *session_conflict*. The default is the
	session that has the same name as the profile. With *allow* or *draft*, the
	default is a new session that ends with the mount, unless its draft holds
	changes.

*profile=*_NAME_
	The profile of a new session. The default is the profile that has the same
	name as the session, else *default*.

*allow=*_PATH_[*=read*|*=write*][*:*...]
	Narrows the session to these workspace paths. If the option is repeated, the
	lists are joined, and an empty list allows nothing.

*draft*
	Keeps the session's changes out of the sources; see *sbxfs-drafts*(7).
	Without *session*, the new session's name is printed.

*pin*
	Implies *draft*, and lays the draft over a snapshot of the sources.

*state=*_DIR_
	The state directory, in place of *$SBXFS_STATE_DIR* or the default. Set that
	variable to the same directory for *sbxfs log*, *sbxfs stop* and the like.

*allow_other*
	Lets other users in, as far as the files' modes allow. Files are still
	accessed as the profile's *user*, and only that user and the workspace's
	owner can open _.sbx_. An ordinary user needs *user_allow_other* in
	_/etc/fuse.conf_.

*nogit*
	Shows user 65533 as the owner of each directory, so that git refuses every
	repository in the mount; see *OPEN* in *sbxfs-drafts*(7). Access and the real
	owners do not change. It cannot be combined with *allow_other*.

*ro*, *rw*, *noexec*, *exec*, *sync*, *async*, *dirsync*, *nosymfollow*, *noatime*, *relatime*, ...
	As in *mount*(8). Under *ro*, _.sbx/ctl_ takes no requests either.

	For an ordinary user, *nosymfollow* needs version 3.17 of *fusermount3*(1);
	with an older one the mount fails, and *-f* does not detect this.
	*nodiratime*, *strictatime* and *lazytime* are accepted and not set. They
	would change nothing, because only the source keeps access times.

*remount*
	Changes the *mount*(8) flags above on an existing mount, and nothing else.
	Needs root.

*suid*, *dev*
	Have no effect: a mount is always *nosuid,nodev*.

Options meant for *mount*(8) and *systemd*(1) are ignored: *defaults*, *auto*,
*noauto*, *nofail*, *\_netdev*, *user*, *users*, *helper=*, *comment=*, *x-*\*
and their like. Any other option is an error.

# FLAGS

*-o* _OPTIONS_
	The mount options. May be repeated.

*-r*, *-w*
	The same as *-o ro* and *-o rw*.

*-f*
	Checks the options, the policy and _DIR_. Starts and mounts nothing.

*-s*
	Ignores unknown options. Beware that a misspelt *allow* is then ignored too.

*-v*
	Says what was mounted, and as which session.

*-N* _NAMESPACE_
	Mounts in the mount namespace of this process id or namespace file, where
	_DIR_ is then looked up. That namespace need not hold the policy, its sources
	or _/dev/fuse_. Needs root.

*-n*, *-t* _TYPE_
	Accepted from *mount*(8), and ignored.

# EXIT STATUS

*0*
	Mounted.

*1*
	A bad command line or option.

*2*
	Root cannot open _/dev/fuse_, or the namespace cannot be entered.

*32*
	The mount failed: a bad policy, session or directory, or no permission.

# WHEN A MOUNT ENDS

A workspace with a bare mount has no idle timeout. *sbxfs stop* removes the
workspace's mounts and *sbxfs close* removes a session's, if they can see them.
If the daemon dies, its mounts stay and fail every access with *ENOTCONN*. The
next *sbxfs* command on that workspace, or the next mount on that directory,
removes them.

# EXAMPLES

Mount a repository as a draft, and try a change:

```
$ mkdir ~/trial
$ mount -t fuse.sbxfs ~/hello ~/trial -o session=trial,draft
$ cat ~/trial/.env
cat: .../trial/.env: No such file or directory
$ echo 'An idea.' > ~/trial/NOTES
$ umount ~/trial
$ sbxfs diff -p ~/hello --name-status trial
A...NOTES
```

The following line is for _/etc/fstab_. It requires the unit
*sbxfs@*_NAME_*.service*, which serves _/etc/sbxfs/NAME.yaml_. Without that unit
the workspace runs in the unit of the first mount, and systemd kills the
workspace when that mount is unmounted. If the sources lie on other file systems,
name them with *RequiresMountsFor=* in a drop-in.

```
/etc/sbxfs/ci.yaml /srv/view fuse.sbxfs session=builder,nofail,x-systemd.requires=sbxfs@ci.service 0 0
```

# FILES

_/sbin/mount.fuse.sbxfs_
	Where *mount*(8) looks for this program, whatever the prefix of the
	installation. Link the program there if the prefix is not _/usr_. Without the
	link, *mount.fuse3*(8) runs *sbxfs* _SOURCE DIR_ *-o* _OPTIONS_ from the
	default *PATH*, which also mounts, but loses *-f*, *-s* and *-N*.

# SEE ALSO

*sbxfs*(1), *sbxfs-policy*(5), *sbxfs-control*(7), *mount*(8), *fstab*(5)
