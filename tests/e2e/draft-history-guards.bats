# What a job must not gain or lose through checkpoints and updates.
# shellcheck disable=SC2016 # the scripts are for the shell in the draft
load checkpoints

@test "an update lets no job take back the host's change to a protected file" {
    mkdir hooks
    echo old >hooks/check
    start_repository
    git config core.hooksPath hooks
    git switch -qc next
    echo new | tee hooks/check hooks/added >a
    git add -A && git commit -qm next
    git switch -q main
    job 'git reset -q --soft next'
    git merge -q --ff-only next
    sbxfs update s
    equals "$(changes)" "M a,"
    sbxfs apply s
    equals "$(cat hooks/check hooks/added a | xargs)" "new new one"
}

@test "an update shows no denied file of a directory that the job has renamed" {
    policy <<<'{mounts: {/w: {source: ./source, access: write}}, rules: {deny: ["/w/*/secret"]}, profiles: {default: {allow: [/w]}}}'
    mkdir dir
    echo open >dir/file
    job 'mkdir /w/new; mv /w/dir /w/new/place'
    echo classified >dir/secret
    sbxfs update s
    equals "$(job 'cat /w/new/place/file')" open
    run job 'grep -r . /w'
    lacks "$output" classified
}

@test "an update follows no rename of a file that has been denied since" {
    seq 9 | tee notes >plain
    policy <<<'{mounts: {/w: {source: ./source, access: write}}}'
    job 'cd /w; mv notes mine; mv plain moved'
    policy <<<'{mounts: {/w: {source: ./source, access: write}}, rules: {deny: [/w/notes]}}'
    sbxfs reload
    echo classified >>notes
    echo open >>plain
    run -1 sbxfs update s
    contains "$output" "mine: the draft renamed it"
    seq 9 >notes
    sbxfs update s
    equals "$(job 'tail -qn 1 /w/mine /w/moved' | xargs)" "9 open"
}

@test "an update merges nothing that the profile's user may not read into a file of that user" {
    chmod 755 "$T" "$T/work"
    chmod 777 .
    seq 9 | tee notes >plain
    policy <<<'{mounts: {/w: {source: ./source, access: write}}, profiles: {default: {user: nobody, allow: [/w]}}}'
    job 'cd /w; sed -i 1d notes plain'
    chmod 600 notes
    echo classified >>notes
    echo open >>plain
    run sbxfs update s
    lacks "$(job 'cat /w/notes')" classified
    contains "$status $output" "1 sbxfs: conflict: notes: both changed it"
    seq 9 >notes
    sbxfs update s
    equals "$(job 'tail -qn 1 /w/notes /w/plain' | xargs)" "9 open"
}

@test "a checkpoint stores a file once, however many names it has" {
    policy <<<'{mounts: {/w: {source: ./source, access: write}}, profiles: {default: {allow: [/w], limits: {disk: 4M}}}}'
    sum=$(job 'cd /w; head -c 1M /dev/urandom >file; for i in {1..20}; do ln file $i; done; cksum <file')
    sbxfs rewind s 1
    (($(du -sk "$(store)" | cut -f 1) < 2000))
    sbxfs rewind s 2
    equals "$(job 'cksum </w/7; stat -c %h /w/7' | xargs)" "$sum 21"
}

@test "a checkpoint has what is written to a file that has lost the name it was opened by" {
    start_repository
    job 'echo one >opened; ln opened other'
    mount_draft
    exec 5>>../mnt/opened
    rm ../mnt/opened
    sbxfs checkpoint s
    echo two >&5
    exec 5>&-
    sbxfs checkpoint s last
    equals "$(sbxfs diff s@last | tail -n 2 | xargs)" "+one +two"
}

@test "a checkpoint on tmpfs has each store into a mapping, under each of the file's names" {
    mkdir "$T/memory"
    mount -t tmpfs none "$T/memory"
    needs_kernel "user attributes on tmpfs" kernel_is_at_least 6.6
    export SBXFS_STATE_DIR=$T/memory/state
    start_repository
    in_draft 'echo 00 >mapped; ln mapped first; ln mapped second'
    python3 -c '
import mmap, os, subprocess, time
with open("../mnt/mapped", "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
    memory[0:1] = b"1"
    while time.time() < os.fstat(file.fileno()).st_ctime + 0.05:
        time.sleep(0.01)
    subprocess.check_call(["sbxfs", "checkpoint", "s"])
    memory[1:2] = b"2"'
    sbxfs checkpoint s last
    equals "$(sbxfs diff s@last | grep -x '+[0-9]*' | xargs)" "+12 +12 +12"
}
