# Taking checkpoints, going back to them, and forking and comparing drafts.
# shellcheck disable=SC2016 # the scripts are for the shell in the draft
load checkpoints

@test "a rewind brings back commits, uncommitted and ignored files, and can be taken back" {
    start_repository
    before=$(snapshot .)
    state='git log --format=%s | xargs; git status --short | xargs; cat a build/out | xargs; git fsck'
    job 'echo two >>a; git commit -qam second; echo three >>a; mkdir build; echo built >build/out'
    equals "$(sbxfs checkpoint s good)" "took checkpoint 3"
    good=$(job "$state")
    job 'git commit -qam third; git rm -q b; git commit -qm fourth; git gc -q --prune=now; echo bad >build/out'
    bad=$(job "$state")
    [[ $bad != "$good" ]]

    run -0 sbxfs rewind s good --json
    equals "$(jq -c '[.session, .checkpoint.name, .files]' <<<"$output")" '["s","good",2]'
    equals "$(listed 'select(.current) | .name')" good
    equals "$(job "$state")" "$good"
    equals "$(changes)" "M a,"
    run -0 sbxfs rewind s "$(jq .previous <<<"$output")"
    equals "$(job "$state")" "$bad"
    sbxfs rewind s 1
    equals "$(job 'git log --format=%s; ls' | xargs) $(snapshot .)" "start a b $before"
    contains "$(sbxfs log -s s)" "rewind: from checkpoint"
}

@test "a pinned draft gets a checkpoint after each command that changed it, and another draft none" {
    start_repository
    sbxfs run -s s --draft -- sh -c 'echo two >a'
    equals "$(listed .number)" ""
    sbxfs checkpoint s
    echo host >b
    git commit -qam moved
    sbxfs run -q -s s -- cat a b 2>/dev/null | xargs | grep -qx 'two one'
    sbxfs run -s s -- touch c d
    sbxfs ctl '{"op":"exec","session":"s","argv":["rm","a"]}' | jq -e '.result.exit_code == 0'
    equals "$(listed '[.number, .when, .files, .command[]?] | join(":")')" \
        "1:asked:1 2:after:2:touch:c:d 3:after:1:rm:a"
    sbxfs run -s s -- touch $'e\e[31m' 2>/dev/null
    run -0 sbxfs checkpoints s
    contains "${lines[2]}" "  2  touch c d"
    [[ ${lines[4]} == '*    4  -'* ]]
    lacks "$output" $'\e'
}

@test "during a command, a pause gets a checkpoint though a file stays open, and nothing fails" {
    start_repository
    sbxfs run -q -s s --pin --read "$T/home" -- bash -ec '
        exec 4>log; echo two >a
        until [[ -e $1/go ]]; do echo line >&4; sleep 0.05; done
        echo last >&4' - "$T/home" 3>&- &
    wait_for count_is 2
    run -1 sbxfs rewind s 1
    contains "$output" "open for writing"
    touch "$T/home/go"
    wait $!
    equals "$(listed .when)" "before during after"
    equals "$(sbxfs diff s --against s@2 | tail -n 1)" "+last"
    equals "$(changes s@2)" "M a,A log,"
}

@test "a checkpoint of a session that never pauses is the draft at one moment" {
    start_repository
    in_draft 'mkdir -p x/0 y; seq 50 | (cd x/0 && split -l 1)'
    python3 -c '
import os
while not os.path.exists(os.environ["T"] + "/stop"):
    os.rename("../mnt/x/0", "../mnt/y/0")
    os.rename("../mnt/y/0", "../mnt/x/0")' 3>&- &
    for _ in 1 2 3 4; do sbxfs checkpoint s; done
    touch "$T/stop"
    wait $!
    for number in 1 2 3 4; do
        equals "$(changes s@$number | grep -o '/0/x' | wc -l)" 50
    done
}

