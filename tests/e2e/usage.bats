# The command line as a whole. Help, manual and completions must agree with the command tables.
load common

commands() { sbxfs --help | sed -nE 's/^  (hub [a-z-]+|[a-z-]+) .*/\1/p'; }

# shellcheck disable=SC2086 # a command's name may be two words
options_of() { sbxfs $1 --help | sed -nE '/^Options:/,$ s/^  ((-.), |    )(--[a-z-]+).*/\3 \2/p'; }
flags_of() { options_of "$1" | cut -d ' ' -f 1 | sort; }

# Each prints what its shell offers for the last word of a line.
offers_bash() {
    # shellcheck source=/dev/null
    source "$SBXFS_BUILD/completions/bash/sbxfs"
    read -ra COMP_WORDS <<<"$1"
    [[ $1 != *' ' ]] || COMP_WORDS+=('')
    COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
    _sbxfs
    printf '%s\n' "${COMPREPLY[@]}" | sort -u
}

offers_fish() {
    fish --no-config -c 'source $argv[1]; complete -C $argv[2]' \
        "$SBXFS_BUILD/completions/fish/sbxfs.fish" "$1" | cut -f 1 | sort -u
}

# zsh completes only at a terminal. Its compadd is wrapped to write down the matches.
offers_zsh() {
    cat >"$T/.zshrc" <<'ZSH'
fpath=($SBXFS_BUILD/completions/zsh $fpath)
autoload -U compinit && compinit -u -d $T/zcompdump
compadd() {
    local -a matches
    [[ " ${@[1,${@[(i)(-|--)]}]} " == *' -'[OAD]' '* ]] || builtin compadd -O matches "$@"
    print -l -- $matches >>$T/matches
    builtin compadd "$@"
}
finish() { zle complete-word; : >$T/finished; }
zle -N finish && bindkey '^I' finish
ZSH
    rm -f "$T/matches" "$T/finished"
    { printf '%s\t' "$1" && wait_for test -e "$T/finished" && printf '\025exit\n'; } |
        ZDOTDIR=$T script -qc 'zsh -d -i' /dev/null >/dev/null
    grep . "$T/matches" | sort -u
}

@test "an unknown command is a usage error" {
    run -2 sbxfs nonsense
    contains "$output" 'unknown command "nonsense"'
    run -2 sbxfs complotions
    contains "$output" 'did you mean "completions"?'
}

@test "output that cannot be written is a failure" {
    run -1 sh -c 'sbxfs --help >/dev/full'
    contains "$output" "No space left"
}

@test "every command has help, and refuses an unknown option" {
    while read -ra command; do
        run -0 sbxfs "${command[@]}" --help
        contains "$output" "usage: sbxfs ${command[*]}"
        run -2 sbxfs "${command[@]}" --no-such-option
        contains "$output" "unknown option --no-such-option"
    done < <(commands)
}

@test "bash, zsh and fish complete the names of commands" {
    for shell in bash zsh fish; do
        equals "$("offers_$shell" 'sbxfs ')" "$(commands | cut -d ' ' -f 1 | sort -u)"
        equals "$("offers_$shell" 'sbxfs hub ')" "$(commands | sed -n 's/^hub //p' | sort)"
    done
}

@test "bash and fish complete each command's own options" {
    while read -r command; do
        for shell in bash fish; do
            equals "$("offers_$shell" "sbxfs $command --")" "$(flags_of "$command")"
        done
    done < <(commands)
}

@test "zsh completes a command's own options" {
    for command in run log 'hub enrol'; do
        equals "$(offers_zsh "sbxfs $command --")" "$(flags_of "$command")"
    done
}

@test "the manual has every command, and names each of its options" {
    manual=$SBXFS_SOURCE/man
    equals "$(sed -nE 's/^\*sbxfs ([a-z ]+)\*( .*)?$/\1/p' "$manual/sbxfs.1.scd" | sort -u)" \
        "$(commands | sort)"
    while read -r command; do
        entry=$(awk -v start="*sbxfs $command" '/^(\*sbxfs |#)/ { mine = index($0, start) == 1 } mine' \
            "$manual"/sbxfs{.1,-protocol.7}.scd)
        while read -r long short; do
            [[ $long =~ ^--(help|policy|json)$ || $entry =~ [*\ ](${short:-$long})\* ]] ||
                contains "$entry" "$long*"
        done < <(options_of "$command")
    done < <(commands)
}
