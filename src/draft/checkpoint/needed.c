#include "draft/checkpoint/needed.h"

#include <fcntl.h>

static struct needed_extent *find(struct needed_extent *table, struct extent extent)
{
    struct needed_extent *found;
    HASH_FIND(hh, table, &extent, sizeof extent, found);
    return found;
}

/* 1 if it is new. */
static int add(struct needed_extent **table, struct extent extent)
{
    if (find(*table, extent))
        return 0;
    struct needed_extent *added = calloc(1, sizeof *added);
    if (!added)
        return -ENOMEM;
    added->extent = extent;
    HASH_ADD(hh, *table, extent, sizeof extent, added);
    if (added->hh.tbl)
        return 1;
    free(added);
    return -ENOMEM;
}

static int add_pack(struct needed *needed, struct extent extent)
{
    if (!extent.length || extent.pack == needed->last_pack)
        return 0;
    needed->last_pack = extent.pack;
    return add(&needed->packs, (struct extent){extent.pack}) < 0 ? -ENOMEM : 0;
}

int needed_add(struct needed *needed, struct packs *packs, const struct saved *dir)
{
    int result = dir->content.length ? add(&needed->listings, dir->content) : 0;
    if (result <= 0)
        return result;
    SAVED_DIR(listing);
    result = add_pack(needed, dir->content) ?: saved_dir_read(packs, dir, &listing);
    const struct extent *parts;
    for (size_t i = saved_dir_parts(&listing, &parts); result == 0 && i-- > 0;)
        result = add_pack(needed, parts[i]);
    for (size_t i = 0; result == 0 && i < listing.count; i++) {
        const struct saved *item = &listing.items[i];
        result =
            saved_is_dir(item) ? needed_add(needed, packs, item) : add_pack(needed, item->content);
    }
    return result;
}

bool needed_has(const struct needed *needed, uint64_t pack)
{
    return find(needed->packs, (struct extent){pack}) != NULL;
}

int needed_link(const struct needed *needed, const struct packs *packs, int to)
{
    for (const struct needed_extent *each = needed->packs; each; each = each->hh.next) {
        struct pack_name name = pack_name(each->extent.pack);
        if (linkat(packs->dir, name.text, to, name.text, 0) < 0 && errno != EEXIST)
            return errno == ENOENT ? -EIO : -errno;
    }
    return 0;
}

uint64_t needed_bytes(const struct needed *needed, const struct packs *packs)
{
    uint64_t bytes = 0;
    for (const struct needed_extent *each = needed->packs; each; each = each->hh.next) {
        struct stat st;
        if (fstatat(packs->dir, pack_name(each->extent.pack).text, &st, 0) == 0)
            bytes += (uint64_t)st.st_size;
    }
    return bytes;
}

void needed_free(struct needed *needed)
{
    HASH_DRAIN (each, needed->packs)
        free(each);
    HASH_DRAIN (each, needed->listings)
        free(each);
}
