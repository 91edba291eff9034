#include "draft/review/commits/refs.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "base/path.h"
#include "base/text.h"
#include "draft/review/commits/pinned.h"

#define MAIN_WORKTREE "main-worktree/"

enum {
    REF_SIZE_MAX = 64 << 10,
    LIST_SIZE_MAX = 256 << 20,
    SYMBOLIC_DEPTH_MAX = 5 /* git's own limit */
};

/* The length of the "worktrees/NAME/" that a path in a git directory starts with, or 0. */
static size_t prefix_length(const char *name)
{
    const char *slash =
        text_starts_with(name, "worktrees/") ? strchr(name + strlen("worktrees/"), '/') : NULL;
    return slash ? (size_t)(slash + 1 - name) : 0;
}

bool refs_keeps_commits(const char *name)
{
    static const char pattern[] =
        "@(HEAD|MERGE_HEAD|MERGE_AUTOSTASH|rebase-@(merge|apply)/autostash)";
    name += prefix_length(name);
    if (path_below(name, "refs"))
        return !text_ends_with(name, ".lock");
    return fnmatch(pattern, name, FNM_EXTMATCH) == 0;
}

static struct ref *find(struct ref *refs, const char *name)
{
    struct ref *ref;
    HASH_FIND_STR(refs, name, ref);
    return ref;
}

/* A copy of `text` is stored after the name. */
static struct ref *insert(struct refs_reader *reader, const char *name, const char *text)
{
    size_t length = strlen(name);
    struct ref *ref = calloc(1, sizeof *ref + length + strlen(text) + 2);
    if (ref) {
        ref->overlay = reader->overlay;
        stpcpy(stpcpy(ref->name, name) + 1, text);
        HASH_ADD_KEYPTR(hh, reader->refs, ref->name, length, ref);
    }
    if (ref && ref->hh.tbl)
        return ref;
    free(ref);
    reader->failed = true;
    return NULL;
}

/* What the session found is kept under "NAME ID". Entries of the stash change their numbers. */
static char *base_key(const char *name, const struct object_id *id)
{
    const char *age = strstr(name, "@{");
    return text_format("%.*s %s", (int)(age ? (size_t)(age - name) : strlen(name)), name, id->hex);
}

bool refs_add(struct refs_reader *reader, const char *name, const char *value)
{
    struct object_id id;
    size_t length = object_id_parse(value, &id);
    bool is_symbolic = text_starts_with(value, "ref:");
    if (!is_symbolic && (!length || (value[length] && !isspace((unsigned char)value[length]))))
        return false;
    const char *target = is_symbolic ? value + 4 + strspn(value + 4, " \t") : "";
    autofree char *text = strndup(target, strcspn(target, " \t\r\n"));
    autofree char *key = reader->is_base ? base_key(name, &id) : strdup(name);
    reader->failed |= !text || !key;
    /* A repository with a reftable has this in HEAD, so that older gits recognize it. */
    if (!text || !key || strcmp(text, "refs/heads/.invalid") == 0)
        return true;
    struct ref *ref = insert(reader, key, text);
    if (ref) {
        ref->id = id;
        ref->target = is_symbolic ? ref->name + strlen(key) + 1 : NULL;
    }
    return true;
}

void refs_add_problem(struct refs_reader *reader, const char *name, const char *why)
{
    struct ref *ref = insert(reader, name, why);
    if (ref)
        ref->problem = ref->name + strlen(name) + 1;
}

bool refs_add_stash(struct refs_reader *reader, size_t age, const char *value)
{
    char name[64];
    snprintf(name, sizeof name, REFS_STASH "@{%zu}", age);
    return refs_add(reader, name, value);
}

int refs_read_text(const struct side *side, size_t limit, struct buffer *out, struct error *err)
{
    if (!S_ISREG(side->mode))
        return error_set(err, EINVAL, "it is not a regular file");
    int result = side->size > limit ? -EFBIG : side_read(side, out);
    return result < 0 ? error_set(err, result, "%s", strerror(-result)) : 0;
}

static int malformed(struct error *err)
{
    return error_set(err, EINVAL, "it is not in git's format");
}

static int read_loose(struct refs_reader *reader, const struct side *side, const char *name,
                      struct error *err)
{
    autobuffer struct buffer text = {0}, link = {0};
    int result = 0;
    /* With core.preferSymlinkRefs, a symbolic ref is a symlink. */
    if (S_ISLNK(side->mode) && side_read(side, &link) == 0 && text_starts_with(link.data, "refs/"))
        buffer_printf(&text, "ref: %s", link.data);
    else
        result = refs_read_text(side, REF_SIZE_MAX, &text, err);
    /* A repository with a reftable has this file, so that older gits cannot make a branch. */
    if (result == 0 && text.length && text_ends_with(name, "refs/heads") &&
        text_starts_with(text.data, "this repository uses the reftable format"))
        return 0;
    return result ?: text.length && refs_add(reader, name, text.data) ? 0 : malformed(err);
}

