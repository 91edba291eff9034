#include "draft/review/digest.h"

#include <endian.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <sys/xattr.h>
#include <utlist.h>

#include "base/file.h"
#include "base/path.h"
#include "draft/owner.h"
#include "draft/review/commits/refs.h"
#include "draft/review/requester.h"

static void add_number(struct sha256 *sum, uint64_t number)
{
    uint64_t stored = htole64(number);
    sha256_add(sum, &stored, sizeof stored);
}

/* The length comes first, so that no two lists of values run together into the same bytes. */
static void add_bytes(struct sha256 *sum, const void *data, size_t length)
{
    add_number(sum, length);
    sha256_add(sum, data, length);
}

static void add_text(struct sha256 *sum, const char *text)
{
    add_bytes(sum, text ?: "", text ? strlen(text) + 1 : 0);
}

/* Those that content_copy_xattrs() takes from a draft. */
static int add_xattrs(struct sha256 *sum, const struct side *side)
{
    static char names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX];
    if (side->where != SIDE_TREE || S_ISLNK(side->mode))
        return 0;
    autoclose int fd = side_open(side, O_PATH);
    if (fd < 0)
        return fd;
    struct fd_path path = file_fd_path(fd);
    ssize_t length = listxattr(path.text, names, sizeof names);
    for (ssize_t at = 0; at < length; at += (ssize_t)strlen(names + at) + 1) {
        const char *name = names + at;
        if (!text_starts_with(name, "user.") || text_starts_with(name, FORMAT_XATTR_PREFIX))
            continue;
        ssize_t size = getxattr(path.text, name, value, sizeof value);
        if (size < 0)
            return errno == ENODATA ? -ESTALE : -errno;
        add_text(sum, name);
        add_bytes(sum, value, (size_t)size);
    }
    return length < 0 ? -errno : 0;
}

static int add_attributes(struct sha256 *sum, const struct side *side)
{
    add_number(sum, side->mode);
    add_number(sum, side->uid);
    add_number(sum, side->gid);
    int result = add_xattrs(sum, side);
    add_text(sum, NULL);
    return result;
}

/* The host's own files are left out: the session cannot change them, and `apply` merges them. */
static int add_content(struct sha256 *sum, const struct side *side)
{
    struct sha256_digest hash = {""};
    bool is_stored = side->where == SIDE_TREE || side->where == SIDE_RECORD;
    int result = is_stored && side_is_blob(side) ? side_hash(side, &hash) : 0;
    add_number(sum, *hash.hex ? side->size : 0);
    add_text(sum, hash.hex);
    return result;
}

/* 1 if it is a part of the digest. */
static int is_covered(const struct change *change)
{
    return change->fate == FATE_CHOSEN ? change_is_real(change) : 0;
}

static int add_change(struct sha256 *sum, const struct change *change)
{
    add_text(sum, change->overlay->manifest.mount_path);
    add_text(sum, change->path);
    add_text(sum, change->from ? change->from->path : NULL);
    add_text(sum, change_is_moved(change) ? change->source : NULL);
    add_number(sum, change->base.mode);
    int result = add_content(sum, &change->base)     ?: add_content(sum, &change->draft)
                 ?: add_attributes(sum, &change->draft);
    /* `apply` also makes the directories above it that the host lacks. */
    for (const struct change *above = change->parent;
         result == 0 && above && !side_is_dir(&above->host) && is_covered(above) == 0;
         above = above->parent)
        result = add_attributes(sum, &above->draft);
    return result;
}

static int fix_content(struct change *change)
{
    struct side *draft = &change->draft;
    if (change->fate != FATE_CHOSEN || draft->where != SIDE_TREE || !side_is_blob(draft))
        return 0;
    int result = side_hash(draft, &change->draft_hash);
    draft->hash = &change->draft_hash;
    return result;
}

static int add_changes(struct sha256 *sum, const struct review *review, struct error *err)
{
    EACH_OVERLAY (overlay, review) {
        EACH_CHANGE (change, overlay) {
            int result = fix_content(change) ?: is_covered(change);
            if (result > 0)
                result = add_change(sum, change);
            if (result < 0)
                return change_fail(change, result == -ENOENT ? -ESTALE : result, "read", err);
        }
    }
    return 0;
}

