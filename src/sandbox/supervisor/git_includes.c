/* Reading the host's git config files, and following their includes. */
#include <string.h>
#include <sys/stat.h>

#include "base/path.h"
#include "sandbox/supervisor/git_internal.h"

enum {
    READS_MAX = 256,
    DEPTH_MAX = 10, /* git's own limit */
    WRITABLE_SIZE_MAX = 128 << 10,
    ENTRY_OVERHEAD = 16, /* brackets, quotes and spaces */
};

struct bounded_file {
    struct config_file *file;
    size_t size;
};

/*
 * Each entry is written with its section's name, so a small file can swell to any size. This
 * process is under none of the session's limits.
 */
static void take_bounded(void *context, const struct git_entry *entry)
{
    struct bounded_file *bounded = context;
    const struct config_file *file = bounded->file;
    if (bounded->size > WRITABLE_SIZE_MAX)
        return;
    if (file->is_writable)
        bounded->size += strlen(entry->section) + strlen(entry->subsection ?: "") +
                         strlen(entry->key) + strlen(entry->value ?: "") + ENTRY_OVERHEAD;
    if (bounded->size <= WRITABLE_SIZE_MAX)
        git_take_entry(bounded->file, entry);
    else
        NOTE(file->all->box, always,
             "git in the sandbox goes without the rest of %s: settings that a session can change "
             "are limited to 128 KiB a file",
             file->path);
}

void git_read_config(struct config_file file, const char *path)
{
    struct sandbox *box = file.all->box;
    if (file.depth++ > DEPTH_MAX || ++file.all->reads > READS_MAX) {
        git_note_unusable(&file, path, -EMFILE);
        return;
    }
    autohostfile struct host_file found = {0};
    autobuffer struct buffer text = {0};
    struct stat st;
    int result = host_file_find(box, path, &found);
    if (result == 0 && file.is_system)
        file.is_system = !found.is_writable && stat(found.real, &st) == 0 && st.st_mode & S_IROTH;
    if (result == 0 && file.is_writable && !found.inside) {
        if (host_file_is_shown(box, path)) {
            git_put(file.out, "include", NULL, "path", path);
            return;
        }
        result = -EXDEV;
    }
    result = result ?: host_file_read(box, &found, FILE_SIZE_MAX, &text);
    if (is_absent(result))
        return;
    if (result < 0) {
        if (!file.only_identity)
            git_note_unusable(&file, path, result);
        file.only_identity = true;
        buffer_truncate(&text, 0);
        if (host_file_read_unchecked(path, FILE_SIZE_MAX, &text) < 0)
            return;
    }
    file.path = path;
    file.is_writable |= found.is_writable;
    struct bounded_file bounded = {&file};
    box->spec.failed |= git_config_entries(text.data, text.length, take_bounded, &bounded) < 0;
}

/* As for an include, a relative path starts at the file that has it. */
static char *path_from(const struct config_file *file, const char *named)
{
    autofree char *path = host_file_expand(named);
    if (!path || *path == '/')
        return steal_pointer(&path);
    autofree char *dir = file->path ? path_parent(file->path) : NULL;
    return dir ? path_join(dir, path) : NULL;
}

/* The pattern of a "gitdir:" condition, spelt out as git does. */
static char *full_pattern(const struct config_file *file, const char *given)
{
    const char *end = text_ends_with(given, "/") ? "**" : "";
    if (text_starts_with(given, "./")) {
        autofree char *real = file->path ? realpath(file->path, NULL) : NULL;
        autofree char *dir = real ? path_parent(real) : NULL;
        return dir ? text_format("%s%s%s", dir, given + 1, end) : NULL;
    }
    autofree char *path = host_file_expand(given);
    return path ? text_format("%s%s%s", *path == '/' ? "" : "**/", path, end) : NULL;
}

/* Git also matches the path by which it was entered, which may lead through a symlink. */
static char *real_pattern(const char *pattern)
{
    const char *rest = memrchr(pattern, '/', strcspn(pattern, "*?["));
    autofree char *dir = rest ? strndup(pattern, (size_t)(rest - pattern)) : NULL;
    autofree char *real = dir ? realpath(dir, NULL) : NULL;
    return real ? text_format("%s%s", real, rest) : NULL;
}

static bool repeats_source(const struct launch_spec *spec, size_t index)
{
    for (size_t i = 0; i < index; i++)
        if (path_below(spec->sources.items[index], spec->sources.items[i]) &&
            path_below(spec->source_paths.items[index], spec->source_paths.items[i]))
            return true;
    return false;
}

/* Appends the patterns for the sandbox's paths. Returns whether they cover all the mounts. */
static bool move_pattern(const struct config_file *file, const char *given, bool folds_case,
                         struct buffer *out)
{
    const struct launch_spec *spec = &file->all->box->spec;
    autofree char *pattern = full_pattern(file, given);
    autofree char *real = pattern ? real_pattern(pattern) : NULL;
    bool covers = true;
    for (size_t i = 0; pattern && i < spec->sources.count; i++) {
        const char *source = spec->sources.items[i], *path = spec->source_paths.items[i];
        if (repeats_source(spec, i))
            continue;
        size_t before = out->length;
        bool is_all = git_move_pattern(pattern, folds_case, source, path, out);
        if (real && out->length == before)
            is_all = git_move_pattern(real, folds_case, source, path, out);
        covers &= is_all || i + spec->extras.count >= spec->sources.count;
    }
    return covers;
}

/* One that cannot apply to any source is left out, as it tells of the owner's other work. */
static void take_conditional(const struct config_file *file, const char *condition,
                             const char *path)
{
    autobuffer struct buffer rests = {0}, text = {0};
    struct config_file included = *file;
    included.out = &text;
    const char *rest = strchrnul(condition, ':');
    rest += *rest == ':';
    bool folds_case = text_starts_with(condition, "gitdir/i:");
    if (folds_case || text_starts_with(condition, "gitdir:")) {
        included.is_conditional |= !move_pattern(file, rest, folds_case, &rests);
    } else if (!git_holds_credential(&(struct git_entry){"includeif", condition, "path"})) {
        included.is_conditional = true;
        buffer_append(&rests, rest, strlen(rest) + 1);
    }
    if (rests.length)
        git_read_config(included, path);
    file->out->failed |= rests.failed || text.failed;
    struct copy_path copy;
    int result = text.length ? git_add_copy(file->all, &text, &copy) : -ENOENT;
    if (result == -EMFILE)
        git_note_unusable(file, path, result);
    for (size_t at = 0; result == 0 && at < rests.length; at += strlen(rests.data + at) + 1) {
        autofree char *moved =
            text_format("%.*s%s", (int)(rest - condition), condition, rests.data + at);
        file->out->failed |= !moved;
        git_put(file->out, "includeIf", moved, "path", copy.text);
    }
}

void git_take_include(const struct config_file *file, const struct git_entry *entry)
{
    autofree char *path = path_from(file, entry->value);
    bool is_plain = strcmp(entry->section, "include") == 0;
    if (path && is_plain && !entry->subsection)
        git_read_config(*file, path);
    else if (path && !is_plain && entry->subsection)
        take_conditional(file, entry->subsection, path);
}
