# Unix sockets, the SSH agent and certificate authorities. Every server here is the test's own.
# shellcheck disable=SC2016,SC2154 # scripts are for the shell in the sandbox; bats sets $stderr
load common
load sandbox/common

setup() {
    sandbox_setup
    unset SSH_AUTH_SOCK
}
teardown() { sandbox_teardown; }

# usage: start_agent SOCKET [WRAPPER]   It holds the key ~/.ssh/id.
start_agent() {
    [[ -e ~/.ssh/id ]] || ${2:-} sh -c 'mkdir -p ~/.ssh; ssh-keygen -q -t ed25519 -N "" -C own -f ~/.ssh/id'
    ${2:-} ssh-agent -D -a "$1" >/dev/null 3>&- &
    wait_for test -S "$1"
    SSH_AUTH_SOCK=$1 ${2:-} ssh-add -q ~/.ssh/id
}

reaches() { inside "${@:2}" "SSH_AUTH_SOCK=$1 ssh-add -l" | grep -q own; }

@test "--socket passes that one socket, also from the home, the config, a profile and saved flags" {
    mkdir "$T/sockets"
    start_agent "$T/sockets/one"
    start_agent "$T/sockets/two"
    start_agent ~/three
    run ! reaches "$T/sockets/one"
    reaches "$T/sockets/one" --socket ../sockets/one
    run -0 inside --socket "$T/sockets/one" "ls $T/sockets; chmod 666 $T/sockets/one 2>/dev/null || echo kept"
    equals "$output" $'one\nkept'
    inside -q -s saved --save --socket ~/three true
    reaches ~/three -s saved
    mkdir -p ~/.config/sbxfs
    echo 'sockets: [~/three]' >~/.config/sbxfs/config.yaml
    reaches ~/three
    policy_with_profile "exec: true, sockets: [$T/sockets/two]"
    run -2 sbxfs run --socket ~/three true
    contains "$output" "cannot widen a policy file"
    run ! reaches ~/three
    contains "$(sbxfs ctl "$(jq -nc --arg s "$T/sockets/two" \
        '{op: "exec", argv: ["ssh-add", "-l"], env: {SSH_AUTH_SOCK: $s}}')")" own
}

