/* The git directories of a repository's sides: from the request, through git, to the answer. */
#include <sys/stat.h>
#include <utlist.h>

#include "base/dir.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "git/replay/internal.h"
#include "git/run.h"

/* All that git will find configured. A merge of files does not follow renamed directories either.
 */
#define CONFIG                                                                                     \
    "[user]\nname = sbxfs\nemail = sbxfs@localhost\n[merge]\ndirectoryRenames = false\n"           \
    "[core]\nrepositoryformatversion = 1\nuntrackedCache = false\nsplitIndex = false\n"            \
    "commitGraph = false\n[extensions]\n"

enum {
    NS_PER_S = 1000000000
};

static void check(struct replay *replay, int result, const char *path)
{
    if (result < 0 && !replay->failure.number)
        error_system(&replay->failure, result, "cannot use %s", path);
}

void replay_refuse(struct replay *replay, const char *format, ...)
{
    const char *why = replay_own(replay, text_format_rest(format));
    if (!replay->failure.number)
        replay_put(&replay->answer,
                   (struct replay_record){REPLAY_REFUSAL, .data = why, .length = strlen(why)});
}

const char *directory_of(struct replay *replay, enum replay_side side, const char *prefix)
{
    return replay_format(replay, "%s/%s", replay->dirs[side], prefix);
}

struct text directory_git(struct replay *replay, const char *dir, const struct buffer *input,
                          bool may_say_no, const char *const *words)
{
    autobuffer struct buffer output = {0};
    struct git_command command = {dir,
                                  "the draft",
                                  .is_scratch = true,
                                  .input = input,
                                  .output = &output,
                                  .must_succeed = !may_say_no};
    check(replay, input && input->failed ? -ENOMEM : 0, dir);
    int status = replay->failure.number ? -1 : git_run(&command, words, &replay->failure);
    if (status < 0)
        return (struct text){.is_no = true};
    buffer_append(&output, "", 0);
    size_t length = output.length;
    return (struct text){replay_own(replay, buffer_steal(&output)), length, status == 1};
}

char *text_take(struct text *text, char end)
{
    if (!text->length)
        return NULL;
    char *start = text->data, *found = memchr(start, end, text->length);
    size_t taken = found ? (size_t)(found - start) + 1 : text->length;
    if (found)
        *found = '\0';
    text->data += taken;
    text->length -= taken;
    return start;
}

char *text_line(struct text text)
{
    return text_take(&text, '\n');
}

void directory_write(struct replay *replay, const char *dir, const struct replay_record *file)
{
    const char *path = replay_format(replay, "%s/%s", dir, file->path);
    int result = file_make_dirs(replay_own(replay, path_parent(path)), 0700)
                     ?: file_replace(path, file->data, file->length, 0600, false);
    struct timespec time = {(time_t)(file->number / NS_PER_S), (long)(file->number % NS_PER_S)};
    if (result == 0 && file->number &&
        utimensat(AT_FDCWD, path, (struct timespec[]){time, time}, 0))
        result = -errno;
    check(replay, result, path);
}

static void write_text(struct replay *replay, const char *dir, const char *path, const char *text)
{
    directory_write(replay, dir,
                    &(struct replay_record){.path = path, .data = text, .length = strlen(text)});
}

static const char *make_directory(struct replay *replay, const char *name, uint64_t flags,
                                  const char *shallow)
{
    const char *dir = replay_format(replay, "%s/%s", replay->top, name);
    write_text(replay, dir, "config",
               replay_format(replay, CONFIG "objectformat = %s\n%s\n",
                             flags & REPLAY_SHA256 ? "sha256" : "sha1",
                             flags & REPLAY_REFTABLE ? "refstorage = reftable" : ""));
    if (shallow)
        write_text(replay, dir, "shallow", shallow);
    check(replay, file_make_dirs(replay_format(replay, "%s/refs", dir), 0700), dir);
    check(replay, symlink("../objects", replay_format(replay, "%s/objects", dir)) ? -errno : 0,
          dir);
    return dir;
}

static void write_side(struct replay *replay, enum replay_side side)
{
    const struct checkout *checkout;
    LL_FOREACH (replay->checkouts, checkout) {
        if (*checkout->prefix && (!checkout->is_made || side == REPLAY_DRAFT))
            write_text(replay, directory_of(replay, side, checkout->prefix), "commondir",
                       "../..\n");
    }
    EACH_ITEM (file, replay->files) {
        if (file->values[side])
            directory_write(replay, replay->dirs[side], &file->files[side]);
    }
}

