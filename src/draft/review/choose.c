/* Which changes a command takes: by the paths it was given, less what is always left out. */
#include <string.h>

#include "base/path.h"
#include "draft/review/repository.h"
#include "draft/review/requester.h"

static bool lies_in_a_source(const struct review *review, const char *path)
{
    EACH_OVERLAY (overlay, review) {
        if (path_below(path, overlay->manifest.host_dir))
            return true;
    }
    return false;
}

/* The last name may be a symlink that is meant itself, and the last few may not exist. */
static char *resolve_parents(const char *path)
{
    autofree char *parent = path_parent(path);
    if (!parent || strcmp(parent, path) == 0)
        return steal_pointer(&parent);
    autofree char *real = realpath(parent, NULL) ?: resolve_parents(parent);
    return real ? path_join(real, path_name(path)) : NULL;
}

bool review_may_locate(const char *path)
{
    return requester_is_request() ? *path == '/' && !requester.is_confined : *path != '\0';
}

char *review_locate(const struct review *review, const char *path)
{
    autofree char *joined = path_absolute(path), *cwd = path_absolute("");
    autofree char *full = joined ? path_normalize(joined) : NULL;
    if (!full || lies_in_a_source(review, full))
        return steal_pointer(&full);
    autofree char *real = realpath(full, NULL) ?: resolve_parents(full);
    if (!real || *path == '/' || lies_in_a_source(review, real))
        return steal_pointer(&real);
    /* From outside, a path is also understood as `diff` prints it. */
    EACH_OVERLAY (overlay, review) {
        autofree char *inside = path_normalize(path);
        if (inside && cwd && !lies_in_a_source(review, cwd) && inside[1] &&
            overlay_find(overlay, inside + 1))
            return path_join(overlay->manifest.host_dir, inside + 1);
    }
    return steal_pointer(&real);
}

/* Git refuses to answer for a path through a symlink. */
static bool can_ask_about(const struct change *change)
{
    for (const struct change *above = change->parent; above; above = above->parent) {
        if (S_ISLNK(above->host.mode))
            return false;
    }
    return true;
}

static void put_query(struct buffer *out, const struct change *change)
{
    autofree char *path = path_join(change->overlay->manifest.host_dir, change->path);
    out->failed |= !path;
    /* "./" keeps a leading colon from being read as magic. */
    buffer_printf(out, "./%s%s%c", path ? path_below(path, change->repository->top) : "",
                  side_is_dir(&change->draft) && !side_exists(&change->host) ? "/" : "", '\0');
}

static bool is_in_query(const struct change *change, const struct repository *repository)
{
    return change->repository == repository && change->fate == FATE_UNCHOSEN && change->parent &&
           (change_is_new(change) || side_is_dir(&change->draft)) && can_ask_about(change);
}

/*
 * Git says of "dir/" that a pattern for all names in it matches, though an exception may follow. So
 * a directory that was not listed is ignored only by a pattern that cannot match an empty name.
 */
static bool ignores(const char *pattern, const struct change *change)
{
    const char *last = path_name(pattern);
    return *pattern != '!' && !(change->is_deferred && *last && !last[strspn(last, "*")]);
}

/* The string at *at, which git has ended with a NUL; or "". */
static const char *next_field(const struct buffer *answers, size_t *at)
{
    const char *field = *at < answers->length ? answers->data + *at : "";
    *at += strlen(field) + 1;
    return field;
}

/*
 * For each path that a pattern matches, git prints the pattern's file and line, the pattern and the
 * path, in order. If it cannot tell, all is shown and applied.
 */
static void mark_ignored(struct overlay *overlay, const struct repository *repository)
{
    autobuffer struct buffer queries = {0}, answers = {0};
    bool any_new = false;
    EACH_CHANGE (change, overlay) {
        if (is_in_query(change, repository)) {
            put_query(&queries, change);
            any_new |= change_is_new(change);
        }
    }
    struct error err;
    struct git_call call = {repository, .input = &queries, .output = &answers};
    if (!any_new)
        return;
    if (GIT(call, &err, "check-ignore", "--no-index", "--stdin", "-z", "--verbose") < 0) {
        report("no file counts as ignored: %s", err.message);
        return;
    }
    const char *query = queries.data;
    size_t at = 0;
    EACH_CHANGE (change, overlay) {
        if (at >= answers.length || !is_in_query(change, repository))
            continue;
        size_t next = at;
        next_field(&answers, &next);
        next_field(&answers, &next);
        const char *pattern = next_field(&answers, &next);
        if (strcmp(query, next_field(&answers, &next)) == 0) {
            change->ignored = ignores(pattern, change);
            change->fate = change->ignored && change_is_new(change) ? FATE_IGNORED : FATE_UNCHOSEN;
            at = next;
        }
        query += strlen(query) + 1;
    }
}

/* Like `git status`, takes a new directory for ignored if all in it is. */
static void spread_ignored(struct overlay *overlay)
{
    EACH_CHANGE_BACKWARDS (change, overlay) {
        if (change->fate == FATE_UNCHOSEN && change_is_new(change) && change->holds_ignored &&
            !change->holds_other) {
            change->fate = FATE_IGNORED;
            change->ignored = true;
        }
        if (change->parent && change->fate == FATE_IGNORED)
            change->parent->holds_ignored = true;
        else if (change->parent && change_is_candidate(change))
            change->parent->holds_other = true;
    }
}

static bool is_special(const struct side *side)
{
    return side_exists(side) && !side_is_blob(side) && !side_is_dir(side);
}

