# The owner's git settings in a sandbox, and repositories with parts outside it.
load common

setup() {
    common_setup
    git init -q -b main
    echo one >notes
    git add notes
    git commit -qm one
}

inside() { sbxfs run "${flags[@]}" -- bash -ec "$1"; }
settings() { cat >>~/.gitconfig; }

@test "the owner's ignore list, attributes, template and aliases apply, with and without a draft" {
    mkdir -p ~/.config/git
    echo private >~/.config/git/ignore
    echo '*.txt text' >~/.config/git/attributes
    echo 'From the template' >~/template
    printf '\xef\xbb\xbf[Alias]\r\nstaged = diff --cached --name-only\r\n[pull]\r\nrebase\r\n' \
        >~/.config/git/config
    printf '[commit]\ntemplate = ~/template\n' | settings
    touch private
    for draft in --draft --quiet; do
        flags=("$draft")
        run -0 --separate-stderr inside 'git clean -fdq; ls private; printf "a\r\n" >a.txt
            git add -A; git staged; git cat-file -s :a.txt; git config --bool pull.rebase
            GIT_EDITOR="sed -i 1s/$/!/" git commit -q; git log -1 --format=%s'
        equals "$output" $'private\na.txt\n2\ntrue\nFrom the template!'
    done
}

@test "no credential in git's settings reaches the sandbox" {
    settings <<'END'
[credential]
helper = "!echo password=LEAK"
[http "https://example.invalid"]
extraHeader = X-Key: LEAK
cookieFile = /LEAK
sslKey = /LEAK
postBuffer = 77
[http]
proxy = http://me:LEAK@proxy.invalid
[url "https://me:LEAK@example.invalid/"]
insteadOf = a:
[url "https://LEAK0123456789abcdef@example.invalid/"]
insteadOf = b:
[url "https://example.invalid/"]
insteadOf = c:
[url "https://me:$LEAK@example.invalid/"]
insteadOf = d:
[remote "quote"]
url = https://me:it'sLEAK@example.invalid/
[sendemail]
smtpPass = LEAK
[github]
token = LEAK
[unheard-of]
word = LEAK
switch = true
[lfs]
url = https://me:LEAK@example.invalid/
[filter "crypt"]
clean = crypt --password LEAK
[alias]
one = "!curl -H 'Authorization: token LEAK' example.invalid"
two = "!API_TOKEN=LEAK deploy"
three = "!deploy ghp_LEAK01234567"
four = "!curl -u me:LEAK example.invalid"
kept = "!TOKEN=$TOKEN git push git@example.invalid:a HEAD:@{u}"
END
    printf '[http]\nextraHeader = LEAK\n[credential]\nhelper = cache\n[site]\nname = a\n' >"$T/system"
    export GIT_CONFIG_SYSTEM=$T/system GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=http.extraHeader \
        GIT_CONFIG_VALUE_0=LEAK
    flags=(--net host)
    run -0 inside 'git config --list; env; cat /etc/gitconfig ~/.gitconfig /run/sbxfs/git/*'
    lacks "$output" LEAK
    for kept in postbuffer=77 insteadof=c: switch=true 'kept=!TOKEN' helper=cache site.name=a; do
        contains "$output" "$kept"
    done
    run -1 inside 'git one'
    contains "$output" "this alias seems to hold a credential"
}

@test "settings rank as they do outside, and a subsection is not its section" {
    printf '[user "work"]\nname = Work\n[core]\nabbrev = 9\n[pull]\nff = only\n' >"$T/global"
    printf '[core]\nabbrev = 8\n[push]\ndefault = current\n[user]\nname = System\n' >"$T/system"
    git config pull.ff true
    git config merge.ff true
    export GIT_CONFIG_GLOBAL=$T/global GIT_CONFIG_SYSTEM=$T/system GIT_CONFIG_COUNT=1 \
        GIT_CONFIG_KEY_0=Merge.FF GIT_CONFIG_VALUE_0=only
    ask='for key in user.name core.abbrev push.default pull.ff merge.ff; do git config $key; done'
    equals "$(inside "$ask" | xargs)" "System 9 current true only"
    equals "$(inside "$ask")" "$(bash -c "$ask")"
}

