/* Finding renames: by the origin that a moved file carries, and failing that by its content. */
#include <git2.h>
#include <git2/sys/hashsig.h>

#include "draft/review/repository.h"

enum {
    SIMILAR_PERCENT = 60,
    SIMILAR_SIZE_MAX = 1 << 20,
    SIMILAR_FILES_MAX = 200, /* on each side; each is compared with all of the other */
};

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
        struct change *from = has_come(to) ? change_source(to) : NULL;
        if (from && has_gone(from) && side_same_type(&from->base, &to->draft)) {
            from->to = to;
            to->from = from;
        }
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
        if (side_read(side_exists(&change->host) ? &change->host : &change->result, &text) < 0 ||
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
        int score = gone->signatures[i] && !gone->changes[i]->guessed_to
                        ? git_hashsig_compare(gone->signatures[i], signature)
                        : 0;
        if (score >= least) {
            least = score + 1;
            best = gone->changes[i];
        }
    }
    to->guessed_from = best;
    if (best)
        best->guessed_to = to;
}

void rename_guess_by_content(struct overlay *overlay)
{
    struct candidates gone = {0}, come = {0};
    EACH_CHANGE (change, overlay) {
        if (!change->acts || change->conflict || change->from || change->to)
            continue;
        if (!side_exists(&change->result))
            add(&gone, change, &change->host);
        else if (!side_exists(&change->host))
            add(&come, change, &change->result);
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
