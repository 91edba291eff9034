# apply --dry-run, --markers and --json.
load drafts

@test "a dry run says what apply would do and changes nothing, while the session is writing" {
    echo one | tee a b >c
    in_draft 'echo two | tee a b >new; rm c'
    before=$(snapshot .)
    exec 7>>../mnt/b
    run -0 sbxfs apply --dry-run s a c new
    equals "$output" $'M\ta\nD\tc\nA\tnew\nwould apply 3 changes; 1 more in the draft'
    exec 7>&-
    equals "$(snapshot .) $(changes)" "$before M a,M b,D c,A new,"
    lacks "$(sbxfs log -s s)" apply

    echo three >b
    run -1 sbxfs apply -n s
    contains "$output" "conflict: b: both changed the same lines"
    run -0 sbxfs apply s a c new
    equals "$output" "applied 3 changes; 1 more in the draft"
}

@test "markers stand where both changed the same lines or made the same file" {
    seq 9 | tee text >old
    in_draft 'sed -i -e s/1/draft/ -e s/9/nine/ text; printf draft >both; mv old new; echo draft >>new'
    sed -i s/1/host/ text
    echo host | tee both >>old
    run -1 sbxfs apply s
    run -0 sbxfs apply --markers --dry-run s
    equals "$(head -1 text)" host
    run -0 sbxfs apply --markers s
    for name in text both new; do
        contains "$output" "conflict: $name: edit the lines between the markers"
    done
    conflict=$'<<<<<<< host\nhost\n=======\ndraft\n>>>>>>> draft'
    equals "$(cat text)" "$conflict"$'\n'"$(seq 2 8)"$'\nnine'
    equals "$(cat both)" "$conflict"
    equals "$(cat new)" "$(seq 9)"$'\n'"$conflict"
    equals "$(echo ./*) $(changes)" "./both ./new ./text "
}

@test "a conflict that cannot have markers refuses the whole apply" {
    echo one | tee text >gone
    printf 'one\0' >binary
    in_draft 'echo draft | tee -a text binary >gone'
    echo host | tee -a text >>binary
    rm gone
    before=$(snapshot .)
    run -1 sbxfs apply --markers s
    contains "$output" "binary: both changed it, and it is not text"
    contains "$output" "gone: the draft changed it, and the host removed it"
    equals "$(snapshot .)" "$before"
    sbxfs apply --markers s text
    grep -qx ======= text
    run -2 sbxfs apply --markers --branch b s
}

@test "apply and discard report in JSON, also a conflict" {
    echo one | tee a b c >d
    in_draft 'echo two | tee a b c >d; echo x >$(printf "odd\033\377")'
    echo host >a
    run -1 --separate-stderr sbxfs apply --json s a b
    equals "$(jq -c '[.applied, .left, .items[].conflict]' <<<"$output")" \
        '[0,null,"both changed the same lines",null]'
    for dry_run in --dry-run --json; do
        sbxfs apply --json --markers $dry_run s a b |
            jq -c '[.session, .dry_run, .applied, .left, (.items[] | .path, .added, .markers)]'
    done >../both
    equals "$(cat ../both)" "$(printf '["s",%s,2,3,"a",4,true,"b",1,false]\n' true false)"
    equals "$(sbxfs apply --json s $'odd\e\377' | jq -r '.items[].path')" 'odd\x1b\xff'
    equals "$(sbxfs discard --json s c)" '{"session":"s","discarded":1,"left":1}'
    equals "$(sbxfs discard --json s)" '{"session":"s","discarded":null,"left":0}'
    equals "$(cat b c d | xargs) $(changes)" "two one one "
}

@test "apply --branch has a dry run and reports in JSON" {
    echo one >a
    commit_all
    tip=$(in_draft 'for n in 2 3; do echo $n >a; git commit -qam $n; done; git rev-parse HEAD')
    run -0 sbxfs apply --dry-run --branch work s
    equals "$output" "would make branch work with 2 commits in $PWD"
    run ! git cat-file -e "$tip"
    run -1 sbxfs close s
    run -1 sbxfs apply --dry-run --branch main s
    equals "$(sbxfs apply --json --branch work s | jq -r '.dry_run, .branches[][]' | xargs)" \
        "false $PWD work $tip 2"
    equals "$(git rev-parse work)" "$tip"
}
