# Reading a directory's files ahead of a walk that finds them on the disk.
load common

# Prints the names that the daemon reads ahead during a script, while each of its reads is slow.
# usage: read_ahead SCRIPT [RUN-OPTION]...
read_ahead() {
    sbxfs run -q -s "s$((++sessions))" "${@:2}" -- true
    strace -f -y -o trace -p "$(sbxfs status --json | jq .daemon.pid)" -e trace=pread64,fadvise64 \
        -e inject=pread64:delay_exit=2ms 2>attached 3>&- &
    wait_for grep -qs attached attached
    sbxfs run -q -s "s$sessions" "${@:2}" -- sh -ec "$1" >output
    kill $!
    wait $! || true
    rm attached
    names=$(sed -n 's|.*fadvise64([0-9]*<.*/\([^/]*\)>.*WILLNEED.*|\1|p' trace | sort | xargs)
}

@test "a walk that waits for the disk has the files beside it read ahead, if it may read them" {
    mkdir -p src/dir/below
    echo text | tee src/dir/{a,b,c,denied,hidden,below/deep} >/dev/null
    mkfifo src/dir/fifo
    ln -s denied src/dir/link
    policy <<<'{mounts: {/w: {source: ./src, access: write}}, rules: {deny: [denied], hide: [hidden]}}'
    sessions=0
    for flags in '--io direct' '--draft --io cached'; do
        # shellcheck disable=SC2086 # it has several words
        read_ahead 'cat /w/dir/a /w/dir/b' $flags
        equals "$names" ''
        # shellcheck disable=SC2086
        read_ahead 'ls /w/dir >/dev/null; cat /w/dir/a /w/dir/b' $flags
        equals "$names: $(xargs <output)" 'a b c: text text'
    done
    equals "$(sbxfs log --denied)" ''
}
