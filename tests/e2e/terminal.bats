# sbxfs run under an interactive shell in a real terminal.
# shellcheck disable=SC2016 # the lines are typed into that shell
load common
load sandbox/common

setup() {
    sandbox_setup
    terminal new-session -d -x 100 -y 50 'PS1="outer> " bash --norc --noprofile' 3>&-
    shows 'outer>'
}

teardown() {
    [[ -n ${BATS_TEST_COMPLETED:-} ]] || terminal capture-pane -p | grep .
    common_teardown
}

terminal() { tmux -S "$T/tmux" -f /dev/null "$@"; }
enter() { terminal send-keys -l "$1" \; send-keys Enter; }
press() { terminal send-keys "$@"; }
has_on_screen() { terminal capture-pane -p | grep -qE -- "$1"; }
shows() { wait_for has_on_screen "$1"; }
is_in_state() { [[ $(ps -o stat= -p "$(pgrep -xf "$2")") == $1* ]]; }

@test "Ctrl-C reaches the command, no process survives, and the terminal is as it was" {
    enter 'stty -g >before; sbxfs run sh -c "setsid sleep 9030 & sleep 9031"; echo status=$?; stty -g >after'
    wait_for is_running 'sleep 9030'
    wait_for is_running 'sleep 9031'
    press C-c
    shows status=130
    is_gone 'sleep 903[01]'
    wait_for test -s after
    cmp before after
}

@test "the command has a terminal of its own, with the caller's size and every change of it" {
    cat >script <<'END'
trap 'echo "now $(stty size)"' WINCH
echo "first $(stty size) $(tty) $(stat -L -c %t:%T /dev/stdin)"
while :; do sleep 9032 & wait; done
END
    enter 'sbxfs run sh script'
    shows '^first 50 100 /dev/console'
    run -1 has_on_screen " $(stat -c %t:%T "$(terminal display -p '#{pane_tty}')")\$"
    terminal resize-window -x 90 -y 40
    shows '^now 40 90'
}

@test "Ctrl-Z stops the command, and bg and fg continue it" {
    enter 'sbxfs run sh -c "sleep 9033; read line; echo got=\$line"'
    wait_for is_running 'sleep 9033'
    press C-z
    shows Stopped
    wait_for is_in_state T 'sleep 9033'
    enter bg
    wait_for is_in_state S 'sleep 9033'
    enter 'echo "sh""ell has the keys"'
    shows '^shell has the keys'
    enter 'fg; echo status=$?'
    kill "$(pgrep -xf 'sleep 9033')"
    shows Terminated
    enter typed
    shows got=typed
    shows status=0
}

@test "a shell in the sandbox controls its own jobs" {
    enter 'SHELL=/bin/bash sbxfs run; echo status=$?'
    enter 'PS1="in""ner> "; sleep 9034'
    wait_for is_running 'sleep 9034'
    press C-z
    shows 'Stopped +sleep 9034'
    shows '^inner>'
    enter fg
    wait_for is_in_state S 'sleep 9034'
    press C-c
    wait_for is_gone 'sleep 9034'
    enter 'exit 9'
    shows status=9
}

@test "a full-screen program draws, and takes single keys" {
    enter 'sbxfs run python3 -c "import curses; print(curses.wrapper(lambda s: (s.addstr(9, 20, \"dr\" \"awn\"), s.getkey())[1]))"'
    shows '^ {20}drawn'
    press Up
    shows KEY_UP
}

@test "in a pipeline the keyboard is left to others until the command asks for it" {
    enter 'sbxfs run sleep 9035 | { read -r line </dev/tty; echo "reader got=$line"; }; echo status=${PIPESTATUS[0]}'
    wait_for is_running 'sleep 9035'
    enter first
    shows 'reader got=first'
    press C-c
    wait_for is_gone 'sleep 9035'
    enter 'echo piped | sbxfs run sh -c "echo as\"\"king >&2; read -r line </dev/tty; echo \$line; cat" | tr a-z A-Z'
    shows ^asking
    enter second
    shows ^SECOND
    shows ^PIPED
}

@test "in the background a command that reads the terminal stops its job until fg" {
    enter 'set -b; sbxfs run sh -c "read -r line; echo got=\$line" &'
    shows Stopped
    enter fg
    wait_for is_in_state S+ 'sbxfs run .*'
    enter typed
    shows got=typed
}

@test "a command cannot type into a terminal" {
    enter 'sbxfs run perl -e "ioctl STDIN, 0x5412, \$key = qq(x) or print qq(\$!\n)"'
    shows '^Operation not permitted'
}

@test "closing the terminal hangs up on the command" {
    enter 'sbxfs run sh -c "trap \"touch hung-up; exit\" HUP; sleep 9036 & wait"'
    wait_for is_running 'sleep 9036'
    terminal kill-server
    wait_for test -e hung-up
    wait_for is_gone 'sleep 9036'
}
