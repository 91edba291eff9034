#include "draft/review/commits/untaken.h"

#include <string.h>
#include <utlist.h>

#include "base/number.h"
#include "base/path.h"
#include "base/shell.h"
#include "base/text.h"
#include "draft/review/commits/refs.h"
#include "draft/review/commits/scratch.h"
#include "draft/review/requester.h"

enum {
    LINES_MAX = 20 /* a fetch can bring thousands of refs */
};

enum kind {
    KIND_UNKNOWN,
    KIND_COMMIT,
    KIND_OTHER
};

/* A ref that the session made or moved. */
struct suspect {
    UT_hash_handle hh;
    const struct ref *ref;
    struct object_id id; /* once `kind` is known, with any annotated tags peeled off */
    enum kind kind;
    bool host_has, is_untaken;
};

struct suspects {
    struct suspect *items;
    size_t count;
};

static void suspects_free(struct suspects *list)
{
    free(list->items);
}

#define SUSPECTS(name) AUTO(suspects_free) struct suspects name = {0}
#define EACH_SUSPECT(each, list)                                                                   \
    for (struct suspect * (each) = (list)->items;                                                  \
         (each) && (each) < (list)->items + (list)->count; (each)++)

/* Asks git what each id is. It answers with a line for each: "ID TYPE SIZE" or "NAME missing". */
static int peel(struct git_call call, struct suspects *list, struct error *err)
{
    autobuffer struct buffer queries = {0}, answers = {0};
    EACH_SUSPECT (suspect, list)
        buffer_printf(&queries, "%s^{}\n", suspect->id.hex);
    call.input = &queries;
    call.output = &answers;
    call.must_succeed = true;
    int result = GIT(call, err, "cat-file", "--batch-check");
    const char *line = answers.data ?: "";
    EACH_SUSPECT (suspect, list) {
        struct object_id id;
        size_t length = result == 0 ? object_id_parse(line, &id) : 0;
        if (length && line[length] == ' ') {
            suspect->id = id;
            suspect->kind = text_starts_with(line + length, " commit ") ? KIND_COMMIT : KIND_OTHER;
            suspect->host_has |= !call.scratch;
        }
        line = strchrnul(line, '\n');
        line += *line == '\n';
    }
    return result;
}

/* A branch, HEAD and the stash hold no tag, which spares most drafts a scratch repository. */
static bool may_hide_commit(const struct suspects *list)
{
    EACH_SUSPECT (suspect, list) {
        const char *name = suspect->ref->name;
        if (suspect->kind == KIND_UNKNOWN && !text_starts_with(name, "refs/heads/") &&
            !text_starts_with(name, REFS_STASH) && strcmp(path_name(name), "HEAD") != 0)
            return true;
    }
    return false;
}

/* An object that the host merely has is not safe: its next `git gc` may remove that. */
static int ask_what_host_reaches(const struct repository *host, struct suspects *list,
                                 struct error *err)
{
    autobuffer struct buffer ids = {0}, unreached = {0};
    EACH_SUSPECT (suspect, list) {
        suspect->is_untaken = !suspect->host_has || suspect->kind != KIND_COMMIT;
        if (!suspect->is_untaken)
            buffer_printf(&ids, "%s\n", suspect->id.hex);
    }
    if (!ids.length && !ids.failed)
        return 0;
    struct git_call call = {host, .input = &ids, .output = &unreached, .must_succeed = true};
    int result = GIT(call, err, "rev-list", "--stdin", "--not", "--all", "--");
    EACH_SUSPECT (suspect, list)
        suspect->is_untaken |= unreached.length && strstr(unreached.data, suspect->id.hex);
    return result;
}

/* A submodule that the session has cloned. What its remote has is not lost with the draft. */
static bool is_cloned(const struct gitdir *gitdir)
{
    const char *common = !gitdir->host && gitdir->around ? gitdir->around->common : NULL;
    const char *rest = common ? path_below(gitdir->path, common) : NULL;
    return rest && strstr(rest - 1, "/modules/");
}

static void exclude_remotes(const struct gitdir *gitdir, struct buffer *revisions)
{
    EACH_REF (ref, gitdir->refs) {
        if (*ref->id.hex && text_starts_with(ref->name, "refs/remotes/"))
            buffer_printf(revisions, "^%s\n", ref->id.hex);
    }
}

static int ask_what_remotes_reach(struct gitdir *gitdir, struct suspects *list, struct error *err)
{
    int result =
        scratch_make(gitdir, err) ?: peel((struct git_call){.scratch = gitdir->scratch}, list, err);
    autobuffer struct buffer revisions = {0}, unreached = {0};
    EACH_SUSPECT (suspect, list) {
        if (suspect->kind == KIND_COMMIT)
            buffer_printf(&revisions, "%s\n", suspect->id.hex);
    }
    exclude_remotes(gitdir, &revisions);
    struct git_call call = {.scratch = gitdir->scratch,
                            .input = &revisions,
                            .output = &unreached,
                            .must_succeed = true};
    result = result ?: GIT(call, err, "rev-list", "--stdin");
    EACH_SUSPECT (suspect, list)
        suspect->is_untaken = suspect->kind != KIND_COMMIT ||
                              (unreached.length && strstr(unreached.data, suspect->id.hex));
    return result;
}

