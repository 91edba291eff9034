/* Finding renames: by the origin that a moved file carries, and failing that by its content. */
#include <git2.h>
#include <git2/sys/hashsig.h>
#include <string.h>

#include "draft/review/repository.h"

enum {
    SIMILAR_PERCENT = 60,
    SIMILAR_SIZE_MAX = 1 << 20,
    SIMILAR_FILES_MAX = 200, /* on each side; each is compared with all of the other */
};

static void pair(struct change *from, struct change *to)
{
    from->to = to;
    to->from = from;
}

static bool has_gone(const struct change *change)
{
    return side_exists(&change->base) && !side_exists(&change->draft) && !change->to;
}

static bool has_come(const struct change *change)
{
    return !side_exists(&change->base) && side_exists(&change->draft) && !change->from;
}

void rename_pair_by_origin(struct overlay *overlay)
{
    EACH_CHANGE (to, overlay) {
        struct change *from = to->source && has_come(to)
                                  ? overlay_find(overlay, to->source, strlen(to->source))
                                  : NULL;
        if (from && has_gone(from) && side_same_type(&from->base, &to->draft))
            pair(from, to);
    }
}

struct candidates {
    struct change *changes[SIMILAR_FILES_MAX];
    git_hashsig *signatures[SIMILAR_FILES_MAX];
    size_t count; /* may exceed what is stored */
};

static void add(struct candidates *all, struct change *change, const struct side *side)
{
    if (S_ISREG(side->mode) && side->size > 0 && side->size <= SIMILAR_SIZE_MAX &&
        all->count++ < SIMILAR_FILES_MAX)
        all->changes[all->count - 1] = change;
}

/* A file that cannot be read, or has too few lines to judge by, gets no signature. */
static void sign(struct candidates *all)
{
    for (size_t i = 0; i < all->count; i++) {
        const struct change *change = all->changes[i];
        autobuffer struct buffer text = {0};
        if (side_read(has_gone(change) ? &change->base : &change->draft, &text) < 0 ||
            git_hashsig_create(&all->signatures[i], text.data, text.length, GIT_HASHSIG_NORMAL) < 0)
            all->signatures[i] = NULL;
    }
}

static void pair_best(const struct candidates *gone, struct change *to,
                      const git_hashsig *signature)
{
    struct change *best = NULL;
    int least = SIMILAR_PERCENT;
    for (size_t i = 0; signature && i < gone->count; i++) {
        int score = gone->signatures[i] && !gone->changes[i]->to
                        ? git_hashsig_compare(gone->signatures[i], signature)
                        : 0;
        if (score >= least) {
            least = score + 1;
            best = gone->changes[i];
        }
    }
    if (best)
        pair(best, to);
}

void rename_pair_by_content(struct overlay *overlay)
{
    struct candidates gone = {0}, come = {0};
    EACH_CHANGE (change, overlay) {
        /* A guess must not make a conflict out of a removal that both sides agree on. */
        if (change->fate == FATE_CHOSEN && has_gone(change) && S_ISREG(change->host.mode))
            add(&gone, change, &change->base);
        else if (change->fate == FATE_CHOSEN && has_come(change))
            add(&come, change, &change->draft);
    }
    if (!gone.count || !come.count || gone.count > SIMILAR_FILES_MAX ||
        come.count > SIMILAR_FILES_MAX)
        return;
    repository_need_library();
    sign(&gone);
    sign(&come);
    for (size_t i = 0; i < come.count; i++) {
        pair_best(&gone, come.changes[i], come.signatures[i]);
        git_hashsig_free(come.signatures[i]);
    }
    for (size_t i = 0; i < gone.count; i++)
        git_hashsig_free(gone.signatures[i]);
}
