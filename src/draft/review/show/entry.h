/* Showing the changes of a resolved review. */
#pragma once

#include <stdio.h>

#include "base/json.h"
#include "draft/review/review.h"

struct output {
    FILE *file;
    bool terminal; /* a person reads it: what could drive a terminal is escaped */
    bool colour;
};

#define STYLE_BOLD "1"
#define STYLE_OLD "31"
#define STYLE_NEW "32"
#define STYLE_WARNING "1;33"
#define STYLE_HUNK "36"

/* A change as it is shown: what `apply` would do or, for a conflict, what the session did. */
struct entry {
    const struct change *change;
    const struct side *old, *new;
    const char *old_path; /* differs from the change's for a rename */
    bool is_rename;
};

/* entry.c */

bool entry_is_shown(const struct change *change);
struct entry entry_of(const struct change *change);
/* One of A, D, M, R and T. */
char entry_status(const struct entry *entry);
/* Replaces the content of `name`, and returns it. `between` parts the two names of a rename. */
const char *entry_name(struct buffer *name, const struct entry *entry, const char *between);
/* On one line, in which no text can drive a terminal. */
void output_print_json(FILE *file, const json_t *value);
/* `style` may be NULL. */
void output_print(const struct output *out, const char *style, const char *format, ...)
    printf_like(3, 4);
/* Appends `prefix` and `path`, in quotes as git has them if that is needed. */
void output_quote(struct buffer *out, const char *prefix, const char *path, bool in_patch);

/* patch.c */

must_check int patch_print(const struct output *out, const struct overlay *overlay,
                           struct error *err);
struct line_counts {
    size_t added, removed;
    bool binary;
};
must_check int patch_count(const struct entry *entry, struct line_counts *counts);
/* Tells the user of what `apply` would do that a patch cannot say. */
void patch_report_omissions(const struct review *review);

/* summary.c */

must_check int summary_print_stat(const struct output *out, const struct overlay *overlay,
                                  struct error *err);
must_check int summary_print_names(const struct output *out, const struct overlay *overlay,
                                   struct error *err);
/* Appends an object for each change to the array `items`. */
must_check int summary_list_json(const struct review *review, json_t *items, struct error *err);
