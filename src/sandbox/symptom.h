/*
 * Signs that a failed command has met a refusal of the kernel's, of which nobody tells sbxfs.
 *
 * The seccomp filter cannot report its refusals: a process has room for one listener, which the
 * command may want, and a command's own listener could overrule any answer but a plain error. So
 * the end of a failed command's output is searched for the messages of well-known programs. The
 * command can forge any sign, and gets only a fixed text for it.
 */
#pragma once

#include "sandbox/plan.h"

/* A set of them is a number with the bit 1 << SYMPTOM for each. */
enum symptom {
    SYMPTOM_BUBBLEWRAP,
    SYMPTOM_CHROMIUM,
    SYMPTOM_NAMESPACE, /* of any other program */
    SYMPTOM_READ_ONLY,
    SYMPTOM_NO_ROUTE,
    SYMPTOM_NO_NAME, /* a failed lookup */
    SYMPTOM_COUNT,
};

/* The last bytes of an output. Starts as `= {0}`. */
struct output_tail {
    size_t length;
    char data[16384];
};

void output_tail_add(struct output_tail *tail, const char *data, size_t length);
unsigned symptoms_in_output(const struct output_tail *tail);
/* For a command whose output nobody sees: it may be a program that cannot work in a sandbox. */
unsigned symptoms_of_command(const struct launch_list *argv);

struct sandbox_denial {
    const char *action, *target, *reason, *hint;
};

/* Calls `record` for each of `symptoms` that may be why a command failed. */
void symptoms_explain(unsigned symptoms, const struct plan *plan,
                      void (*record)(void *context, const struct sandbox_denial *denial),
                      void *context);