/* `overlay` may be NULL, for all of them. */
static int examine(struct gitdir *gitdir, const struct overlay *overlay, struct suspects *list,
                   struct error *err)
{
    if (!(list->items = calloc(HASH_COUNT(gitdir->refs) + 1, sizeof *list->items)))
        return error_system(err, ENOMEM, "cannot list its refs");
    EACH_REF (ref, gitdir->refs) {
        if (*ref->id.hex && !ref->is_from_host && (!overlay || ref->overlay == overlay))
            list->items[list->count++] = (struct suspect){.ref = ref, .id = ref->id};
    }
    if (!list->count)
        return 0;
    if (is_cloned(gitdir))
        return ask_what_remotes_reach(gitdir, list, err);
    /* A repository that the session made may be a clone of the one around it. */
    struct git_call on_host = {gitdir->host ?: gitdir->around};
    int result = on_host.repository ? peel(on_host, list, err) : 0;
    if (result == 0 && may_hide_commit(list)) {
        result = scratch_make(gitdir, err)
                     ?: peel((struct git_call){.scratch = gitdir->scratch}, list, err);
        if (result == 0 && on_host.repository)
            result = peel(on_host, list, err);
    }
    return result ?: ask_what_host_reaches(on_host.repository, list, err);
}

bool untaken_in(const struct gitdirs *all, const struct overlay *overlay)
{
    struct gitdir *gitdir;
    LL_FOREACH (all->first, gitdir) {
        EACH_REF (ref, gitdir->refs) {
            if (ref->problem && ref->overlay == overlay)
                return true;
        }
        SUSPECTS(list);
        struct error err;
        if (examine(gitdir, overlay, &list, &err) < 0)
            return true;
        EACH_SUSPECT (suspect, &list) {
            if (suspect->is_untaken)
                return true;
        }
    }
    return false;
}

/* Appends a line "^ID" for each commit that a ref or a HEAD of the host has. */
static int exclude_hosts(const struct repository *host, struct buffer *revisions, struct error *err)
{
    autobuffer struct buffer tips = {0};
    struct git_call call = {host, .output = &tips, .must_succeed = true};
    int result = GIT(call, err, "rev-list", "--no-walk", "--all", "--");
    for (char *rest = tips.data, *line; (line = strsep(&rest, "\n")) && *line;)
        buffer_printf(revisions, "^%s\n", line);
    return result;
}

static int count_in(struct gitdir *gitdir, size_t *count, struct error *err)
{
    EACH_REF (ref, gitdir->refs) {
        if (ref->problem)
            return error_set(err, EINVAL, "%s/%s: %s", gitdir->path, ref->name, ref->problem);
    }
    SUSPECTS(list);
    int result = examine(gitdir, NULL, &list, err);
    autobuffer struct buffer revisions = {0};
    EACH_SUSPECT (suspect, &list) {
        if (suspect->is_untaken && suspect->kind != KIND_OTHER)
            buffer_printf(&revisions, "%s\n", suspect->id.hex);
    }
    if (result < 0 || (!revisions.length && !revisions.failed))
        return result;
    if (is_cloned(gitdir))
        exclude_remotes(gitdir, &revisions);
    const struct repository *host = gitdir->host ?: gitdir->around;
    result = scratch_make(gitdir, err) ?: host ? exclude_hosts(host, &revisions, err) : 0;
    /* A repository that the session made need not have the commits of the one around it. */
    struct git_call call = {.scratch = gitdir->scratch, .input = &revisions, .must_succeed = true};
    autofree char *line = NULL;
    result =
        result ?: GIT_LINE(call, &line, err, "rev-list", "--count", "--ignore-missing", "--stdin");
    int commits = result ?: number_parse_int(line);
    if (commits <= 0)
        return result ?: error_set(err, ENOENT, "the refs of %s lead to no commit", gitdir->path);
    *count += (size_t)commits;
    return 0;
}

int untaken_count(const struct gitdirs *all, size_t *count, struct error *err)
{
    int result = 0;
    struct gitdir *gitdir;
    LL_FOREACH (all->first, gitdir)
        result = result ?: count_in(gitdir, count, err);
    return result;
}