@test "conditional includes hold where they do outside, also at another path and for another user" {
    git remote add origin https://example.invalid/team/a
    mkdir sub && git -C sub init -q
    ln -s work "$T/link"
    for name in here inner link other branch remote; do
        printf '[alias]\n%s = status\n' $name >~/$name.inc
    done
    settings <<END
[includeIf "gitdir/i:$T/W*K/"]
path = here.inc
[includeIf "gitdir:work/sub/"]
path = ~/inner.inc
[includeIf "gitdir:$T/link/.git"]
path = link.inc
[includeIf "gitdir:/project/"]
path = other.inc
[includeIf "onbranch:topic"]
path = branch.inc
[includeIf "hasconfig:remote.*.url:https://example.invalid/team/**"]
path = remote.inc
END
    ask='aliases() { git "$@" config --name-only --get-regexp ^alias | cut -d. -f2 | xargs; }
        aliases; aliases -C sub; git checkout -qb topic; aliases; git checkout -q main
        git update-ref -d refs/heads/topic; grep -rh other /run/sbxfs/git || true'
    expected=$'here link remote\nhere inner\nhere link branch remote'
    equals "$(inside "$ask")" "$expected"
    policy <<<'{mounts: {/project: {source: ., access: write}}, profiles: {default: {user: nobody}}}'
    chown -R nobody .git sub
    equals "$(inside "$ask")" "$expected"
}

@test "the settings reach a git from another prefix, one without the system's, exec and mcp" {
    git config --global alias.who 'config user.name'
    equals "$(inside 'GIT_CONFIG_NOSYSTEM=1 git who; HOME=/tmp git config user.name')" $'Test\nTest'
    equals "$(sbxfs ctl '{"op":"exec","argv":["git","who"]}' | jq -r .result.stdout)" Test
    contains "$(printf '%s\n' '{"jsonrpc":"2.0","id":1,"method":"initialize","params":{}}' \
        '{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"run","arguments":{"command":"git who"}}}' |
        sbxfs mcp)" Test
    use_new_git
    flags=(--read /opt/sbxfs-test/git)
    equals "$(inside 'git --version; git who')" "$(git --version)"$'\nTest'
}

@test "a session's own global settings last and win, and the owner's later ones still arrive" {
    give_to_user
    job() { as_user sbxfs run -s s -- bash -ec "$1"; }
    job 'git config --global user.name Job'
    printf '[user]\nname = New\nemail = new@example.invalid\n' | settings
    equals "$(job 'git config user.name; git config user.email')" $'Job\nnew@example.invalid'
    job 'printf "[core]\nabbrev = 9\n" >~/.gitconfig'
    equals "$(job 'git config core.abbrev; GIT_CONFIG_NOSYSTEM=1 git config user.name')" $'9\nNew'
    lacks "$(cat ~/.gitconfig)" Job
}

@test "the settings arrive when the session's config cannot include them" {
    git config --global alias.who 'config user.name'
    cp ~/.gitconfig "$T/before"
    equals "$(sbxfs run --env HOME="$PWD" git who)" Test
    run -1 sbxfs run --env GIT_CONFIG_GLOBAL=/dev/null git config alias.who
    equals "$(sbxfs run --write ~/.gitconfig git who)" Test
    cmp ~/.gitconfig "$T/before"
    [[ ! -e .gitconfig ]]
    sbxfs run -s s sh -c 'touch ~/own; ln -sf own ~/.gitconfig'
    equals "$(sbxfs run -s s git who)" Test
}

