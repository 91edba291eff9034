/*
 * Printing the audit log for a person, with the changes and reads inside .git and ignored
 * directories folded into counts. No other kind of record is ever folded.
 */
#pragma once

#include "base/json.h"
#include "ipc/workspace.h"

#define FLAG_NO_FOLD                                                                               \
    {                                                                                              \
        "no-fold", 0, NULL, "list what happens in .git and ignored directories too"                \
    }

struct fold;

/* NULL if stdout is no terminal, or when out of memory: then print each record as it is. */
struct fold *fold_new(const struct workspace *workspace);
/* Prints all that is left. It accepts NULL, as do fold_print() and fold_wait_ms(). */
void fold_end(struct fold *fold);

/* Keeps a reference to the record, and may print earlier ones. */
void fold_add(struct fold *fold, json_t *record);
/* Prints the records so far. Counts are held back until they are due, unless `all` is set. */
void fold_print(struct fold *fold, bool all);
/* The time until fold_print() has something to print, as poll(2) takes it: -1 for never. */
int fold_wait_ms(const struct fold *fold);
