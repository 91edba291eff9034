/*
 * The journal's tables. A `scope` is whose keys they are; an `account`, whose size limit they count
 * towards.
 */
#pragma once

#include "base/sha256.h"
#include "sidecar/sidecar.h"

enum {
    JOURNAL_ANSWER_HOURS = 24,
    JOURNAL_KEY_DAYS = 30,
};

enum journal_state {
    JOURNAL_UNKNOWN,
    JOURNAL_KNOWN,
    JOURNAL_EXPIRED,
};

struct journal_row {
    enum journal_state state;
    struct sha256_digest digest;
    json_t *reply; /* NULL until it is answered; the caller's to release */
};

must_check int journal_rows_open(struct error *err);
must_check int journal_rows_find(const char *scope, const char *key, struct journal_row *row,
                                 struct error *err);
must_check int journal_rows_add(const char *scope, const char *key, const char *account,
                                const struct sha256_digest *digest, struct error *err);
must_check int journal_rows_answer(const char *scope, const char *key, json_t *reply,
                                   struct error *err);
/* With a NULL `key`, all of the scope's. */
must_check int journal_rows_remove(const char *scope, const char *key, struct error *err);
/* The bytes that an account uses, or a negative errno value. */
int64_t journal_rows_usage(const char *account, struct error *err);
/*
 * Drops some answers and keys that are past their time, and returns how many. Keys that were added
 * at `running_since_ms` or later stay, since their requests may be under way.
 */
must_check int journal_rows_expire(int64_t running_since_ms, struct error *err);
