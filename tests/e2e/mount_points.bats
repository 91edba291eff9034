# The mount points that a sandbox needs leave no trace in the session's home, a source or a draft.
# shellcheck disable=SC2016 # the scripts are for the shell in the sandbox
load common
load sandbox/common

setup() {
    sandbox_setup
    mkdir -p ~/.config/agent ~/.tool
    echo host | tee ~/.agent.json ~/.config/agent/settings >~/.tool/file
    paths=(--read ~/.agent.json --write ~/.config/agent/settings --write ~/.tool)
}
teardown() { sandbox_teardown; }

list_home='cd; find . -mindepth 1 ! -name .cache ! -name .gitconfig | sort | xargs'
stored_home() { (HOME=$(echo "$SBXFS_STATE_DIR"/*/sessions/*/home) && eval "$list_home"); }

# usage: start_waiting NAME [RUN-OPTION]... SCRIPT   The script runs once `finish NAME` is called.
start_waiting() {
    start_inside "${@:2:$#-2}" ": >$1.started; until [ -e $1.go ]; do sleep 0.02; done; ${*: -1}"
    wait_for test -e "$1.started"
}
finish() {
    touch "$1.go"
    wait "$2"
}

@test "--read and --write leave nothing in the home, for root or an ordinary user" {
    for caller in env as_user; do
        equals "$($caller sbxfs run "${paths[@]}" cat ~/.agent.json ~/.config/agent/settings | xargs)" \
            "host host"
        equals "$(stored_home)" ""
        equals "$($caller sbxfs run sh -c "$list_home")" ""
        $caller sbxfs stop
        SBXFS_STATE_DIR=$T/state-of-nobody
        give_to_user
    done
}

@test "a run that fails to start leaves no mount point" {
    run -125 sbxfs run "${paths[@]}" -C /missing true
    equals "$(stored_home)" ""
}

@test "what a killed run left is gone before the next command starts" {
    start_inside "${paths[@]}" 'exec sleep 9101'
    wait_for is_running 'sleep 9101'
    kill -KILL "$(pgrep -P "$job" -x sbxfs-sandbox)"
    ends_with 137 "$job"
    wait_for is_gone 'sleep 9101'
    contains "$(stored_home)" .agent.json
    equals "$(inside "$list_home")" ""
}

@test "a mount point stays until the last run that uses it has ended, and no longer" {
    start_waiting first "${paths[@]}" true
    first=$job
    start_waiting second "${paths[@]}" 'cat ~/.agent.json >seen; echo new >~/.config/agent/settings'
    second=$job
    start_waiting plain "exec >listed; $list_home"
    finish first "$first"
    inside true
    finish second "$second"
    finish plain "$job"
    equals "$(cat seen ~/.config/agent/settings listed | xargs)" "host new"
}

@test "runs that start and end at once all get their paths" {
    sbxfs run true
    for _ in 1 2 3; do
        for _ in {1..8}; do sbxfs run "${paths[@]}" cat ~/.config/agent/settings; done >>"$T/seen" 3>&- &
        started+=($!)
    done
    wait "${started[@]}"
    equals "$(grep -cx host "$T/seen")" 24
    equals "$(stored_home)" ""
}

@test "the session's own files and directories at those paths survive, even empty ones" {
    inside 'cd; mkdir -p .tool .config/agent; : >.agent.json; echo own >.config/agent/settings'
    equals "$(inside "${paths[@]}" 'cat ~/.agent.json ~/.config/agent/settings' | xargs)" "host host"
    equals "$(stored_home)" "./.agent.json ./.config ./.config/agent ./.config/agent/settings ./.tool"
    equals "$(inside 'cat ~/.agent.json ~/.config/agent/settings')" own
}

@test "what the session has in the way of a mount point comes back" {
    inside 'cd; ln -s dotfiles/agent .agent.json; : >.tool; echo own >.config'
    inside "${paths[@]}" 'test -s ~/.agent.json -a -s ~/.tool/file -a -s ~/.config/agent/settings'
    equals "$(stored_home)" "./.agent.json ./.config ./.tool"
    equals "$(inside 'readlink ~/.agent.json; cat ~/.tool ~/.config' | xargs)" "dotfiles/agent own"
}

@test "what the session writes at or beside a mount point is kept" {
    start_waiting first "${paths[@]}" 'echo beside >~/.config/other'
    inside 'cd; echo own >.agent.json; rmdir .tool; mkdir .tool'
    finish first "$job"
    equals "$(stored_home)" "./.agent.json ./.config ./.config/other ./.tool"
    equals "$(inside 'cat ~/.agent.json')" own
}

@test "a mount point that another run has opened for writing is not removed under it" {
    start_waiting first --read ~/.agent.json true
    first=$job
    start_inside 'exec 4>>~/.agent.json; : >opened; until [ -e write.go ]; do sleep 0.02; done
        echo late >&4'
    wait_for test -e opened
    finish first "$first"
    finish write "$job"
    equals "$(inside 'cat ~/.agent.json')" late
}

@test "a mount that leaves the policy leaves the home too" {
    policy_with_profile 'user: nobody'
    sed -i "s|  /a:|  $HOME/projects/a:|" policy.yaml
    equals "$(inside "$list_home")" "./projects ./projects/a"
    policy_with_profile 'user: nobody'
    equals "$(inside "$list_home")" ""
}

@test "no mount point is made in a draft" {
    echo content | tee kept >removed
    inside -s trial --draft 'rm removed'
    equals "$(inside -s trial --read kept 'cat kept')" content
    run -125 sbxfs run -s trial --read removed true
    contains "$output" "cannot put $PWD/removed in the sandbox: it lies in $PWD, where the session has no file"
    equals "$(sbxfs diff --name-status trial | xargs)" "D removed"
}

@test "no mount point is made in a source" {
    mkdir -p a etc "$T/opt/tools"
    echo tool >"$T/opt/tools/file"
    policy <<END
mounts:
  /etc: {source: ./etc, access: write}
  $T/opt: {source: ./a, access: write}
system: [$T/opt/tools]
END
    run -125 sbxfs run true
    contains "$output" "where the session has no directory of that name; make one there"
    equals "$(find a etc -mindepth 1)" ""
    mkdir a/tools
    equals "$(sbxfs run cat "$T/opt/tools/file")" tool
    equals "$(find a etc -mindepth 1)" a/tools
}

@test "a path may lie in another, and hold the project" {
    echo own >file
    equals "$(inside --read ~/.config --write ~/.config/agent 'echo new >~/.config/agent/settings')" ""
    equals "$(cat ~/.config/agent/settings)" new
    mkdir project
    equals "$(cd project && inside --read .. 'touch made; cat ../file')" own
    [[ -e project/made ]]
}
