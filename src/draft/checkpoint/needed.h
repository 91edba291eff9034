/* Which packs some checkpoints need. Failure is a negative errno value. */
#pragma once

#include "base/table.h"
#include "draft/checkpoint/saved.h"

struct needed_extent {
    UT_hash_handle hh;
    struct extent extent;
};

/* `= {0}` is none. */
struct needed {
    struct needed_extent *packs; /* with nothing but `pack` set */
    struct needed_extent *listings;
    uint64_t last_pack;
};

void needed_free(struct needed *needed);
#define NEEDED(name) AUTO(needed_free) struct needed name = {0}

/* Adds the packs of all below `dir`. A listing that was added before is not read again. */
must_check int needed_add(struct needed *needed, struct packs *packs, const struct saved *dir);
bool needed_has(const struct needed *needed, uint64_t pack);
/* Gives each pack a name in the folder `to` too. */
must_check int needed_link(const struct needed *needed, const struct packs *packs, int to);
uint64_t needed_bytes(const struct needed *needed, const struct packs *packs);