@test "a file that git's settings name reveals nothing hidden, and nothing that a job chose" {
    echo LEAK >.env
    echo LEAK >"$T/outside"
    printf '[alias]\nx = LEAK\n' | tee .env.git >"$T/outside.inc"
    echo kept >ignore
    ln -s "$PWD/ignore" ~/ignore
    settings <<END
[core]
excludesFile = ~/ignore
attributesFile = $PWD/.env
[include]
path = $PWD/.env.git
path = $PWD/shared.inc
END
    policy <<<'{mounts: {/project: {source: ., access: write}}, rules: {hide: [".env*"]}}'
    inside "git check-ignore kept; ln -sf $T/outside ignore
        printf '[commit]\ntemplate = $T/outside\n[include]\npath = $T/outside.inc\n[core]\nabbrev = 9\n' >shared.inc"
    run -0 inside 'git config --list; cat /run/sbxfs/git/*'
    lacks "$output" LEAK
    contains "$output" core.abbrev=9
    contains "$output" "goes without $T/outside: settings that a session can change name it"
    contains "$output" "mount $T/outside.inc at that same path"
    policy <<<"{mounts: {/project: {source: ., access: write}, $T/outside.inc: {source: $T/outside.inc}}}"
    sed -i /.env/d ~/.gitconfig
    equals "$(sbxfs run git config alias.x)" LEAK
}

@test "a symlink that a job left in one project brings no file into another" {
    echo LEAK >"$T/outside"
    echo kept >ignore
    ln -s "$PWD/ignore" ~/ignore
    git config --global core.excludesFile ~/ignore
    git init -q ~
    git init -q "$T/second"
    equals "$(cd "$T/second" && inside 'git check-ignore kept')" kept
    inside "ln -sf $T/outside ignore"
    cd "$T/second"
    run -0 inside 'cat /run/sbxfs/git/*'
    lacks "$output" LEAK
    contains "$output" "goes without $HOME/ignore: a symlink in the way"
}

@test "settings that a job wrote cannot swell without limit outside the sandbox" {
    git config --global include.path "$PWD/shared.inc"
    policy <<<'{mounts: {/project: {source: ., access: write}}}'
    inside 'printf "[color \"%020000d\"]\n" 0 | tr 0 - >shared.inc; yes a | head -n 1000 >>shared.inc'
    run -0 --separate-stderr inside 'cat /run/sbxfs/git/* | wc -c; git config user.name'
    ((lines[0] < 200000))
    equals "${lines[1]}" Test
    # shellcheck disable=SC2154 # run sets it
    contains "$stderr" "goes without the rest of $PWD/shared.inc"
}

@test "a run keeps its --read ~/.gitconfig when another run of the session starts" {
    # shellcheck disable=SC2016 # for the shell in the sandbox
    sbxfs run -s s --read ~/.gitconfig sh -c \
        ': >started; until [ -e go ]; do sleep 0.02; done; cat ~/.gitconfig >seen' 3>&- &
    wait_for test -e started
    equals "$(sbxfs run -s s git config user.name)" Test
    touch go
    wait $!
    cmp seen ~/.gitconfig
}

@test "run says that commits are unsigned and hooks did not run, only after a commit" {
    install -D /bin/false ~/hooks/pre-commit
    printf '[commit]\ngpgSign\n[core]\nhooksPath = ~/hooks\n' | settings
    equals "$(inside 'git status --short' 2>&1)" ""
    run -0 inside 'git commit -q --allow-empty -m two'
    contains "$output" "git does not sign commits in the sandbox"
    contains "$output" "ran none of your hooks in $HOME/hooks (core.hooksPath); add --read $HOME/hooks"
    equals "$(sbxfs run -q git commit -q --allow-empty -m three 2>&1)" ""
    run -1 sbxfs run --read ~/hooks git commit -q --allow-empty -m four
    lacks "$output" hooks
    equals "$(git log -1 --format=%s)" three
}