/* Reads a file, and turns its lines into strings. */
static int read_lines(const struct side *side, struct buffer *text, struct error *err)
{
    int result = refs_read_text(side, LIST_SIZE_MAX, text, err);
    if (result < 0 || strlen(text->data) != text->length)
        return result ?: malformed(err);
    for (char *end = text->data; (end = strchr(end, '\n'));)
        *end++ = '\0';
    return 0;
}

static int read_packed(struct refs_reader *reader, const struct side *side, struct error *err)
{
    autobuffer struct buffer text = {0};
    int result = read_lines(side, &text, err);
    for (size_t at = 0; result == 0 && at < text.length; at += strlen(text.data + at) + 1) {
        const char *line = text.data + at, *space = strchr(line, ' ');
        if (*line == '#' || *line == '^')
            continue;
        /* A loose ref is newer than a packed one of the same name. */
        const struct ref *loose = space ? find(reader->refs, space + 1) : NULL;
        if (!space ||
            ((!loose || loose->overlay != reader->overlay) && !refs_add(reader, space + 1, line)))
            result = malformed(err);
    }
    return result;
}

/* Only the reflog has older entries. A line is "OLD-ID NEW-ID ...", and the newest is last. */
static int read_stash(struct refs_reader *reader, const struct side *side, struct error *err)
{
    autobuffer struct buffer text = {0};
    int result = read_lines(side, &text, err);
    size_t count = 0;
    for (size_t at = 0; result == 0 && at < text.length; at += strlen(text.data + at) + 1)
        count++;
    for (size_t at = 0; result == 0 && at < text.length; at += strlen(text.data + at) + 1) {
        const char *space = strchr(text.data + at, ' ');
        if (!space || !refs_add_stash(reader, --count, space + 1))
            result = malformed(err);
    }
    return result;
}

void refs_read_file(struct refs_reader *reader, const struct change *change, const char *name)
{
    const struct side *side = refs_side(reader, change);
    if (!side_exists(side) || side_is_dir(side) || change->shows_host)
        return;
    autofree char *prefix = strndup(name, prefix_length(name));
    struct error err;
    int result = 0;
    if (!prefix)
        reader->failed = true;
    else if (strcmp(name, "packed-refs") == 0)
        result = read_packed(reader, side, &err);
    else if (strcmp(name, "logs/" REFS_STASH) == 0)
        result = read_stash(reader, side, &err);
    else if (strcmp(name + strlen(prefix), REFS_TABLES) == 0)
        result = reftable_read(reader, change, prefix, &err);
    else if (refs_keeps_commits(name))
        result = read_loose(reader, side, name, &err);
    else if (S_ISLNK(side->mode) && fnmatch("@(reftable|logs?(/refs)|worktrees?(/+([!/])))",
                                            name + strlen(prefix), FNM_EXTMATCH) == 0)
        result = error_set(&err, ELOOP, "it is a symlink");
    if (result < 0 && !reader->is_base)
        refs_add_problem(reader, name, err.message);
}

static void read_layer(struct refs_reader *reader, const struct overlay *overlay)
{
    autobuffer struct buffer storage = {0};
    const struct change *packed = NULL;
    reader->overlay = overlay;
    EACH_CHANGE (change, overlay) {
        const char *name = change->fate == FATE_GIT
                               ? gitdir_relative(change, reader->gitdir->path, &storage)
                               : NULL;
        if (name && strcmp(name, "packed-refs") == 0)
            packed = change;
        else if (name)
            refs_read_file(reader, change, name);
    }
    if (packed)
        refs_read_file(reader, packed, "packed-refs");
    reader->failed |= storage.failed;
}

int refs_read(struct gitdir *gitdir)
{
    struct refs_reader now = {gitdir}, base = {gitdir, .is_base = true};
    EACH_OVERLAY (overlay, gitdir->review) {
        read_layer(&now, overlay);
        read_layer(&base, overlay);
    }
    EACH_REF (ref, now.refs) {
        autofree char *key = *ref->id.hex ? base_key(ref->name, &ref->id) : NULL;
        ref->is_from_host = key && find(base.refs, key);
    }
    refs_free(&base.refs);
    gitdir->refs = now.refs;
    return now.failed ? -ENOMEM : 0;
}

void refs_free(struct ref **refs)
{
    HASH_DRAIN (ref, *refs)
        free(ref);
}

