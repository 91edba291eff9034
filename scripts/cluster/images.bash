# The cluster's images, as archives in $TOOLS/images. No registry is asked: the base comes from
# debootstrap, and is this machine's release of Debian so that it can run what was built here.

# Its mounts end with it, and chroot needs no control group.
buildah() {
    BUILDAH_ISOLATION=chroot unshare --mount buildah --root "$TOOLS/storage" \
        --runroot "$TOOLS/storage-run" --storage-driver overlay "$@"
}

has_image() { buildah inspect --type image "$1" &>/dev/null; }

# usage: derive_image FROM TREE NAME [CONFIG-OPTION]...   Lays the files of TREE over FROM.
derive_image() {
    local container
    container=$(buildah from --pull-never "$1")
    buildah copy -q "$container" "$2" / >/dev/null
    buildah config "${@:4}" "$container"
    buildah commit -q --rm "$container" "$3" >/dev/null
}

# usage: save_image IMAGE NAME   The cluster knows it as localhost/NAME:trial.
save_image() {
    mkdir -p "$TOOLS/images"
    rm -f "$TOOLS/saving.tar"
    buildah push -q "$1" "docker-archive:$TOOLS/saving.tar:localhost/$2:trial"
    mv "$TOOLS/saving.tar" "$TOOLS/images/$2.tar"
}

make_base_image() {
    has_image base && return
    local mirror
    mirror=$(debian_mirror)
    [[ -x $TOOLS/base/usr/bin/apt-get && ! -e $TOOLS/base/debootstrap ]] ||
        unshare --mount debootstrap --variant=minbase \
            "$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)" "$TOOLS/base" "$mirror"
    rm -f "$TOOLS"/base/var/cache/apt/archives/*.deb
    derive_image scratch "$TOOLS/base" base \
        --env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
    rm -rf "$TOOLS/base"
}

make_pause_image() {
    [[ -f $TOOLS/images/pause.tar ]] && return
    install -D /usr/bin/catatonit "$TOOLS/pause/catatonit"
    derive_image scratch "$TOOLS/pause" pause --entrypoint '["/catatonit", "-P"]' --user 65535:65535
    rm -r "$TOOLS/pause"
    save_image pause pause
}

build_image() {
    make_base_image
    buildah build --layers --pull-never --build-arg BASE=localhost/base -f deploy/Containerfile \
        -t sbxfs .
    save_image sbxfs sbxfs
}

# usage: refresh_image BUILD   Replaces the image's programs with those of a build directory.
refresh_image() {
    has_image sbxfs || build_image
    local tree=$TOOLS/refresh
    rm -rf "$tree"
    make_in "$1" install-exec DESTDIR="$tree" prefix=/usr libexecdir=/usr/libexec >/dev/null
    # In the image these are links into /usr.
    rm -rf "${tree:?}"/{sbin,lib}
    ! has_image refreshed || buildah rmi refreshed >/dev/null
    derive_image sbxfs "$tree" refreshed
    rm -r "$tree"
    save_image refreshed sbxfs
}
