# `apply --branch` where git does not store what the worktree has: LFS, filters, submodules and
# partial clones.
load drafts

use_lfs() {
    git init -q -b main
    git lfs install --skip-repo >/dev/null
    git lfs track '*.bin' >/dev/null
    head -c 5000 /dev/urandom >old.bin
    git add -A
    git commit -qm start
}

lfs_object() { sha256sum "$1" | sed -E 's|(..)(..)([^ ]*).*|.git/lfs/objects/\1/\2/\1\2\3|'; }

takes_all() {
    run -0 "${user[@]}" sbxfs apply --branch "${1:-taken}" s
    equals "$(grep -v '^made branch' <<<"$output")" ""
    "${user[@]}" sbxfs close s
}

leaves_uncommitted() {
    run -0 "${user[@]}" sbxfs apply --branch "${2:-taken}" s
    contains "$output" "left out: $1 uncommitted change"
    run -1 "${user[@]}" sbxfs close s
}

@test "--branch brings the LFS objects of every new commit, and no others" {
    use_lfs
    seq 1000 >"$T/first"
    seq 2000 >"$T/second"
    seq 3000 >"$T/unused"
    as_ordinary_user
    in_draft 'for version in unused first second; do
            cp "$T/$version" new.bin; git add new.bin; [[ $version = unused ]] || git commit -qm $version
        done; touch new.bin'
    takes_all
    [[ ! -e $(lfs_object "$T/unused") ]]
    as_user git checkout -q taken~
    cmp new.bin "$T/first"
    as_user git checkout -q taken
    cmp new.bin "$T/second"
}

@test "root stores LFS objects as the repository's owner, where lfs.storage says" {
    use_lfs
    git config lfs.storage large
    git lfs install --local >/dev/null
    chown -R nobody:nogroup .
    policy <<<'{mounts: {/w: {source: ./source, access: write}}, profiles: {s: {user: nobody}}}'
    sbxfs run -s s --draft -C /w -- sh -ec 'seq 1000 >new.bin; git add new.bin; git commit -qm work'
    takes_all
    equals "$(find . ! -user nobody)" ""
    seq 1000 | cmp - .git/large/objects/*/*/*
}

@test "--branch refuses an LFS object with other content, and follows no symlink to or from one" {
    use_lfs
    seq 1000 >"$T/content"
    object=$(lfs_object "$T/content")
    in_draft 'cp "$T/content" new.bin; git add new.bin; git commit -qm work'
    refused() {
        run -1 sbxfs apply --branch taken s
        contains "$output" "$1"
        run ! git rev-parse -q --verify taken
        [[ ! -e $object ]]
        run -1 sbxfs close s
    }
    in_draft "tr 1 2 <new.bin >$object"
    refused "is not a file with that hash"
    in_draft "ln -sf $T/content $object"
    refused "is not a file with that hash"
    in_draft "rm $object; cp new.bin $object"
    mkdir "$T/outside"
    mv .git/lfs "$T/lfs"
    ln -s "$T/outside" .git/lfs
    refused "a symlink or a file is on the way"
    equals "$(ls -A "$T/outside")" ""
    rm .git/lfs
    mv "$T/lfs" .git/lfs
    takes_all
    cmp "$object" "$T/content"
}

@test "a file whose LFS object nobody has is not counted as committed" {
    use_lfs
    in_draft 'seq 1000 >new.bin; git add new.bin; git commit -qm work; rm -r .git/lfs/objects/*'
    leaves_uncommitted 1
    contains "$(sbxfs apply --branch again s 2>&1)" "1 LFS object that neither the draft nor the host has"
}

@test "files that git converts count as committed, until they are edited" {
    printf '%s\n' '*.bat eol=crlf' '*.c ident' '*.wide working-tree-encoding=UTF-16LE' >.gitattributes
    echo '*.local text' >"$T/attributes"
    commit_all
    cp "$T/attributes" .git/info/attributes
    work='printf "a\r\n" | tee a.bat a.local >a.txt; echo "\$Id\$" >a.c; printf "a\0" >a.wide
        git add -A 2>/dev/null; git commit -qm work; rm a.c; git checkout -q a.c; touch a.*'
    in_draft "$work"
    takes_all attributes
    git config core.autocrlf true
    in_draft "$work"
    takes_all autocrlf
    equals "$(git cat-file -s autocrlf:a.txt)" 2
    git config core.autocrlf false
    in_draft "$work"'; printf "b\r\n" >a.bat; printf "a\n" >a.txt; chmod +x a.c'
    leaves_uncommitted 3
}