/* Some names mean another ref in each worktree. */
static char *full_name(const char *prefix, const char *name)
{
    if (text_starts_with(name, MAIN_WORKTREE))
        return strdup(name + strlen(MAIN_WORKTREE));
    bool is_shared = prefix_length(name) ||
                     (text_starts_with(name, "refs/") &&
                      fnmatch("refs/@(bisect|worktree|rewritten)/*", name, FNM_EXTMATCH) != 0);
    return text_format("%s%s", is_shared ? "" : prefix, name);
}

/* An unreadable file that would hold the name is an error: the host's ref must not stand in. */
static int look_up(const struct gitdir *gitdir, struct ref *refs, const char *prefix,
                   const char *name, const struct ref **found, struct error *err)
{
    autofree char *full = full_name(prefix, name);
    autofree char *own_tables = text_format("%s" REFS_TABLES, prefix);
    if (!full || !own_tables)
        return error_system(err, ENOMEM, "cannot look for %s", name);
    const struct ref *ref = find(refs, full) ?: find(refs, own_tables);
    if (!ref && text_starts_with(full, "refs/"))
        ref = find(refs, REFS_TABLES) ?: find(refs, "packed-refs");
    *found = ref;
    if (!ref || !ref->problem)
        return 0;
    return error_set(err, EIO, "cannot read the draft's %s/%s: %s", gitdir->path, ref->name,
                     ref->problem);
}

/* The snapshot's loose ref is newer than one that came with the session's copy of packed-refs. */
static int look_up_pinned(const struct gitdir *gitdir, const char *prefix, const char *name,
                          struct ref **pinned, const struct ref **found, struct error *err)
{
    if (*found && !(*found)->is_from_host)
        return 0;
    struct refs_reader reader = {(struct gitdir *)gitdir};
    autofree char *full = full_name(prefix, name);
    if (full)
        pinned_read_ref(&reader, prefix, full);
    *pinned = reader.refs;
    const struct ref *ref = NULL;
    int result = reader.failed ? error_system(err, ENOMEM, "cannot look for %s", name)
                               : look_up(gitdir, *pinned, prefix, name, &ref, err);
    *found = ref ?: *found;
    return result;
}

/* Follows symbolic refs. Where the session has not written a ref, it sees the snapshot's or the
 * host's. */
static int follow(const struct gitdir *gitdir, const char *prefix, const char *start,
                  struct object_id *id, struct error *err)
{
    autofree char *name = strdup(start);
    for (int depth = 0; name && depth <= SYMBOLIC_DEPTH_MAX; depth++) {
        const struct ref *ref;
        AUTO(refs_free) struct ref *pinned = NULL;
        bool is_pinned = pinned_covers(gitdir);
        int result = look_up(gitdir, gitdir->refs, prefix, name, &ref, err);
        if (result == 0 && is_pinned)
            result = look_up_pinned(gitdir, prefix, name, &pinned, &ref, err);
        if (result < 0 || (!ref && (is_pinned || !gitdir->host)))
            return result;
        if (ref && !ref->target) {
            *id = ref->id;
            return 0;
        }
        autofree char *next = ref ? strdup(ref->target) : NULL;
        if (!ref) {
            autofree char *full = full_name(*prefix ? prefix : MAIN_WORKTREE, name), *value = NULL;
            struct git_call call = {gitdir->host};
            if (!full)
                break;
            if (text_ends_with(name, "HEAD"))
                result = GIT_LINE(call, &next, err, "symbolic-ref", "--quiet", "--", full);
            if (result == 0 && !next)
                result = GIT_LINE(call, &value, err, "rev-parse", "--quiet", "--verify",
                                  "--end-of-options", full);
            if (!next) {
                object_id_parse(value ?: "", id);
                return result;
            }
        }
        free(name);
        name = steal_pointer(&next);
    }
    return error_set(err, ELOOP, "cannot follow the draft's %s to a commit", start);
}

int refs_resolve(const struct gitdir *gitdir, const char *prefix, const char *name,
                 struct object_id *id, struct error *err)
{
    /* In git's order: see gitrevisions(7). */
    static const char *const places[][2] = {
        {"", ""},
        {"refs/", ""},
        {"refs/tags/", ""},
        {"refs/heads/", ""},
        {"refs/remotes/", ""},
        {"refs/remotes/", "/HEAD"},
    };
    *id = (struct object_id){0};
    if (strcmp(name, "HEAD") == 0)
        return follow(gitdir, prefix, name, id, err);
    int result = 0;
    for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
        autofree char *place = text_format("%s%s%s", places[i][0], name, places[i][1]);
        const struct ref *ref = NULL;
        int looked = place ? look_up(gitdir, gitdir->refs, prefix, place, &ref, err)
                           : error_system(err, ENOMEM, "cannot look for %s", name);
        result = looked ?: result;
        if (looked == 0 && ref && !ref->is_from_host)
            return follow(gitdir, prefix, place, id, err);
    }
    return result;
}