static int add_refs(struct sha256 *sum, const struct review *review, struct error *err)
{
    GITDIRS(all);
    int result = gitdirs_open(review, &all, err);
    const struct gitdir *gitdir;
    LL_FOREACH (all.first, gitdir) {
        EACH_REF (ref, gitdir->refs) {
            if (ref->is_from_host)
                continue;
            const struct manifest *manifest = ref->overlay ? &ref->overlay->manifest : NULL;
            add_text(sum, manifest ? manifest->mount_path : NULL);
            add_text(sum, manifest ? path_below(gitdir->path, manifest->host_dir) : NULL);
            add_text(sum, ref->name);
            add_text(sum, ref->id.hex);
            add_text(sum, ref->target);
        }
    }
    return result;
}

int digest_compute(struct review *review, struct sha256_digest *digest, struct error *err)
{
    struct sha256 *sum = sha256_begin(err);
    if (!sum)
        return -ENOMEM;
    int result = add_changes(sum, review, err);
    add_text(sum, NULL);
    result = result ?: add_refs(sum, review, err);
    int ended = sha256_end(sum, result == 0 ? digest : NULL, result == 0 ? err : NULL);
    return result ?: ended;
}

static bool is_chosen(const struct change *change)
{
    return change->fate == FATE_CHOSEN && change_is_candidate(change);
}

/* As pairs of strings: the mount's path, and the path in it. */
static int list_chosen(const struct review *review, struct buffer *list, struct error *err)
{
    buffer_free(list);
    EACH_OVERLAY (overlay, review) {
        EACH_CHANGE (change, overlay) {
            if (is_chosen(change))
                buffer_printf(list, "%s%c%s%c", overlay->manifest.mount_path, '\0', change->path,
                              '\0');
        }
    }
    return list->failed ? error_set(err, ENOMEM, "out of memory") : 0;
}

/* Whether `list` has all that is chosen. Every review has its changes in the same order. */
static bool is_within(const struct review *review, const struct buffer *list)
{
    const char *at = list->data ?: "", *end = at + list->length;
    EACH_OVERLAY (overlay, review) {
        EACH_CHANGE (change, overlay) {
            for (bool is_found = !is_chosen(change); !is_found;) {
                if (at == end)
                    return false;
                const char *path = at + strlen(at) + 1;
                is_found = !strcmp(at, overlay->manifest.mount_path) && !strcmp(path, change->path);
                at = path + strlen(path) + 1;
            }
        }
    }
    return true;
}

static int refuse_changed(const struct review *review, struct error *err)
{
    return requester_refuse(err, ESTALE, "draft_changed",
                            "nothing was changed: the draft of session %s is not as the diff with "
                            "that digest showed it; review it again",
                            review->session);
}

/* 1 or 0. */
static int has_digest(struct review *review, char *const *paths, const char *given,
                      struct error *err)
{
    struct sha256_digest digest;
    int result = review_read(review, paths, false, err) ?: digest_compute(review, &digest, err);
    return result ?: strcmp(digest.hex, given) == 0;
}

static int compare(struct draft_session *session, const char *given, bool names_repositories,
                   struct error *err)
{
    struct review *review = &session->review;
    char *const *paths = session->paths;
    int result = has_digest(review, (char *[]){NULL}, given, err);
    if (result > 0 && *paths && !names_repositories) {
        result =
            list_chosen(review, &session->checked, err) ?: review_read(review, paths, false, err);
        if (result < 0 || is_within(review, &session->checked))
            return result;
        if ((result = has_digest(review, paths, given, err)) == 0)
            return requester_refuse(
                err, ESTALE, "draft_changed",
                "nothing was changed: the diff with that digest left out "
                "ignored files that these paths name; review these paths first");
    } else if (result == 0 && *paths) {
        result = has_digest(review, paths, given, err);
        /* A path that has no change any more. */
        result = result == -ENOENT ? 0 : result;
    }
    if (result != 0)
        return result < 0 ? result : 0;
    return refuse_changed(review, err);
}

int digest_check(struct draft_session *session, const char *given, bool names_repositories,
                 struct error *err)
{
    if (!given)
        return 0;
    size_t length = sizeof(struct sha256_digest) - 1;
    if (strlen(given) != length || strspn(given, "0123456789abcdef") != length)
        return requester_refuse(err, EINVAL, "invalid_request",
                                "a digest is the %zu hexadecimal digits that a diff gave", length);
    int result = compare(session, given, names_repositories, err);
    if (result == -EACCES && owner_override_modes())
        result = compare(session, given, names_repositories, err);
    result = result ?: list_chosen(&session->review, &session->checked, err);
    session->has_checked = result == 0;
    review_close(&session->review);
    return result;
}

int digest_check_choice(const struct draft_session *session, struct error *err)
{
    return !session->has_checked || is_within(&session->review, &session->checked)
               ? 0
               : refuse_changed(&session->review, err);
}