@test "a file that went through a clean filter counts as committed, and the host does not run the filter" {
    echo '*.up filter=upper' >.gitattributes
    commit_all
    git config --global filter.upper.clean "touch $T/ran; tr a-z A-Z"
    git config core.splitIndex true
    # Git rereads a file that is as new as its index.
    work='echo small >a.up; until [[ $T/tick -nt a.up ]]; do touch "$T/tick"; done; git add a.up; git commit -qm work'
    in_draft "$work"
    rm "$T/ran"
    takes_all
    [[ ! -e $T/ran ]]
    equals "$(git show taken:a.up)" SMALL

    in_draft "echo one >other; git add other; $work"
    sbxfs apply s other
    in_draft 'touch "$T/now"; until [[ $T/tick -nt $T/now ]]; do touch "$T/tick"; done; git status >/dev/null'
    takes_all after-apply
    rm other

    in_draft "$work"'; touch -r a.up "$T/times"; echo other >a.up; touch -r "$T/times" a.up'
    rm "$T/ran"
    GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=filter.upper.clean GIT_CONFIG_VALUE_0="touch $T/ran" \
        leaves_uncommitted 1 edited
    [[ ! -e $T/ran ]]
}

@test "what is committed in a submodule or a linked worktree is no leftover" {
    git init -q "$T/library"
    for n in 1 2; do
        echo $n >"$T/library/code"
        git -C "$T/library" add code
        git -C "$T/library" commit -qm "version $n"
    done
    echo one >file
    commit_all
    git -c protocol.file.allow=always submodule add -q "$T/library" lib
    git commit -qm submodule
    touch lib/code
    in_draft 'git status >/dev/null; git -C lib status >/dev/null'
    sbxfs close s
    in_draft 'git -C lib checkout -q HEAD~; git commit -qam downgrade'
    takes_all downgrade
    in_draft 'cd lib; echo 3 >code; mkdir new; echo x >new/x; git add .; git commit -qm inner; cd ..; git commit -qam outer'
    takes_all both
    equals "$(git rev-parse both:lib)" "$(git -C lib rev-parse both)"
    sbxfs run -s s --draft -- sh -ec 'git commit -q --allow-empty -m work; git worktree add -q --detach second'
    takes_all linked
    in_draft 'git -C lib checkout -q HEAD~; git commit -qam downgrade; echo edit >lib/code'
    leaves_uncommitted 1
    sbxfs close --force s

    # The built-in policy does not let a session remove a submodule's .git.
    policy <<<'mounts: {/w: {source: ./source, access: write}}'
    sbxfs run -s s --draft -C /w -- sh -ec 'git rm -q lib; git commit -qm removed'
    takes_all removed
}

@test "--branch works in a partial or shallow clone, fetches nothing, and still refuses a missing object" {
    mkdir kept away
    for n in 1 2; do
        echo "kept $n" >kept/file
        echo "beside $n" >kept/beside
        echo "away $n" >away/file
        git init -q -b main
        git add -A
        git commit -qm "version $n"
    done
    git config uploadpack.allowFilter true
    origin=$PWD
    for option in --filter=blob:none --filter=tree:0 --depth=1; do
        git clone -q --sparse "$option" "file://$origin" "$T/work/clone${option//[^a-z]/}"
        cd "$T/work/clone${option//[^a-z]/}"
        git sparse-checkout set --no-cone /kept/file
        git config remote.origin.uploadpack "touch $T/ran; false"
        sbxfs run -s s --draft -- sh -ec 'echo three >kept/file; git commit -qam work'
        takes_all
        equals "$(git show taken:kept/file)" three
        if [[ $option == *blob:none ]]; then
            # A blob that only older commits have, and that the host was promised.
            sbxfs run -s s --draft -- sh -ec 'tree=$(git ls-tree HEAD~:away | sed s/file/old/ | git mktree --missing)
                git branch old $(git commit-tree -p HEAD -m old $tree)'
            sbxfs apply --branch old --from old s
            sbxfs close s
        fi
        sbxfs run -s s --draft -- sh -ec 'echo four >kept/file; git commit -qam work
            rm -f .git/objects/$(git rev-parse HEAD:kept/file | sed "s|..|&/|")'
        run -1 sbxfs apply --branch broken s
        contains "$output" "cannot make the branch broken"
        git fsck --strict --no-dangling
        [[ ! -e $T/ran ]]
        sbxfs discard s
        sbxfs run -s s -- sh -ec 'tree=$(printf "100644 blob %s\t.git\n" $(git rev-parse HEAD:kept/file) | git mktree)
            git update-ref HEAD $(git commit-tree -p HEAD -m evil $tree)'
        run -1 sbxfs apply --branch evil s
        contains "$output" "hasDotgit"
    done
}