static int classify(struct review *review, struct error *err)
{
    int result = repository_assign(review, err);
    EACH_OVERLAY (overlay, review) {
        for (struct repository *each = review->repositories; each && !result; each = each->next)
            mark_ignored(overlay, each);
        self_ignored_mark(overlay);
        cloned_modules_mark(overlay);
        spread_ignored(overlay);
        EACH_CHANGE (change, overlay) {
            if (change->fate == FATE_UNCHOSEN &&
                (is_special(&change->draft) ||
                 (is_special(&change->base) && !side_exists(&change->draft))))
                change->fate = FATE_SPECIAL;
        }
    }
    return result;
}

/* Chooses `top` and all below it, and says whether that held any change. */
static bool choose_tree(struct change *top, bool named, bool for_discard)
{
    bool ignored_too = named && top->ignored, any = false;
    for (struct change *change = top; change; change = change->hh.next) {
        if (*top->path && !path_below(change->path, top->path))
            break;
        change->asked = true;
        if (change->is_withheld && !for_discard)
            continue;
        any |= change_is_candidate(change) && !change->is_withheld;
        if (change->fate == FATE_UNCHOSEN || (change->fate == FATE_IGNORED && ignored_too))
            change->fate = FATE_CHOSEN;
    }
    return any;
}

/* 1 if there is a change at or below `path`, which is on the host or else in the workspace. */
static int choose_below(struct review *review, const char *path, bool on_host, bool for_discard)
{
    bool any = false;
    EACH_OVERLAY (overlay, review) {
        const char *dir = on_host ? overlay->manifest.host_dir : overlay->manifest.mount_path;
        const char *rest = path_below(dir, path) ? "" : path_below(path, dir);
        struct change *top = rest ? overlay_find(overlay, rest) : NULL;
        if (top && top->is_withheld)
            continue;
        if (top && top->parent && top->fate == FATE_GIT)
            return -EPERM;
        any |= top && choose_tree(top, true, for_discard);
    }
    return any;
}

char *review_workspace_path(const struct review *review, const char *given, struct error *err)
{
    autofree char *normal = path_normalize(given);
    const struct overlay *found = NULL;
    EACH_OVERLAY (overlay, review) {
        const struct change *change = normal && *given != '/' && requester_is_request()
                                          ? overlay_find(overlay, normal + 1)
                                          : NULL;
        if (!change || change->is_withheld)
            continue;
        if (found) {
            requester_refuse(err, EINVAL, "invalid_request",
                             "both %s and %s have \"%s\"; give its whole path",
                             found->manifest.mount_path, overlay->manifest.mount_path, given);
            return NULL;
        }
        found = overlay;
    }
    char *path = found           ? path_join(found->manifest.mount_path, normal + 1)
                 : *given == '/' ? steal_pointer(&normal)
                                 : strdup("");
    if (!path)
        error_fill_system(err, ENOMEM, "cannot resolve %s", given);
    return path;
}

static int choose_path(struct review *review, const char *given, bool for_discard,
                       struct error *err)
{
    autofree char *in_workspace = review_workspace_path(review, given, err);
    if (!in_workspace)
        return -EINVAL;
    int result =
        *given && *in_workspace ? choose_below(review, in_workspace, false, for_discard) : 0;
    if (result == 0 && review_may_locate(given)) {
        autofree char *on_host = review_locate(review, given);
        if (!on_host)
            return error_system(err, errno, "cannot resolve %s", given);
        result = choose_below(review, on_host, true, for_discard);
    }
    if (result < 0)
        return requester_refuse(
            err, result, "invalid_request",
            "%s belongs to git, and is never shown or applied; to see how to take "
            "the draft's commits, run: sbxfs diff --stat %s",
            given, review->session);
    return result || review->is_compared
               ? 0
               : requester_refuse(err, ENOENT, "invalid_request",
                                  "the draft of session %s has no change at \"%s\"",
                                  review->session, given);
}

/* Half a rename is taken only where the other half can never be. */
static void join_renames(struct overlay *overlay)
{
    EACH_CHANGE (to, overlay) {
        struct change *from = to->from;
        if (from && (from->fate == FATE_CHOSEN) != (to->fate == FATE_CHOSEN)) {
            struct change *other = to->fate == FATE_CHOSEN ? from : to;
            if (other->fate == FATE_UNCHOSEN || other->fate == FATE_IGNORED)
                other->fate = FATE_CHOSEN;
            else
                change_unpair(to);
        }
    }
}

/* A file that comes back needs its directory to come back. */
static int restore_parents(struct overlay *overlay, struct error *err)
{
    EACH_CHANGE_BACKWARDS (change, overlay) {
        struct change *parent = change->parent;
        if (!parent || change->fate != FATE_CHOSEN || parent->fate == FATE_CHOSEN ||
            side_is_dir(&parent->draft) || !side_exists(&change->base))
            continue;
        if (side_exists(&parent->draft))
            return requester_refuse(err, ENOTDIR, "invalid_request",
                                    "%s is no directory in the draft; discard it as well",
                                    parent->path);
        parent->fate = FATE_CHOSEN;
    }
    return 0;
}

int review_choose(struct review *review, char *const *paths, bool for_discard, struct error *err)
{
    int result = withheld_mark(review, err) ?: for_discard ? 0 : classify(review, err);
    for (char *const *path = paths; *path && result == 0; path++)
        result = choose_path(review, *path, for_discard, err);
    EACH_OVERLAY (overlay, review) {
        if (!*paths)
            choose_tree(overlay->changes, false, for_discard);
        join_renames(overlay);
        if (for_discard)
            result = result ?: restore_parents(overlay, err);
    }
    return result;
}
