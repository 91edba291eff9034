/* What an access needs, and whether a verdict allows that. */
#pragma once

#include "policy/match/verdict.h"

/* From less to more. */
enum need {
    NEED_UNDECLARED, /* no verdict allows it */
    NEED_NOTHING,
    NEED_STAT,
    NEED_READ,    /* for a directory, entering and listing it */
    NEED_CONTENT, /* to read what is in it, which a passage does not allow */
    NEED_WRITE,
};

static inline bool verdict_is_stricter(enum verdict_level level, enum verdict_level than)
{
    return level < than;
}

static inline enum verdict_level verdict_stricter(enum verdict_level a, enum verdict_level b)
{
    return verdict_is_stricter(a, b) ? a : b;
}

/* The one comparison of a verdict with a need. */
static inline bool verdict_allows(enum verdict_level level, enum need need)
{
    static const enum verdict_level least[] = {
        [NEED_NOTHING] = VERDICT_HIDE, [NEED_STAT] = VERDICT_DENY,   [NEED_READ] = VERDICT_PASSAGE,
        [NEED_CONTENT] = VERDICT_READ, [NEED_WRITE] = VERDICT_WRITE,
    };
    return need != NEED_UNDECLARED && !verdict_is_stricter(level, least[need]);
}
