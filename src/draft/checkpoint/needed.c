/* Stored counts are pairs of a pack and its uses, in 64 bits each, lowest byte first. */
#include "draft/checkpoint/needed.h"

#include <endian.h>
#include <fcntl.h>
#include <string.h>

static struct needed_pack *find(const struct needed *needed, uint64_t id)
{
    struct needed_pack *found;
    HASH_FIND(hh, needed->packs, &id, sizeof id, found);
    return found;
}

static int count(struct needed *needed, uint64_t id, int64_t uses)
{
    struct needed_pack *pack = id ? find(needed, id) : NULL;
    if (id && !pack && (pack = calloc(1, sizeof *pack))) {
        pack->id = id;
        HASH_ADD(hh, needed->packs, id, sizeof pack->id, pack);
        if (!pack->hh.tbl)
            free(steal_pointer(&pack));
    }
    if (pack)
        pack->uses += uses;
    return pack || !id ? 0 : -ENOMEM;
}

static int read_counts(struct needed *needed, struct packs *packs, struct extent uses)
{
    autobuffer struct buffer bytes = {0};
    uint64_t pair[2];
    int result = packs_read(packs, PACK_LISTINGS, uses, &bytes);
    for (size_t at = 0; result == 0 && at + sizeof pair <= bytes.length; at += sizeof pair) {
        memcpy(pair, bytes.data + at, sizeof pair);
        uint64_t number = le64toh(pair[1]);
        result = number > 0 && number <= INT32_MAX
                     ? count(needed, le64toh(pair[0]), (int64_t)number)
                     : -EIO;
    }
    return result ?: bytes.length % sizeof pair ? -EIO : 0;
}

int needed_add(struct needed *needed, struct packs *packs, struct extent uses)
{
    return count(needed, uses.pack, 1) ?: read_counts(needed, packs, uses);
}

struct counting {
    struct packs *packs;
    struct needed *needed;
};

static int count_own(const struct counting *counting, const struct saved *saved,
                     struct saved_dir *listing, int64_t sign)
{
    if (!saved)
        return 0;
    int result = count(counting->needed, saved->content.pack, sign)
                     ?: saved_dir_read(counting->packs, saved, listing);
    const struct extent *parts;
    for (size_t i = saved_dir_parts(listing, &parts); result == 0 && i-- > 0;)
        result = count(counting->needed, parts[i].pack, sign);
    return result;
}

static int count_change(void *context, const struct saved *old, const struct saved *new)
{
    if (old && new &&extent_equal(old->content, new->content))
        return 0;
    SAVED_DIR(before);
    SAVED_DIR(after);
    return count_own(context, old, &before, -1) ?: count_own(context, new, &after, 1)
               ?: saved_dir_each_pair(&before, &after, count_change, context);
}

int needed_update(struct packs *packs, const struct saved *old, const struct saved *new,
                  struct extent *uses)
{
    if (extent_equal(old->content, new->content))
        return 0;
    NEEDED(needed);
    autobuffer struct buffer bytes = {0};
    int result = read_counts(&needed, packs, *uses)
                     ?: count_change(&(struct counting){packs, &needed}, old, new);
    for (const struct needed_pack *each = needed.packs; each && !result; each = each->hh.next) {
        const uint64_t pair[] = {htole64(each->id), htole64((uint64_t)each->uses)};
        if (each->uses > 0)
            buffer_append(&bytes, pair, sizeof pair);
        result = each->uses < 0 ? -EIO : 0;
    }
    return result ?: packs_write(packs, PACK_LISTINGS, &bytes, uses);
}

bool needed_has(const struct needed *needed, uint64_t pack)
{
    return find(needed, pack) != NULL;
}

int needed_link(const struct needed *needed, const struct packs *packs, int to)
{
    for (const struct needed_pack *each = needed->packs; each; each = each->hh.next) {
        struct pack_name name = pack_name(each->id);
        if (linkat(packs->dir, name.text, to, name.text, 0) < 0)
            return errno == ENOENT ? -EIO : -errno;
    }
    return 0;
}

uint64_t needed_bytes(const struct needed *needed, const struct packs *packs)
{
    uint64_t bytes = 0;
    for (const struct needed_pack *each = needed->packs; each; each = each->hh.next) {
        struct stat st;
        if (fstatat(packs->dir, pack_name(each->id).text, &st, 0) == 0)
            bytes += (uint64_t)st.st_size;
    }
    return bytes;
}

void needed_free(struct needed *needed)
{
    HASH_DRAIN (each, needed->packs)
        free(each);
}