@test "what is stored through a mapping that outlives its descriptor is in the next checkpoint" {
    start_repository
    job 'python3 -c "
import ctypes, os, subprocess
libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_void_p
fd = os.open(\"a\", os.O_RDWR)
at = libc.mmap(None, 4, 3, 1, fd, 0)
os.close(fd)
for text in b\"1st\", b\"2nd\":
    ctypes.memmove(at, text, 3)
    subprocess.run([\"sleep\", \"0.05\"], check=True)
    subprocess.run([\"sbxfs\", \"checkpoint\", text], check=True)
ctypes.memmove(at, b\"3rd\", 3)"'
    equals "$(for at in 1st 2nd 4; do sbxfs diff "s@$at" | tail -n 1; done | xargs)" "+1st +2nd +3rd"
}

@test "a session takes and lists its own checkpoints, and can neither rewind nor reach another's" {
    start_repository
    job true other
    run -0 sbxfs run -s s --draft -- sh -ec 'exec 4>>a; echo two >&4; sbxfs checkpoint mine; sbxfs checkpoints'
    equals "${lines[0]}" "took checkpoint 1"
    contains "${lines[2]}" "1  mine"
    test -e "$(store 2)"/../draft/*/pin
    run -1 job 'sbxfs checkpoint mine'
    contains "$output" "checkpoint 1 has the name mine already"
    run -1 job 'sbxfs checkpoints other'
    contains "$output" "only on itself"
    run -1 job "sbxfs ctl '{\"op\":\"checkpoint.create\",\"session\":\"other\"}'"
    contains "$output" session_forbidden
    run -1 job "sbxfs ctl '{\"op\":\"fork.finish\",\"session\":\"s\",\"to\":\"new\"}'"
    run -1 job 'sbxfs rewind s 1'
    contains "$output" "outside the sandbox"
    equals "$(listed .when other) $(sbxfs sessions --json | jq '.items | length')" "before 2"
}

@test "a fork is the draft at a checkpoint, and neither session changes the other" {
    start_repository
    job 'echo two >>a; git commit -qam second; mkdir -p build/{x,y}/z
        for dir in build/{x,y}/z; do seq 40 | (cd $dir && split -l 1); done; seq 50000 >build/x/large'
    job 'echo later >b'
    equals "$(sbxfs fork s@2 early)" "made session early from checkpoint 2 of s"
    equals "$(sbxfs fork s late --json | jq -c '[.session, .from, .checkpoint.number]')" '["late","s",3]'
    # Its files are made when they are first used, and a diff does not use ignored ones.
    equals "$(changes late) $(find "$(store 3)/../draft" -name 'xa?' | wc -l)" "M a,M b, 0"
    job 'echo fork >>build/x/z/xaa; echo fork >>build/x/large' early
    job 'echo own >build/y/z/xaa'
    state='git log --format=%s; cat b build/{x,y}/z/xaa; tail -n 1 build/x/large; find build -type f | wc -l'
    equals "$(job "$state" | xargs)" "second start later 1 own 50000 81"
    sbxfs close --force s
    sbxfs stop
    equals "$(job "$state" early | xargs)" "second start one 1 fork 1 fork 81"
    sbxfs apply late build
    equals "$(find build -type f | wc -l) $(tail -n 1 build/x/large)" "81 50000"
    sbxfs rewind early 1
    equals "$(job "$state" early | xargs)" "second start one 1 1 50000 81"
}

@test "a fork's unfilled directories are whole in a diff, an update and an undone discard" {
    start_repository
    job 'for dir in build/x new/1/2/3/4; do mkdir -p $dir; seq 40 | (cd $dir && split -l 1); done'
    for name in shown updated undone; do sbxfs fork s $name; done
    equals "$(changes shown)" "$(changes)"
    echo host >b
    sbxfs update updated
    sbxfs discard undone
    sbxfs undo
    sbxfs close --force s
    for name in updated undone; do
        sbxfs checkpoint $name whole
        job 'rm -r build new' $name
        sbxfs rewind $name whole
        equals "$(job 'cat build/x/* new/1/2/3/4/* | wc -l' $name)" 80
    done
}

@test "a fork has the allowlist of its session" {
    mkdir open closed
    echo secret >closed/file
    policy <<<'{mounts: {/w: {source: ./source, access: write}}}'
    sbxfs run -s s --pin --allow /w/open=write -- sh -c 'echo job >/w/open/new'
    sbxfs fork s copy
    equals "$(sbxfs run -s copy -- cat /w/open/new)" job
    run ! sbxfs run -s copy -- cat /w/closed/file
    lacks "$output" secret
}

@test "diff shows a checkpoint, or how two drafts differ" {
    start_repository
    mkdir dir
    seq 20 >dir/file
    job 'echo two >>a; echo same >same; mv dir moved'
    sbxfs fork s other
    job 'echo three >>a; rm b; mkdir build; touch build/out'
    job 'echo one >a; echo "exit 0" >run.sh; echo 21 >>moved/file' other
    equals "$(changes s@1)" ""
    equals "$(changes s --against s@2)" "M a,D b,"
    equals "$(changes s@2 --against s)" "M a,A b,"
    equals "$(changes s@2 --against s@1)" "$(changes s@2)"
    equals "$(changes s --against s)" ""
    equals "$(changes other --against s)" "M a,A b,M moved/file,A run.sh,"
    equals "$(changes other --against s b)" "A b,"
    equals "$(sbxfs diff other --against s --json | jq -c '[.items[] | [.added, .removed]]')" \
        "[[0,2],[1,0],[1,0],[1,0]]"

    sbxfs diff other --against s >"$T/patch"
    sbxfs apply s
    git apply "$T/patch"
    equals "$(cat a b run.sh | xargs) $(tail -n 1 moved/file)" "one one exit 0 21"
    equals "$(ls -A "$(store)/views")" ""
}

@test "a checkpoint outlasts a discard, and keeps its snapshot while the host moves on" {
    start_repository
    sbxfs run -s s --draft -- sh -c 'echo two >>a'
    sbxfs checkpoint s kept
    sbxfs discard s
    echo host >b
    git commit -qam moved
    # Each new pin removes the snapshots that nothing needs.
    job true other
    sbxfs gc
    sbxfs rewind s kept
    equals "$(sbxfs run -q -s s -- sh -c 'cat a b; git log --format=%s' 2>/dev/null | xargs)" "one two one start"
}

@test "an ordinary user's files come back whatever their modes" {
    start_repository
    as_ordinary_user
    job 'mkdir -p d/e; echo secret >d/e/f; ln d/e/f link; chmod 0 d/e/f d/e; chmod 500 d'
    job 'chmod -R u+rwx d; rm link; echo other >d/e/f; chmod 0 d/e; chmod 500 d'
    sbx checkpoint s last
    equals "$(changes s@last --against s@2)" "M d/e/f,D link,"
    sbx rewind s 2
    sbx fork s copy
    for session in s copy; do
        equals "$(job 'stat -c %a d d/e link; chmod 700 d/e link; echo more >>link; cat d/e/f' $session | xargs)" \
            "500 0 0 secret more"
    done
}

@test "old automatic checkpoints are thinned out and expire, and those that were asked for stay" {
    start_repository
    job 'head -c 1M /dev/urandom >large'
    job 'rm large'
    sbxfs checkpoint s named
    # As if 56 more commands had run long ago.
    jq -c '.items += [range(5; 61) as $n | .items[2] | .number = $n] | .next = 61 | .items[].time_ms = 1' \
        "$(store)/list" >"$T/list"
    cp "$T/list" "$(store)/list"
    job 'echo two >a'
    count_is 61
    (($(du -sk "$(store)" | cut -f 1) > 1000))
    job 'echo three >a'
    equals "$(listed .number)" "1 3 4 $(seq -s ' ' 6 2 42) $(seq -s ' ' 43 62)"
    (($(du -sk "$(store)" | cut -f 1) < 500))

    sbxfs gc --dry-run
    count_is 42
    contains "$(sbxfs gc)" "39 "
    equals "$(listed .number) $(changes s@named)$(changes s@61)" "4 61 62 M a,"
    equals "$(sbxfs checkpoints s --remove named) $(listed .number)" "removed checkpoint 4 61 62"
}

@test "automatic checkpoints give way to the disk limit, and those that were asked for count" {
    policy <<<'{mounts: {/w: {source: ./source, access: write}}, profiles: {default: {allow: [/w], limits: {disk: 4M}}}}'
    for _ in 1 2 3 4; do
        job 'head -c 1M /dev/urandom >/w/file'
        (($(du -sk --apparent-size "$(store)/.." | cut -f 1) < 4200))
    done
    equals "$(listed .number)" "4 5"
    run -0 job 'head -c 2500K /dev/urandom >/w/more'
    contains "$output" "no checkpoint was taken after the command: a checkpoint does not fit"
    run -1 sbxfs checkpoint s
    contains "$output" "disk limit of 4194304 bytes"
    job 'rm /w/more'
    sbxfs checkpoint s kept
    for _ in running restarted; do
        run -1 job 'head -c 2500K /dev/urandom >/w/more'
        contains "$output" "quota exceeded"
        sbxfs rewind s kept
        sbxfs stop
    done
    sbxfs checkpoints s --remove kept
    job 'head -c 2500K /dev/urandom >/w/more'
}

@test "a long checkpoint shows progress on a terminal, and only there" {
    start_repository
    in_draft 'truncate -s 64M large'
    contains "$(script -qec 'sbxfs checkpoint s' /dev/null)" "of 64.0 MiB"
    in_draft 'truncate -s 65M large'
    equals "$(sbxfs checkpoint s 2>&1)" "took checkpoint 2"
    # The checkpoint after the command waits for the lock.
    umount ../mnt
    exec 5<"$(store)/lock"
    flock 5
    script -qfec "sbxfs run -s s -- touch new" "$T/screen" </dev/null >/dev/null 3>&- 5<&- &
    wait_for grep -qs "taking a checkpoint" "$T/screen"
    exec 5<&-
    wait $!
    count_is 3
}

@test "a profile's user gets its files back, in each of several mounts" {
    mkdir one two
    echo host >single
    chown -R nobody one two single
    policy <<'YAML'
mounts:
  /one: {source: ./source/one, access: write}
  /one/two: {source: ./source/two, access: write}
  /single: {source: ./source/single, access: write}
profiles: {default: {allow: [/one, /single], user: nobody}}
YAML
    job 'mkdir -p /one/two/d/e; seq 40 | (cd /one/two/d/e && split -l 1); echo job | tee /one/f >>/single'
    state='cat /one/f /single /one/two/d/e/xab; stat -c %U /one/two/d/e{,/xab}; echo more >>/one/two/d/e/xab'
    job "$state; rm -r /one/f /one/two/d; echo later >/single"
    sbxfs rewind s 2
    sbxfs fork s copy
    for session in s copy; do
        equals "$(job "$state" $session | xargs)" "job host job 2 nobody nobody"
    done
}

@test "a wrong name, or a newer format, is refused and changes nothing" {
    start_repository
    job 'echo two >a'
    sbxfs run -s plain -- true
    refused() {
        run -1 sbxfs "${@:2}"
        contains "$output" "$1"
    }
    refused 'has no checkpoint "7"' rewind s 7
    refused 'has no checkpoint ""' diff s@
    refused 'has no checkpoint "x"' fork s@x new
    refused 'has no checkpoint "x"' diff s --against s@x
    refused 'neither draft has a change at "b"' diff s --against s@1 b
    refused "is no number" checkpoint s 12
    refused "session plain exists already" fork s plain
    refused "a session's name is" fork s ../up
    refused "has no draft" checkpoint plain
    refused "has no draft" checkpoints plain
    run -2 sbxfs checkpoint
    equals "$(listed .number) $(changes) $(sbxfs sessions --json | jq '.items | length')" "1 2 M a, 2"

    sed -i 's/"version":1/"version":2/' "$(store)/list"
    stored=$(snapshot "$(store)")
    refused "use the newer sbxfs" checkpoints s
    refused "use the newer sbxfs" rewind s 1
    contains "$(job 'echo three >a' 2>&1)" "no checkpoint was taken"
    equals "$(snapshot "$(store)")" "$stored"
}

@test "a rewind to a checkpoint that has lost a pack changes nothing" {
    start_repository
    job 'head -c 1M /dev/urandom >large; echo two >a'
    job 'rm large; echo three >a'
    find "$(store)/packs" -size 1024k -delete
    run -1 sbxfs rewind s 2
    contains "$output" "cannot restore the checkpoint's files"
    equals "$(job 'cat a; ls' | xargs)" "three a b"
}

@test "after random changes, every rewind and fork shows the draft as it was" {
    python3 "$BATS_TEST_DIRNAME/drafts/random_checkpoints.py" "${SEED:-1}" "${CASES:-1}"
}