/* The shortest name by which --from finds the ref. One that a terminal cannot show is no use. */
static void put_name(struct buffer *out, const struct gitdir *gitdir, const struct ref *ref)
{
    static const char *const omitted[] = {"refs/heads/", "refs/tags/", "refs/remotes/", "refs/",
                                          ""};
    autofree char *prefix = gitdir->host ? gitdir_prefix(gitdir->host) : strdup("");
    const char *full = strcmp(ref->name, REFS_STASH "@{0}") == 0 ? REFS_STASH : ref->name;
    autofree char *shown = text_escape(full);
    bool is_usable = prefix && shown && strcmp(shown, full) == 0 && !strpbrk(shown, "~^");
    for (size_t i = 0; is_usable && i < ARRAY_SIZE(omitted); i++) {
        if (!text_starts_with(full, omitted[i]))
            continue;
        const char *name = full + strlen(omitted[i]);
        struct object_id id;
        if (*name != '-' && refs_resolve(gitdir, prefix, name, &id, NULL) == 0 &&
            strcmp(id.hex, ref->id.hex) == 0) {
            shell_quote(out, name);
            return;
        }
    }
    buffer_puts(out, ref->id.hex);
}

static void put_path(struct buffer *out, const char *host_path)
{
    autofree char *path = requester_path(host_path);
    out->failed |= !path;
    shell_quote(out, path ?: "");
}

/* Appends a command that gives the host a repository for one that the session made. */
static const char *put_init(struct buffer *out, const struct gitdirs *all,
                            const struct gitdir *gitdir, const struct ref *ref)
{
    const char *top = NULL;
    const struct worktree *worktree;
    LL_FOREACH (all->worktrees, worktree) {
        if (worktree->gitdir == gitdir && !*worktree->prefix)
            top = worktree->top;
    }
    buffer_printf(out, "git init %s%s", top ? "" : "--bare ",
                  strlen(ref->id.hex) == 64 ? "--object-format=sha256 " : "");
    put_path(out, top ?: gitdir->path);
    buffer_puts(out, " && ");
    return top ?: gitdir->path;
}

static void report_command(const struct gitdirs *all, const struct gitdir *gitdir,
                           const struct ref *ref, const char *intro)
{
    autobuffer struct buffer command = {0};
    const char *top = gitdir->host ? gitdir->host->top : put_init(&command, all, gitdir, ref);
    buffer_printf(&command, "sbxfs apply --branch NAME %s", gitdir->review->session);
    bool is_linked = gitdir->host && gitdir->host->dir && gitdir->host->common &&
                     strcmp(gitdir->host->dir, gitdir->host->common) != 0;
    if (all->first->next || !gitdir->host || is_linked) {
        buffer_puts(&command, " ");
        put_path(&command, top);
    }
    buffer_puts(&command, " --from ");
    put_name(&command, gitdir, ref);
    requester_note("%s: %s", intro, command.failed ? ref->name : command.data);
}

struct advice {
    const struct gitdirs *all;
    const char *intro;
    size_t lines, commands;
    bool has_dead_end; /* there is something that no command can take */
};

static void advise_on_suspects(struct advice *advice, const struct gitdir *gitdir,
                               struct suspects *list)
{
    struct suspect *seen = NULL, *twin;
    EACH_SUSPECT (suspect, list) {
        HASH_FIND_STR(seen, suspect->id.hex, twin);
        if (!suspect->is_untaken || twin)
            continue;
        HASH_ADD_STR(seen, id.hex, suspect);
        advice->has_dead_end |= suspect->kind == KIND_OTHER;
        if (++advice->lines > LINES_MAX)
            continue;
        if (suspect->kind == KIND_OTHER)
            report("no branch can take the draft's %s in %s: it is not a commit",
                   suspect->ref->name, gitdir->path);
        else
            report_command(advice->all, gitdir, suspect->ref,
                           advice->commands++ ? "and, with another NAME" : advice->intro);
    }
    HASH_CLEAR(hh, seen);
}

static void advise(struct advice *advice, struct gitdir *gitdir)
{
    EACH_REF (ref, gitdir->refs) {
        advice->has_dead_end |= ref->problem != NULL;
        if (ref->problem && ++advice->lines <= LINES_MAX)
            report("cannot tell which commits the draft's %s/%s holds: %s", gitdir->path, ref->name,
                   ref->problem);
    }
    SUSPECTS(list);
    struct error err;
    if (examine(gitdir, NULL, &list, &err) == 0) {
        advise_on_suspects(advice, gitdir, &list);
        return;
    }
    advice->has_dead_end = true;
    report("cannot tell whether the host has the commits of the draft's %s: %s", gitdir->path,
           err.message);
}

bool untaken_report_all(const struct gitdirs *all, const char *intro)
{
    struct advice advice = {all, intro};
    struct gitdir *gitdir;
    LL_FOREACH (all->first, gitdir)
        advise(&advice, gitdir);
    if (advice.lines > LINES_MAX)
        requester_note("and %zu more refs, which are named once these are taken",
                       advice.lines - LINES_MAX);
    if (advice.has_dead_end)
        requester_note(
            "until that is repaired or removed, only sbxfs close --force closes session %s",
            all->first->review->session);
    return advice.commands > 0;
}

bool untaken_report(const struct review *review, const char *intro)
{
    GITDIRS(all);
    struct error err;
    if (gitdirs_open(review, &all, &err) == 0)
        return untaken_report_all(&all, intro);
    report("%s", err.message);
    return false;
}
