/*
 * Which packs some saved states need. Each state stores how many of its files and listings lie in
 * each pack, so finding out reads no listing. Failure is a negative errno value.
 */
#pragma once

#include "base/table.h"
#include "draft/checkpoint/saved.h"

struct needed_pack {
    UT_hash_handle hh;
    uint64_t id;
    int64_t uses;
};

/* `= {0}` is none. */
struct needed {
    struct needed_pack *packs;
};

void needed_free(struct needed *needed);
#define NEEDED(name) AUTO(needed_free) struct needed name = {0}

/*
 * Turns *uses, the stored counts of the directory `old`, into those of `new`. It reads only the
 * listings that differ.
 */
must_check int needed_update(struct packs *packs, const struct saved *old, const struct saved *new,
                             struct extent *uses);
/* Adds the packs that stored counts name, and the one that holds them. */
must_check int needed_add(struct needed *needed, struct packs *packs, struct extent uses);
bool needed_has(const struct needed *needed, uint64_t pack);
/* Gives each pack a name in the folder `to` too. */
must_check int needed_link(const struct needed *needed, const struct packs *packs, int to);
uint64_t needed_bytes(const struct needed *needed, const struct packs *packs);
