/*
 * The relay between the caller's terminal and the sandbox's private one. Keys are passed on raw, so
 * that the private terminal does the echo, Ctrl-C and Ctrl-Z. In a pipeline or in the background,
 * the keyboard is left alone until the command asks for it.
 */
#pragma once

#include <poll.h>
#include <termios.h>

#include "sandbox/launch.h"
#include "sandbox/symptom.h"

struct terminal {
    int outer;  /* the caller's; -1 if it has none, and then every call does nothing */
    int master; /* set it from launch_take_terminal() */
    bool wanted, raw;
    struct termios saved, applied;
    char typed[4096]; /* not yet taken by the private terminal */
    size_t typed_length;
    struct output_tail shown;
};

/* Looks at the standard streams, and fills in `io`, which then points into `terminal`. */
void terminal_open(struct terminal *terminal, struct launch_io *io);
bool terminal_is_foreground(const struct terminal *terminal);
/* Takes the keyboard if it is wanted and can be had. Returns the timeout for polling two `fds`. */
int terminal_prepare_poll(struct terminal *terminal, struct pollfd *fds);
/* Returns false when the caller's terminal has hung up. */
bool terminal_relay(struct terminal *terminal, const struct pollfd *fds);
void terminal_resize(const struct terminal *terminal);
/* Shows the output so far, and restores the caller's modes until the next poll. */
void terminal_release(struct terminal *terminal);
void terminal_close(struct terminal *terminal);