struct replay_record directory_lay_out(struct replay *replay, struct replay_record start,
                                       struct wire *request)
{
    static const char *const names[] = {"base", "draft", "host"};
    autobuffer struct buffer shallow = {0}; /* history ends wherever it does on any side */
    struct replay_record record;
    replay->files = table_new(replay);
    replay->pinned = table_new(replay);
    replay->checkouts = NULL;
    for (uint64_t count = 0; replay_next(request, &record) && record.kind != REPLAY_REPOSITORY;) {
        if (record.kind == REPLAY_WORKTREE) {
            struct checkout *checkout = replay_own(replay, calloc(1, sizeof *checkout));
            *checkout = (struct checkout){NULL, record.path, ++count, record.number != 0};
            LL_APPEND(replay->checkouts, checkout);
        } else if (record.kind == REPLAY_PINNED) {
            const char *name = replay_format(replay, "%d %s", (int)record.place, record.path);
            table_obtain(replay, replay->pinned, name)->files[REPLAY_BASE] = record;
        } else if (strcmp(record.path, "shallow") == 0) {
            buffer_puts(&shallow, record.data);
        } else if (record.place < REPLAY_SIDES) {
            struct item *file = table_obtain(replay, replay->files, record.path);
            file->files[record.place] = record;
            file->values[record.place] = record.data;
        }
    }
    /* Through a link, because a list of alternates cannot hold every path. */
    write_text(replay, replay->top, "objects/info/alternates", "../borrowed\n");
    check(replay,
          symlink(start.path, replay_format(replay, "%s/borrowed", replay->top)) ? -errno : 0,
          replay->top);
    for (enum replay_side side = 0; side < REPLAY_SIDES; side++) {
        replay->dirs[side] = make_directory(replay, names[side], start.number, shallow.data);
        write_side(replay, side);
    }
    replay->spare = make_directory(replay, "spare", start.number & REPLAY_SHA256, shallow.data);
    write_text(replay, replay->spare, "HEAD", "ref: refs/heads/none\n");
    replay->empty_tree = text_line(RUN(replay, replay->spare, NULL, "mktree"));
    return record;
}

static bool is_same_file(const struct replay_record *a, const struct replay_record *b)
{
    return a->data && b->data && a->length == b->length && !memcmp(a->data, b->data, a->length);
}

bool directory_is_drafts(const struct item *file)
{
    return file && file->values[REPLAY_DRAFT] &&
           !is_same_file(&file->files[REPLAY_DRAFT], &file->files[REPLAY_BASE]);
}

static void answer_file(struct replay *replay, const char *full, const char *path)
{
    autobuffer struct buffer content = {0};
    buffer_append(&content, "", 0);
    check(replay, file_read(AT_FDCWD, full, SIZE_MAX / 2, &content), full);
    struct replay_record record = {REPLAY_FILE, path, 0, content.data, content.length};
    struct item *file = table_obtain(replay, replay->files, path);
    file->is_decided = true;
    /* Git distrusts the entries that are as new as their index, and must go on doing so. */
    if (strcmp(path_name(path), "index") == 0)
        record.number = file->files[REPLAY_HOST].number;
    if (!is_same_file(&record, &file->files[REPLAY_HOST]))
        replay_put(&replay->answer, record);
}

static bool is_state(const struct replay *replay, const char *path)
{
    const struct checkout *checkout;
    LL_FOREACH (replay->checkouts, checkout) {
        if (!checkout->is_made && text_starts_with(path, checkout->prefix) &&
            replay_is_state(path + strlen(checkout->prefix)))
            return true;
    }
    return false;
}

/* `prefix` is "" or ends with a slash. */
static void answer_directory(struct replay *replay, const char *prefix)
{
    const char *dir = directory_of(replay, REPLAY_HOST, prefix);
    autodir struct dir list = dir_open_sorted(AT_FDCWD, dir);
    EACH_DIR_ENTRY (entry, &list) {
        const char *path = replay_format(replay, "%s%s", prefix, entry->d_name);
        if (entry->d_type == DT_DIR)
            answer_directory(replay, replay_format(replay, "%s/", path));
        else if (is_state(replay, path))
            answer_file(replay, replay_format(replay, "%s%s", dir, entry->d_name), path);
    }
    check(replay, list.error, dir);
}

/* Only what the result needs: merging has made many more objects. */
static void answer_objects(struct replay *replay)
{
    struct text objects = RUN(replay, replay->spare, &replay->new_commits, "rev-list", "--objects",
                              "--no-object-names", "--missing=allow-any", "--stdin");
    buffer_append(&replay->new_blobs, objects.data, objects.length);
    const char *name = text_line(RUN(replay, replay->spare, &replay->new_blobs, "pack-objects",
                                     "--quiet", "--local", "--non-empty", "pack"));
    static const char *const endings[] = {"pack", "idx"};
    for (size_t i = 0; name && i < ARRAY_SIZE(endings); i++)
        answer_file(replay, replay_format(replay, "%s/pack-%s.%s", replay->spare, name, endings[i]),
                    replay_format(replay, "objects/pack/pack-%s.%s", name, endings[i]));
    buffer_free(&replay->new_commits);
    buffer_free(&replay->new_blobs);
}

void directory_answer(struct replay *replay)
{
    if (replay->new_commits.length || replay->new_blobs.length)
        answer_objects(replay);
    answer_directory(replay, "");
    EACH_ITEM (file, replay->files) {
        if (file->values[REPLAY_HOST] && !file->is_decided)
            replay_put(&replay->answer, (struct replay_record){REPLAY_REMOVAL, file->name});
    }
}
