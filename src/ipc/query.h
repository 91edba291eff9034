/*
 * A question about a workspace that another of sbxfs's programs answers, because that has the
 * libraries for it, or because the work may never end. The program is started as
 * `PROGRAM NAME WORKSPACE...`, reads one JSON value on stdin, and writes one object on stdout.
 */
#pragma once

#include "base/json.h"
#include "ipc/workspace.h"

struct query {
    const char *program, *name;
    int seconds; /* after which the program is killed */
};

/* `input` may be NULL. The caller releases the answer. */
json_t *query_ask(const struct query *query, const struct workspace *workspace, const json_t *input,
                  struct error *err);

/* Whether the command line is that of the query `name`. */
bool query_is(const char *name, int argc, char **argv);

typedef json_t *query_answer_fn(const struct workspace *workspace, json_t *input,
                                struct error *err);
/* The main() of the program that was asked. Returns its exit code. */
int query_serve(char **argv, query_answer_fn *answer);
