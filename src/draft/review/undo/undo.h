/* Taking back the last `apply` or `discard` of a workspace. */
#pragma once

#include "draft/review/draft_session.h"
#include "draft/review/undo/record.h"

struct undo {
    struct record record;
    struct draft_session session; /* that gets the work back */
    char *operands[2];
    json_t *refusals;  /* objects with "source", "path" and "why" */
    bool needs_update; /* a snapshot under --pin may still have what was applied */
};

void undo_close(struct undo *undo);
#define UNDO(name) AUTO(undo_close) struct undo name = {.session.lock = -1}

/*
 * All is taken back, or nothing. The work goes to the draft of the session `into`, or if that is
 * NULL to the one that it came from. -ECANCELED if there are `refusals`.
 */
must_check int undo_last(struct undo *undo, const char *policy, const char *into,
                         struct error *err);
/* Drops the last record instead. If that is damaged, record.session stays NULL. */
must_check int undo_forget(struct undo *undo, const char *policy, struct error *err);
