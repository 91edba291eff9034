/* Commands and their flags as tables, from which parsing, --help and completions all come. */
#pragma once

#include <stdio.h>

#include "base/error.h"

enum {
    EXIT_REFUSED = 1,
    EXIT_USAGE = 2,
};

struct flag {
    const char *name;  /* the long form, without dashes; NULL ends a table */
    char letter;       /* the short form, or 0 */
    const char *value; /* what --help calls its value; NULL if it takes none */
    const char *help;
};

struct given_flag {
    const struct flag *flag;
    const char *value; /* "" if it takes none */
};

/* A parsed command line. Everything points into the process's argv. */
struct arguments {
    const struct command *command;
    char **argv; /* the whole line, as main() got it */
    struct given_flag *flags;
    size_t flag_count;
    char **operands; /* NULL-terminated */
    int operand_count;
};

struct command {
    const char *name;     /* may be two words: "hub serve" */
    const char *operands; /* for the usage line: "SESSION [PATH]..." */
    const char *summary;  /* one line, lower case, no full stop */
    const char *details;  /* more text for --help, or NULL */
    const struct flag *flags;
    int min_operands;
    int max_operands;                          /* -1 for any number */
    bool operands_end_flags;                   /* for commands that take another command */
    int (*main)(const struct arguments *args); /* returns the exit code */
};

/*
 * Parses argv[first] onwards, answers --help and usage errors, and otherwise calls `main`.
 * Returns the exit code.
 */
int command_run(const struct command *command, int (*main)(const struct arguments *), int argc,
                char **argv, int first);
/* How many words of argv[1...] spell the command's name; 0 if they do not. */
int command_match(const struct command *command, int argc, char **argv);

/* The last value given for the flag `name` ("" if it takes none), or NULL if it was not given. */
const char *arguments_get(const struct arguments *args, const char *name);
/* Each value of a repeated flag in turn, then NULL. Start with *cursor = 0. */
const char *arguments_next(const struct arguments *args, const char *name, size_t *cursor);

/* Reports a usage error with a pointer to --help, and returns EXIT_USAGE. */
int command_usage_error(const struct arguments *args, const char *format, ...) printf_like(2, 3);
/* Reports `err`, and returns EXIT_REFUSED. */
int command_fail(const struct error *err);
/* Writes out stdout, and returns `code`, or EXIT_REFUSED if that is 0 and output was lost. */
int command_finish(int code);

#define FLAG_POLICY                                                                                \
    {                                                                                              \
        "policy", 'p', "POLICY", "the policy file (default: $SBXFS_POLICY, else the built-in one)" \
    }
#define FLAG_JSON                                                                                  \
    {                                                                                              \
        "json", 0, NULL, "print JSON"                                                              \
    }
