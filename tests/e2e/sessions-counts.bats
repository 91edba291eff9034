# What `sbxfs sessions` counts in drafts, and `sessions --all`.
load drafts

counts() { "${user[@]}" sbxfs sessions --json | jq -c '[.items[] | [.session, .changes, .commits]]'; }
all() { "${user[@]}" sbxfs sessions --all --json | jq -c "$1"; }

@test "sessions counts the changes that diff lists, and the commits that the host lacks" {
    echo one | tee a >b
    mkdir dir && echo in >dir/file
    echo '*.o' >.gitignore
    commit_all
    as_ordinary_user
    as_user sbxfs run -s plain -- true
    mount_draft
    equals "$(counts)" '[["plain",null,null],["s",0,0]]'
    lacks "$(as_user sbxfs sessions)" =

    in_draft 'echo two >a; git commit -qam two; git switch -qc side; rm b; git commit -qam three
        git switch -q main; mv dir moved; touch new.o; echo own >locked; chmod 0 locked'
    equals "$(changes)" "M a,A locked,R dir/file moved/file,"
    equals "$(counts)" '[["plain",null,null],["s",3,2]]'
    contains "$(as_user sbxfs sessions)" "changes=3  commits=2  draft  mounted"
    as_user sbxfs apply --branch taken s
    equals "$(counts)" '[["plain",null,null],["s",3,1]]'
    in_draft 'git init -q own; git -C own commit -q --allow-empty -m first'
    equals "$(counts | jq '.[1][2]')" 2
}

@test "a draft that cannot be counted is listed all the same, with the cause" {
    echo one >a
    commit_all
    in_draft 'echo two >a; git commit -qam two; echo nonsense >.git/refs/heads/bad'
    run -0 sbxfs sessions
    contains "$output" "cannot count the commits of session s: $PWD/.git/refs/heads/bad"
    contains "$output" "changes=1  commits=?"

    in_draft 'rm .git/refs/heads/bad'
    mkdir "$T/bin"
    printf '#!/bin/sh\nexec sleep 600\n' >"$T/bin/git" && chmod +x "$T/bin/git"
    PATH=$T/bin:$PATH run -0 sbxfs sessions
    contains "$output" "cannot count the changes of session s: that takes more than 5 seconds"
    contains "$output" "changes=?  commits=?"
    equals "$(counts)" '[["s",1,1]]'
}

@test "--all lists every workspace, and starts none" {
    mkdir dir ../second ../gone
    echo one >dir/a
    commit_all
    policy <<<'mounts: {/p: {source: second, access: write}}'
    unset SBXFS_POLICY
    as_ordinary_user
    equals "$(all .)" '{"workspaces":[]}'
    as_user sbxfs run -s s --draft --allow "$PWD" -- sh -c 'mv dir moved; git add -A; git commit -qm two'
    as_user sbxfs run -p ../policy.yaml -s other --draft -- touch /p/new
    as_user sbxfs run -p ../gone -s left --draft -- touch "$T/work/gone/new"
    running=$(as_user sbxfs sessions --json | jq -Sc '.items | .[].state = "stopped"')
    as_user sbxfs stop
    as_user sbxfs stop -p ../gone
    rmdir ../gone

    equals "$(all '.workspaces[] | [.policy, .builtin, .running, (.items[] | .session, .changes, .commits)]')" \
        "[\"$T/work/gone\",true,false,\"left\",null,null]
[\"$T/work/policy.yaml\",false,true,\"other\",1,0]
[\"$PWD\",true,false,\"s\",1,1]"
    equals "$(all '.workspaces[2].items' | jq -Sc .)" "$running"
    cd /
    run -0 as_user sbxfs sessions --all
    contains "$output" "$T/work/source (not running)"
    contains "$output" "cannot open $T/work/gone, the source of the draft"
    [[ $output =~ s\ +default\ +stopped\ .*changes=1\ +commits=1\ +draft ]]
    equals "$(all '[.workspaces[].running]')" '[false,true,false]'
    run -2 as_user sbxfs sessions --all -p "$T/work/source"
}

@test "--all goes on past a workspace that it cannot read, and leaves a newer store untouched" {
    mkdir ../zero
    for dir in . ../zero; do
        sbxfs run -p $dir -s s -- true
        sbxfs stop -p $dir
    done
    rm "$SBXFS_STATE_DIR"/zero-*/policy.snapshot
    store=$(echo "$SBXFS_STATE_DIR"/source-*/state.db)
    sqlite3 "$store" "UPDATE versions SET version = 99 WHERE module = 'sessions'"
    before=$(cksum "$store")
    run -1 sbxfs sessions --all
    contains "$output" "written by a newer sbxfs"
    contains "$output" "the workspace in $SBXFS_STATE_DIR/zero-"
    equals "$(all '[.workspaces[] | .policy, .items[0].session]')" "[\"$PWD\",null,null,\"s\"]"
    equals "$(cksum "$store")" "$before"
}