@test "a filter whose program the sandbox lacks stores nothing, and a missing pager is left out" {
    install -D /dev/stdin ~/bin/upper <<<$'#!/bin/sh\ntr a-z A-Z'
    PATH=~/bin:$PATH
    printf '[filter "upper"]\nclean = upper\nrequired = false\n[core]\npager = upper\n' | settings
    echo '*.up filter=upper' >.gitattributes
    echo text >a.up
    run -128 inside 'git config core.pager && exit; git add a.up'
    contains "$output" "filter upper fails in the sandbox, which lacks its program; add --read $HOME/bin/upper"
    equals "$(git ls-files)" notes
    flags=(--read ~/bin/upper)
    equals "$(inside 'git add a.up; rm a.up; git checkout -q a.up; cat a.up; git config core.pager')" \
        $'TEXT\nupper'
    install -D /bin/true ~/.cargo/bin/cargo
    install -D /bin/cat ~/.cargo/bin/delta
    git config --global core.pager delta
    PATH=~/.cargo/bin:$PATH
    run -1 sbxfs run git config core.pager
    equals "$(sbxfs run --with rust git config core.pager)" delta
}

@test "Git LFS stores pointers and restores content without a denial" {
    export GIT_CONFIG_NOSYSTEM=1
    git lfs install
    git lfs track '*.bin'
    for draft in --draft ""; do
        flags=(${draft:+"$draft" -s s})
        run -0 inside 'seq 9999 >a.bin; git add -A; git commit -qm two; rm a.bin
            git checkout -q a.bin; git cat-file -p :a.bin | head -n 1; tail -n 1 a.bin'
        equals "$output" $'version https://git-lfs.github.com/spec/v1\n9999'
    done
}

@test "a rewrite from HTTPS to SSH is left out where only HTTPS can work" {
    git config --global url.git@example.invalid:.insteadOf https://example.invalid/
    ask=(git ls-remote --get-url https://example.invalid/a)
    equals "$(sbxfs run "${ask[@]}")" git@example.invalid:a
    equals "$(sbxfs run --net example.invalid "${ask[@]}")" https://example.invalid/a
}

@test "a separate git directory is not mounted until it names its worktree, as run advises" {
    git clone -q --separate-git-dir "$T/apart.git" . "$T/a part"
    cd "$T/a part"
    run -128 inside 'git status'
    contains "$output" "git will not find its directory $T/apart.git"
    eval "$(sed -n 's/.*, run: //p' <<<"$output")"
    equals "$(inside 'git commit -q --allow-empty -m two' 2>&1)" ""
    run -1 inside "touch $T/apart.git/hooks/pre-commit"
    sbxfs run --draft -s s sh -ec 'echo more >>notes; git commit -qam three'
    contains "$(sbxfs diff s)" +more
    sbxfs apply --branch work s
    equals "$(git log --format=%s work | xargs)" "three two one"
    equals "$(git log -1 --format=%s)" two
}

@test "borrowed objects are not mounted until the owner adds the flags that run advises" {
    git clone -q --shared . "$T/middle"
    git clone -q --shared "$T/middle" "$T/borrower"
    cd "$T/borrower"
    echo "$HOME" >>.git/objects/info/alternates
    run -128 inside 'git log'
    read -ra flags < <(sed -n 's/.*its history, add //p' <<<"$output")
    equals "${flags[*]}" "--read $T/middle/.git/objects --read $T/work/.git/objects"
    equals "$(inside 'git log --format=%s 2>/dev/null' 2>&1)" one
    sbxfs run --draft -s s "${flags[@]}" sh -ec 'echo more >>notes; git commit -qam two'
    contains "$(sbxfs diff s)" +more
    sbxfs apply --branch work s
    equals "$(git log --format=%s work | xargs)" "two one"
    sed -i '$d' .git/objects/info/alternates
    git commit -q --allow-empty -m host
    run -1 sbxfs update s
    contains "$output" "first copy them: git repack -a -d"
    git repack -qad
    sbxfs update s
    equals "$(sbxfs run -s s "${flags[@]}" git log --format=%s | xargs)" "two host one"
}
