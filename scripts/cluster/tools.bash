# The cluster's programs, in $TOOLS/tools/bin.

debian_mirror() {
    # shellcheck disable=SC2016 # a field of apt's
    local mirror=${MIRROR:-$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)}
    echo "${mirror:?apt knows no mirror of Debian; run apt-get update, or set MIRROR}"
}

# A pod's user namespace needs containerd 2, which Debian has from forky on. It is unpacked, not
# installed, and runs with bookworm's C library.
fetch_containerd() (
    local apt=$TOOLS/apt mirror
    mirror=$(debian_mirror)
    mkdir -p "$apt/lists/partial"
    cd "$apt" || exit
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror forky main" >list
    local options=(-qq -o "Dir::Etc::SourceList=$apt/list" -o Dir::Etc::SourceParts=-
        -o "Dir::State::Lists=$apt/lists" -o "Dir::Cache=$apt" -o APT::Sandbox::User=root)
    apt-get "${options[@]}" update
    apt-get "${options[@]}" download containerd
    dpkg-deb --extract containerd_*.deb .
    mv usr/bin/{ctr,containerd-shim-runc-v2,containerd} "$TOOLS/tools/bin"
    rm -r "$apt"
)

install_tools() {
    install_packages buildah catatonit conntrack containernetworking-plugins curl \
        debian-archive-keyring debootstrap iproute2 iptables jq openssl procps python3-grpcio runc \
        util-linux
    # Later kubelets refuse version 1 of control groups.
    [[ -x $TOOLS/tools/bin/kubelet ]] ||
        micromamba create -qy -p "$TOOLS/tools" -c conda-forge kubernetes-{server,node,client}=1.34 \
            kubernetes-helm coredns etcd 'runc>=1.2'
    [[ -x $TOOLS/tools/bin/containerd ]] || fetch_containerd
}