@test "sbxfs's own sockets are never passed, and no session's symlink chooses a socket" {
    start_agent "$T/agent"
    inside "ln -s $T/agent link; ln -s $T dir; ln -s $T/agent ~/link"
    refused() {
        run -125 sbxfs run --socket "$1" touch ran
        contains "$output" "$2"
        SSH_AUTH_SOCK=$(realpath -s "$1") run -125 sbxfs run --ssh-agent touch ran
        contains "$output" "$2"
    }
    sockets=("$SBXFS_STATE_DIR"/*/*.sock)
    contains "${sockets[*]}" sidecar.sock
    for socket in "${sockets[@]}"; do refused "$socket" "sbxfs's own"; done
    ln -s "${sockets[1]}" "$T/symlink"
    refused "$T/symlink" "sbxfs's own"
    ln "${sockets[1]}" "$T/hard"
    refused "$T/hard" "sbxfs's own"
    rm "$T/hard"
    SBXFS_STATE_DIR=$T/other-state refused "${sockets[1]}" "sbxfs's own"
    refused link "a session could put another in its place"
    refused dir/agent "a session could put another in its place"
    refused "$SBXFS_STATE_DIR"/*/sessions/*/home/link "sbxfs's own"
    refused ~/.gitconfig "not a socket"
    refused "$T/missing" "No such file"
    run -125 sbxfs run --ssh-agent touch ran
    contains "$output" "SSH_AUTH_SOCK is not set"
    test ! -e ran
    ln -sf agent "$T/symlink"
    reaches "$T/symlink" --socket "$T/symlink"
}

@test "with --ssh-agent an ordinary user's git signs and pushes over ssh, with no key inside" {
    sshd=/opt/sbxfs-test/ssh/bin/sshd
    [[ -x $sshd ]] || skip "$sshd is missing; scripts/check installs it with micromamba"
    make_repository
    git init -q --bare "$T/origin.git"
    # sshd refuses a locked account, so nobody's number gets another name.
    echo "tester:unused:$(id -u nobody):65534::$HOME:/bin/sh" | cat - /etc/passwd >"$T/passwd"
    mount --bind "$T/passwd" /etc/passwd
    ssh-keygen -q -t ed25519 -N '' -f "$T/host-key"
    give_to_user
    start_agent "$T/agent" as_user
    setpriv --reuid=nobody --regid=nogroup --clear-groups $sshd -D -e -f /dev/null -h "$T/host-key" -p 2222 -o ListenAddress=127.0.0.1 \
        -o StrictModes=no -o PidFile=none -o AuthorizedKeysFile="$HOME/.ssh/id.pub" 3>&- &
    started+=($!)
    wait_for sh -c 'ss -ltn | grep -q :2222'
    echo "[localhost]:2222 $(cat "$T/host-key.pub")" >~/.ssh/known_hosts
    echo "test@example.invalid $(cat ~/.ssh/id.pub)" >~/.ssh/signers
    printf '%s\n' '[commit]' gpgSign=true '[gpg]' format=ssh '[user]' 'signingKey=~/.ssh/id' \
        '[gpg "ssh"]' 'allowedSignersFile=~/.ssh/signers' >>~/.gitconfig
    export SSH_AUTH_SOCK=$T/agent
    push="git push -q ssh://localhost:2222$T/origin.git main"

    run -128 as_user sbxfs run --net localhost:2222 sh -c "git commit -q --allow-empty -m plain; $push"
    contains "$output" "git does not sign commits in the sandbox, which has none of your keys; add --ssh-agent"
    run -0 as_user sbxfs run --net localhost:2222 --ssh-agent sh -ec "
        git commit -q --allow-empty -m signed; $push; git log -1 --format=%G?
        grep -rs 'PRIVATE KEY' ~ /run/sbxfs/git /etc/ssh || test ! -e ~/.ssh/id"
    equals "$output" G
    equals "$(as_user git -C "$T/origin.git" log -2 --format='%s %G?' main | xargs)" "signed G plain N"
    umount /etc/passwd
}

@test "a signature that the agent cannot give is left out and said, and the agent is the caller's" {
    make_repository
    printf '%s\n' '[commit]' gpgSign=true '[user]' signingKey=0123ABCD >>~/.gitconfig
    mkdir -p ~/.config/sbxfs
    echo 'ssh-agent: true' >~/.config/sbxfs/config.yaml
    inside 'test -z "$SSH_AUTH_SOCK"'
    start_agent "$T/agent"
    export SSH_AUTH_SOCK=$T/agent
    contains "$(sbxfs run sbxfs ctl '{"op": "exec", "argv": ["ssh-add", "-l"]}')" own
    run -0 sbxfs run git commit -q --allow-empty -m one
    contains "$output" "only gpg.format ssh can use the SSH agent"
    git config --global gpg.format ssh
    cp ~/.ssh/id ~/.ssh/private
    git config --global user.signingKey ~/.ssh/private
    ln -s id ~/.ssh/known_hosts
    run -0 inside 'git commit -q --allow-empty -m two; grep -rs . /run/sbxfs/git /etc/ssh || true'
    lacks "$output" "$(sed -n 3p ~/.ssh/id)"
    contains "$output" "user.signingKey leads to no public SSH key"
    git config --global user.signingKey "key::$(cat ~/.ssh/id.pub)"
    equals "$(sbxfs run git commit -q --allow-empty -m three 2>&1)" ""
    equals "$(git log --pretty=raw | grep -c 'BEGIN SSH SIGNATURE')" 1
}

make_authority() {
    mkdir "$T/ca"
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost \
        -keyout "$T/ca/key.pem" -out "$T/certificate" 2>/dev/null
    cat "$T/ca/key.pem" "$T/certificate" | sed 's/$/\r/' >"$T/ca/both.pem"
    ln -s both.pem "$T/ca/$(openssl x509 -noout -hash -in "$T/certificate").0"
}

@test "the authorities that the caller's variables name carry over, without keys in or beside them" {
    make_authority
    openssl s_server -quiet -www -accept 127.0.0.1:4433 -cert "$T/certificate" -key "$T/ca/key.pem" \
        >/dev/null 2>&1 3>&- &
    wait_for sh -c 'ss -ltn | grep -q :4433'
    get() { sbxfs run --net localhost:4433 curl -s -o /dev/null https://localhost:4433/; }
    run -60 get
    CURL_CA_BUNDLE=$T/ca/both.pem get
    export SSL_CERT_DIR=/etc/ssl/certs:$T/ca NODE_EXTRA_CA_CERTS=$T/ca/both.pem
    export GIT_SSL_CAINFO=$T/ca/both.pem REQUESTS_CA_BUNDLE=$T/ca/both.pem
    cp "$T/certificate" .
    run -0 inside 'openssl verify certificate; grep -Rs PRIVATE /run/sbxfs/authorities || true
        cat "$NODE_EXTRA_CA_CERTS" "$GIT_SSL_CAINFO" "$REQUESTS_CA_BUNDLE" | grep -c BEGIN'
    equals "$output" $'certificate: OK\n3'
    contains "$(sbxfs run sbxfs ctl '{"op": "exec", "argv": ["openssl", "verify", "certificate"]}')" OK
    equals "$(inside --env GIT_SSL_CAINFO=/own 'echo $GIT_SSL_CAINFO')" /own
    SSL_CERT_FILE=$T/ca/key.pem run -0 inside 'test -z "$SSL_CERT_FILE"'
    contains "$output" "it holds no certificate"
}

@test "a session's symlink does not choose the file of authorities" {
    make_authority
    inside "ln -s $T/certificate link; ln -s $T/ca dir"
    for path in link dir/both.pem; do
        SSL_CERT_FILE=$PWD/$path run -0 inside 'test -z "$SSL_CERT_FILE"'
        contains "$output" "goes without the authorities"
    done
    SSL_CERT_DIR=$PWD/dir run -0 inside 'test -z "$SSL_CERT_DIR"'
    cp "$T/certificate" own.pem
    SSL_CERT_FILE=$PWD/own.pem inside 'cmp "$SSL_CERT_FILE" own.pem'
}
