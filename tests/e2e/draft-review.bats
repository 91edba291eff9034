# sbxfs review in a real terminal.
# shellcheck disable=SC2016 # those lines run in the draft
load drafts

teardown() {
    [[ -n ${BATS_TEST_COMPLETED:-} ]] || screen
    common_teardown
}

terminal() { LC_ALL=C.UTF-8 tmux -u -S "$T/tmux" -f /dev/null "$@"; }
screen() { terminal capture-pane -p "$@"; }
press() { terminal send-keys "$@"; }
has_on_screen() { screen | grep -qE -- "$1"; }
shows() { for pattern; do wait_for has_on_screen "$pattern" || return; done; }

# Starts a shell command, by default the review, in a terminal of 80 by 24.
start() {
    local command=${1:-sbxfs review s}
    ((${#user[@]} == 0)) || command="setpriv --reuid=nobody --regid=nogroup --clear-groups $command"
    [[ -S $T/tmux ]] || terminal new-session -d -x 80 -y 24 cat 3>&-
    terminal respawn-pane -k -c "$PWD" bash -c \
        "stty -g >$T/before; $command; code=\$?; stty -g | cmp - $T/before && echo status=\$code; exec cat"
}

review() {
    start "$@"
    shows 'file 1 of'
}

apply() {
    press a
    shows 'Carry out these decisions'
    press y
    shows status=0
}

@test "files are kept, dropped or left in the draft, and those that can run code are marked" {
    echo one | tee a b >c
    in_draft 'echo two | tee a b >c; echo "rm -r ~" >tidy.sh'
    review
    shows '^> undecided M +a +\+1 -1$' '^  undecided A   ! tidy.sh +\+1$' 'undecided: stays in the draft'
    press y n Tab
    shows '^  keep +M +a' '^  drop +M +b' '! can run code: shell script' '1 keep, 1 drop, 2 undecided'
    press y a
    shows 'Drop: changes to 1 file are removed from the draft' 'You have not opened 2' \
        'tidy.sh: shell script' '^   b$'
    equals "$(cat a) $(changes)" "one M a,M b,M c,A tidy.sh,"
    press y
    shows 'applied 2 changes and dropped 1; 1 undecided in the draft' status=0
    equals "$(cat a b c tidy.sh | xargs) $(changes)" "two one one rm -r ~ M c,"
    equals "$(cat ../mnt/{a,b,c} | xargs)" "two one two"
    contains "$(sbxfs log -s s)" "discard: began, for 1 path"
    run -1 sbxfs close s
}

@test "of one file's hunks, the undecided ones stay in the draft and merge later" {
    seq 60 >text
    in_draft 'sed -i -e s/^10$/kept/ -e s/^12$/split/ -e s/^25$/dropped/ -e s/^40$/later/ text
        chmod +x text'
    sed -i 's/^55$/host/' text
    review "sbxfs review --json s >$T/json"
    press Enter
    shows '^>@@ undecided$' 'Mode 644 => 755' '^ -10$' '^ \+kept$' 'hunk 1 of 4'
    press n s
    shows 'hunk 2 of 5'
    press y Tab n
    shows '^>@@ undecided at line 40'
    apply
    equals "$(grep '[a-z]' text | xargs) $(stat -c %a text ../mnt/text | xargs)" "kept host 644 644"
    equals "$(grep '[a-z]' ../mnt/text | xargs)" "kept split later"
    equals "$(sbxfs diff s 2>&1 | grep -E '^[-+][^-+]|conflict' | xargs -d '\n')" "-12 +split -40 +later"
    equals "$(jq -c '[.applied, .dropped, .left, (.items[] | .path, .kept, .dropped, .undecided)]' "$T/json")" \
        '[1,1,1,"text",1,2,2]'
    sed -i 's/^kept$/edited/' text
    sbxfs run -s s --draft --pin -- true
    sbxfs update s
    equals "$(grep '[a-z]' ../mnt/text | xargs)" "edited split later host"
    sbxfs apply s
    equals "$(grep '[a-z]' text | xargs) $(wc -l <text)" "edited split later host 60"
}

@test "undo brings back the files and hunks that a review has dropped" {
    seq 60 >text
    in_draft 'sed -i -e s/^10$/kept/ -e s/^25$/dropped/ -e s/^40$/later/ text; echo new >a'
    patch=$(sbxfs diff s)
    review
    press n Enter
    shows 'hunk 1 of 3'
    press y n
    apply
    equals "$(grep -h '[a-z]' text ../mnt/* | xargs)" "kept kept later"
    in_draft 'echo more >>text'
    run -1 sbxfs undo
    contains "$output" "source/text: changed in the draft since"
    in_draft 'sed -i /more/d text'
    sbxfs undo
    equals "$(sbxfs diff s)" "$patch"
}

@test "undo takes back what was kept and what was dropped, in a pinned draft too" {
    seq 40 | tee text >dropped
    for flag in --draft --pin; do
        sbxfs run -s s --draft "$flag" -- true
        in_draft 'sed -i -E "s/^(10|20|30)$/draft&/" text dropped; echo x >new'
        sed -i "s/^40/&$flag/" text
        before=$(snapshot . && snapshot ../mnt && sbxfs diff s)
        review
        press n y Enter y n
        shows 'hunk 3 of 3'
        apply
        equals "$(grep -h 'draft[0-9]' ./* ../mnt/* | xargs) $(cat new)" "draft10 draft10 draft30 x"
        sbxfs undo
        equals "$(snapshot . && snapshot ../mnt && sbxfs diff s)" "$before"
    done
}

@test "a conflict shows both sides, and either or both can be chosen, or it stays a conflict" {
    seq 40 >text
    in_draft 'sed -i -E "s/^(5|15|25|35)$/draft&/" text'
    sed -i -E 's/^(5|15|25|35)$/host&/' text
    review
    shows '^> undecided M  C  text' 'conflict: both changed the same lines'
    press Y
    shows 'are still undecided' '0 keep'
    press y
    shows 'The host has' '^\|-host5$' '^\|=5$' '^\|\+draft5$'
    press y n b
    shows 'hunk 4 of 4'
    apply
    equals "$(grep '[a-z]' text | xargs)" "draft5 host15 host25 draft25 host35"
    run -1 sbxfs apply s
    review
    press Enter
    shows 'hunk 1 of 1' '^\|-host35$' '^\|\+draft35$'
    press y
    apply
    equals "$(grep '[a-z]' text | xargs) $(changes)" "draft5 host15 host25 draft25 draft35 "
    sbxfs close s
}

@test "a pinned draft whose host has moved keeps its own view, less what was dropped" {
    seq 60 | tee text settled moved >dropped
    commit_all
    sbxfs run -s s --draft --pin -- true
    in_draft 'sed -i -e s/^10$/kept/ -e s/^25$/dropped/ text settled dropped; echo x >new
        mv moved renamed; echo later | tee -a text >>renamed; git add -A; git commit -qm work'
    sed -i -e 's/^50$/host/' text settled moved dropped
    sed -i 's/^25$/clash/' settled
    echo host >added
    git add -A && git commit -qm host
    review
    shows 'file 1 of 5' 'M  C  settled'
    press Enter N n y Tab ']' y n y n
    shows '^text ' 'hunk 3 of 3'
    apply
    words() { grep -H '[a-z]' ./* | xargs; }
    equals "$(words)" "./added:host ./dropped:host ./renamed:host ./settled:kept ./settled:clash \
./settled:host ./text:kept ./text:host"
    equals "$(cd ../mnt && words)" "./renamed:later ./settled:kept ./text:kept ./text:later"
    equals "$(changes)" "M renamed,M text,"
    sbxfs discard s renamed
    equals "$(cat ../mnt/renamed)" "$(seq 60)"
    sbxfs apply s
    equals "$(grep '[a-z]' text | xargs)" "kept host later"
    in_draft 'git fsck --no-progress; git status --short' >../status
    equals "$(xargs <../status)" "M dropped D new M renamed M settled M text"
}

@test "a conflict that is not about lines is decided as a whole" {
    mkdir dir
    echo one | tee gone removed >dir/file
    printf 'one\0' >binary
    in_draft 'echo draft | tee -a binary both >gone; rm -r removed dir; echo draft >dir'
    echo host | tee -a binary both removed >dir/new
    rm gone
    review
    press Enter
    shows 'Conflict: both changed it, and it is not text' 'The content is binary' 'a file of 9 bytes'
    press y
    shows 'both made it' '^\|-host$' '^\|\+draft$'
    press n y
    shows 'cannot be kept'
    press ']]y'
    shows 'the draft removed it, and the host changed it'
    press y a
    shows 'in place of what the host has changed'
    press y
    shows status=0
    equals "$(tr -d '\0' <binary) $(cat both gone dir/* | xargs) $(echo *)" \
        "onedraft host draft one host binary both dir gone"
    equals "$(changes)" "T dir,D dir/file,"
}

@test "nothing is applied or dropped that has changed since it was shown" {
    seq 9 | tee a b c d >e
    in_draft 'sed -i s/1/one/ a b c d e'
    review
    press y n y y a
    shows 'Carry out'
    in_draft 'touch -r a ../time; printf two | dd of=a conv=notrunc status=none; touch -r ../time a
        echo more >>b; echo unseen >new'
    sed -i s/9/host/ c
    before=$(snapshot . && snapshot ../mnt)
    press y
    shows 'nothing was applied: 3 of the files'
    equals "$(snapshot . && snapshot ../mnt)" "$before"
    press Enter
    shows 'undecided M \* +a' 'undecided M \* +b' 'undecided M \* +c' 'keep +M +d' 'A \* +new'

    in_draft 'echo later >>e; echo unseen >newer'
    press Enter
    shows 'That file has changed meanwhile'
    apply
    equals "$(head -qn1 ./* | xargs) $(changes)" "1 1 1 one 1 M a,M b,M c,M e,A new,A newer,"
}

@test "while a person reads, the session can write and other commands can apply" {
    in_draft 'echo one | tee a b >c'
    review
    press y
    shows '1 keep'
    exec 7>>../mnt/c
    press a y
    shows 'has a file of its draft open for writing' 'Your decisions still stand'
    exec 7>&-
    sbxfs apply s b
    press Enter r
    shows 'of 2' '1 keep'
    apply
    equals "$(echo *) $(changes)" "a b A c,"
}

@test "renames, directories, symlinks and changes of type follow the decisions, for an ordinary user" {
    mkdir -p old gone swap
    seq 30 | tee moved old/a old/b gone/a gone/b >swap/a
    as_ordinary_user
    in_draft 'mv old new; rm -r gone swap; echo file >swap; ln -s /etc link; mkdir -p made/x made/y
        touch made/x/a made/y/a secret; chmod 0 secret; mv moved renamed
        sed -e s/^2$/kept/ -e s/^20$/later/ renamed >/dev/shm/$$; cat /dev/shm/$$ >renamed; rm /dev/shm/$$'
    review
    shows 'R +old/a => new/a' 'A   ! link' 'T +swap'
    press y n Enter
    shows 'if it is kept: a symlink' '^\|\+/etc$'
    press y y n y q j Enter
    shows 'Rename moved => renamed'
    press Tab y q j y n
    shows 'decided together' 'drop +T +swap' 'drop +D +swap/a' 'by hunk +R'
    apply
    equals "$(find ./* | sort | xargs)" "./gone ./gone/b ./link ./made ./made/x ./made/x/a ./new \
./new/a ./old ./old/b ./renamed ./secret ./swap ./swap/a"
    equals "$(grep '[a-z]' renamed) $(changes)" "kept R old/b new/b,M renamed,"
    as_user sbxfs apply s
    equals "$(grep '[a-z]' renamed | xargs) $(echo ./*/)" "kept later ./gone/ ./link/ ./made/ ./new/ ./swap/"
    equals "$(changes)" ""
}

@test "no name or content can drive the terminal or hide, and long lines wrap" {
    in_draft 'name=$(printf "a\033]2;owned\007\342\200\256\377\nb")
        printf "\033[2Jx\ry \342\200\256z \342\200\213 \377 e\314\201\n" >"$name"
        { printf "日本語%.0s" {1..20}; printf "%0300d" 0; echo tail; } >>"$name"
        touch "$(printf "%0200d" 1 | tr 0 b)"; truncate -s 1T huge'
    review
    shows '"a\\033\]2;owned\\007\\342\\200\\256\\377\\nb"' ' b+\.\.\.b+1$' 'huge +large'
    press Enter
    shows '\+\\x1b\[2Jx\\x0dy <U\+202E>z <U\+200B> \\xff e'$'\xcc\x81$' '^\|\+(日本語){12}日本$' '^\|\\0+tail$'
    lacks "$(terminal display -p '#{pane_title}')" owned
    press ']]'
    shows 'too large to show'

    review 'LC_ALL=C sbxfs review s'
    press Enter
    shows '<U\+65E5><U\+672C>'
}

@test "the screen follows the terminal's size, and no key counts while it is too small" {
    in_draft 'printf "%060d\n" 7 >file; seq 100 >>file'
    review
    press Enter
    shows '^\|\+0{59}7$' 'more rows below'
    terminal resize-window -x 33 -y 12
    shows '^\|\\0{29}7$' 'y keep n drop q list \? help'
    press G
    shows '^\|\+100$'
    terminal resize-window -x 26 -y 3
    shows 'too small'
    press y a y C-c
    shows status=130
    equals "$(changes)" "A file,"
}

@test "the diff is coloured, unless NO_COLOR is set" {
    echo old >file
    in_draft 'echo new >file'
    review
    press Enter
    shows '\+new'
    screen -e | grep -qP '\e\[31m(\e\[49m)?-old'
    screen -e | grep -qP '\e\[32m(\e\[49m)?\+new'
    review 'NO_COLOR=1 sbxfs review s'
    press Enter
    shows '\+new'
    run -1 grep -P '\e\[3[0-8]' <(screen -e)
}

@test "quitting and Ctrl-C change nothing, and leave the terminal as it was" {
    in_draft 'echo new >file'
    review
    press a
    shows 'Nothing is decided yet'
    press n '?'
    shows 'undecided  stays in the draft'
    press q q
    shows 'Quit without applying'
    press y
    shows 'nothing was applied or dropped' status=0
    review
    press y a C-c
    shows 'nothing was applied or dropped' status=130
    equals "$(ls) $(changes)" " A file,"
}

@test "thousands of files can be paged through and kept at once" {
    in_draft 'mkdir many; cd many; seq -w 2000 | xargs touch; cd ..; echo x >other'
    review 'sbxfs review s many'
    press Space
    shows 'file 22 of 2000'
    press G n Y
    shows '^> drop +A +many/2000' '1999 keep, 1 drop'
    apply
    equals "$(find many -type f | wc -l) $(changes)" "1999 A other,"
}

@test "without a terminal that it can draw on, review names diff and apply" {
    in_draft 'echo new >file'
    run -1 sbxfs review s </dev/null
    contains "$output" "review needs a terminal; use sbxfs diff s to read the draft, and sbxfs apply s"
    for name in dumb unheard-of; do
        start "TERM=$name sbxfs review s"
        shows "cannot draw on a terminal of type \"$name\"; use sbxfs diff" status=1
    done
    sbxfs discard s
    start
    shows 'nothing to review' status=0
}

# SEED=N tries other cases, and CASES=N more of them.
check_cases() {
    local cases=${CASES:-10}
    mount_draft
    "${user[@]}" python3 -B "$SBXFS_SOURCE/tests/e2e/drafts/random_review.py" \
        "$(((2 * ${SEED:-0} + $1) * cases))" "$cases" "${@:2}" | sed 's/^/# /' >&3
    ((PIPESTATUS[0] == 0))
}

@test "random decisions on random drafts lose nothing, and cause no conflict" {
    check_cases 0
}

@test "nor do an ordinary user's on random pinned drafts" {
    as_ordinary_user
    check_cases 1 pinned
}
