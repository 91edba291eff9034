# Random operations must go through a mount as they do in a plain directory.
# SEED=N tries other operations.
load common

setup() {
    common_setup
    mkdir plain source mnt
    policy <<'YAML'
mounts:
  /dir: {source: ./source, access: write}
  /checked: {source: ./source, access: write, io: checked}
  /private: {type: private, access: write}
  /memory: {type: memory, size: 256M, access: write}
YAML
    seed=${SEED:-1} steps=2500 user=()
}

as_ordinary_user() {
    give_to_user
    user=(as_user)
}

mount_with() { "${user[@]}" mount.fuse.sbxfs policy.yaml mnt -o "$1"; }
random_ops() { "${user[@]}" random-ops -s "$((seed += 1))" "$@"; }
same_trees() { random-ops -n 0 "$1" "$2"; }

check_direct() {
    random_ops -n 500 plain source
    mount_with rw
    random_ops -n "$steps" plain "mnt/$1"
    same_trees plain source
}

# A memory mount is a tmpfs, which lacks some of ext4's modes of fallocate.
check_memory() {
    mount -t tmpfs -o "uid=$(stat -c %u plain),gid=$(stat -c %g plain)" tmpfs plain
    mount_with rw
    random_ops -n "$steps" plain mnt/memory
}

check_draft() {
    random_ops -n 1500 plain source
    cp -a source before
    mount_with "session=review,${1:-draft}"
    random_ops -n "$steps" plain mnt/dir
    same_trees before source
    # What the draft has stored is all that a new daemon has to go by.
    "${user[@]}" fusermount3 -u mnt
    "${user[@]}" sbxfs stop
    mount_with session=review
    random_ops -n 500 plain mnt/dir
    same_trees before source
}

# usage: check_cached [RUN-OPTION]...
check_cached() {
    # There a mode that forbids an open is only met by a read or a write. It forbids root nothing.
    local modes=(${user:+-m})
    random_ops "${modes[@]}" -n 1500 plain source
    cp -a source before
    link_cached_view mnt /dir -s review "$@"
    random_ops "${modes[@]}" -n "$steps" plain mnt/dir
    same_trees before source
    "${user[@]}" sbxfs stop
    link_cached_view mnt /dir -s review
    random_ops "${modes[@]}" -n 500 plain mnt/dir
}

@test "the comparison notices one changed byte, mode, link or attribute" {
    echo one | tee plain/a plain/b source/a source/b
    same_trees plain source
    for change in 'echo two >a' 'chmod 600 a' 'ln -f a b' 'setfattr -n user.x a'; do
        cp -a source changed
        (cd changed && eval "$change")
        run -1 same_trees plain changed
        rm -r changed
    done
}

@test "a direct mount behaves like a directory" {
    check_direct dir
}

@test "a direct mount without passthrough behaves like a directory" {
    seed=$((seed + 100))
    SBXFS_NO_PASSTHROUGH=1 check_direct dir
}

@test "a mount with checked I/O behaves like a directory" {
    seed=$((seed + 200))
    check_direct checked
}

@test "an ordinary user's direct mount behaves like a directory" {
    seed=$((seed + 300))
    as_ordinary_user
    check_direct dir
}

@test "a memory mount behaves like a tmpfs" {
    seed=$((seed + 400))
    check_memory
}

@test "an ordinary user's memory mount behaves like a tmpfs" {
    seed=$((seed + 500))
    as_ordinary_user
    check_memory
}

@test "a draft behaves like a directory, survives a restart, and leaves its source alone" {
    seed=$((seed + 600))
    check_draft
}

@test "an ordinary user's draft behaves like a directory, and leaves its source alone" {
    seed=$((seed + 700))
    as_ordinary_user
    check_draft
}

@test "a pinned draft behaves like a directory, for an ordinary user too" {
    seed=$((seed + 1000))
    as_ordinary_user
    check_draft pin
}

@test "a draft with cached I/O behaves like a directory, and leaves its source alone" {
    seed=$((seed + 1100))
    check_cached
}

@test "an ordinary user's pinned draft with cached I/O behaves like a directory" {
    seed=$((seed + 1200))
    as_ordinary_user
    check_cached --pin
}

@test "a private mount with cached I/O behaves like a directory" {
    seed=$((seed + 1300))
    link_cached_view mnt /private -s review
    random_ops -n "$steps" plain mnt/private
}
