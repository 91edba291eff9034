/* A record's file is a line with the version, then the fields of codec.h. Its time is its age. */
#include "draft/review/undo/record.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/number.h"
#include "base/path.h"
#include "base/tree.h"
#include "draft/content.h"
#include "draft/review/requester.h"
#include "store/reserve.h"

#define MAGIC "sbxfs undo "
#define FOLDER_NAME "%012" PRIu64 /* so that names sort as numbers do */
#define SIZE_LINK "size"          /* a symlink to the number of bytes, once they were counted */

void record_free(struct record *record)
{
    buffer_free(&record->steps);
    buffer_free(&record->marks);
    buffer_free(&record->branches);
    buffer_free(&record->text);
    free(steal_pointer(&record->dir));
}

struct mark mark_of_content(struct checksum sum)
{
    struct mark mark = {"remainder-"};
    for (size_t i = 0; i < sizeof sum.bytes; i++)
        snprintf(strchr(mark.text, '\0'), 3, "%02x", sum.bytes[i]);
    return mark;
}

void mark_add(struct buffer *marks, const char *mark, const char *layer, const char *path)
{
    buffer_printf(marks, "%s/%s/%s%c", mark, layer, path, '\0');
}

const char *record_command(const struct record *record)
{
    static const char *const names[] = {
        [ACTION_APPLY] = "apply", [ACTION_DISCARD] = "discard", [ACTION_BRANCH] = "apply --branch"};
    return names[record->action];
}

static void code_step(struct codec *codec, void *item)
{
    struct step *step = item;
    struct checksum *sum = &step->new_checksum;
    journal_code_step(codec, step);
    uint64_t is_known = sum->is_known, halves[2];
    memcpy(halves, sum->bytes, sizeof halves);
    uint64_t *numbers[] = {&step->old_size, &step->old_mtime_ns, &step->moved_to,
                           &is_known,       &halves[0],          &halves[1]};
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
        codec_number(codec, numbers[i]);
    memcpy(sum->bytes, halves, sizeof halves);
    sum->is_known = is_known;
}

static void code_branch(struct codec *codec, void *item)
{
    struct made_branch *branch = item;
    codec_text(codec, &branch->repository);
    codec_text(codec, &branch->name);
    codec_text(codec, &branch->commit);
}

static void code_array(struct codec *codec, struct buffer *items, size_t size,
                       void (*code)(struct codec *, void *item))
{
    uint64_t count = items->length / size;
    codec_number(codec, &count);
    for (size_t i = 0; i < count && !codec->failed; i++) {
        if (!codec->out) {
            char *room = buffer_reserve(items, size);
            if (!room)
                return;
            memset(room, 0, size);
            items->length += size;
        }
        code(codec, items->data + i * size);
    }
}

/* The marks take up the rest. */
static void code_record(struct codec *codec, struct record *record)
{
    codec_number(codec, &record->action);
    codec_number(codec, &record->id);
    codec_text(codec, &record->session);
    codec_number(codec, &record->changes);
    code_array(codec, &record->steps, sizeof(struct step), code_step);
    code_array(codec, &record->branches, sizeof(struct made_branch), code_branch);
    if (codec->out && record->marks.length)
        buffer_append(codec->out, record->marks.data, record->marks.length);
    else if (!codec->out)
        buffer_append(&record->marks, codec->at, (size_t)(codec->end - codec->at));
}

static bool lacks_memory(const struct record *record)
{
    return record->steps.failed || record->marks.failed || record->branches.failed;
}

int record_save(struct record *record, const char *name)
{
    autobuffer struct buffer text = {0};
    buffer_printf(&text, MAGIC "%d\n", RECORD_VERSION);
    code_record(&(struct codec){&text}, record);
    autofree char *path = path_join(record->dir, name);
    return !path || text.failed || lacks_memory(record)
               ? -ENOMEM
               : file_replace(path, text.data, text.length, 0600, true);
}

int record_parse(struct record *record)
{
    struct codec codec;
    int result = codec_start(&codec, &record->text, MAGIC, RECORD_VERSION);
    if (result < 0 || !codec_skip(&codec, "\n"))
        return result ?: -EINVAL;
    code_record(&codec, record);
    if (lacks_memory(record))
        return -ENOMEM;
    EACH_ELEMENT (struct step, step, &record->steps)
        codec.failed |= step->moved_to > record->steps.length / sizeof *step;
    return codec.failed || codec.end[-1] || record->action >= ACTIONS ? -EINVAL : 0;
}

static struct dir list_newest_first(const char *workspace)
{
    autofree char *path = path_join(workspace, RECORDS_FOLDER);
    struct dir list = dir_open_sorted(AT_FDCWD, path);
    dir_reverse(&list);
    return list;
}

static char *folder_path(const char *workspace, const char *name)
{
    return text_format("%s/" RECORDS_FOLDER "/%s", workspace, name);
}

int record_make_folder(struct record *record, const char *workspace)
{
    autodir struct dir list = list_newest_first(workspace);
    uint64_t last = 0;
    EACH_DIR_ENTRY (entry, &list) {
        if (number_parse(entry->d_name, 10, INT64_MAX, &last) == 0)
            break;
    }
    if (list.error && list.error != -ENOENT)
        return list.error;
    record->number = last + 1;
    record->dir = text_format("%s/" RECORDS_FOLDER "/" FOLDER_NAME, workspace, record->number);
    return record->dir ? file_make_dirs(record->dir, 0700) : -ENOMEM;
}

enum state {
    STATE_NONE, /* the folder holds no record */
    STATE_EXPIRED,
    STATE_GOOD,
    STATE_NEWER,
};

static enum state state_of(const char *dir)
{
    autofree char *path = dir ? path_join(dir, RECORD_FILE) : NULL;
    autoclose int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    char head[64] = "";
    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0 || read(fd, head, sizeof head - 1) < 0)
        return errno == ENOENT || errno == ENOTDIR ? STATE_NONE : STATE_GOOD;
    struct codec codec;
    if (codec_start(&codec, &(struct buffer){head, strlen(head)}, MAGIC, RECORD_VERSION) == -EPROTO)
        return STATE_NEWER;
    return clock_wall_ms() / 1000 - st.st_mtime > RECORD_DAYS * 86400L ? STATE_EXPIRED : STATE_GOOD;
}

bool record_is_kept(const char *dir)
{
    enum state state = state_of(dir);
    return state == STATE_GOOD || state == STATE_NEWER;
}

static int load(struct record *record, struct error *err)
{
    autofree char *path = record->dir ? path_join(record->dir, RECORD_FILE) : NULL;
    int result =
        path ? file_read(AT_FDCWD, path, SIZE_MAX / 2, &record->text) ?: record_parse(record)
             : -ENOMEM;
    if (result == -EPROTO)
        return error_set(err, result, "a newer sbxfs made the undo record %s; run that version",
                         path);
    if (result == -EINVAL)
        return error_set(err, result,
                         "the undo record %s is damaged; drop it with: sbxfs undo --forget", path);
    return result < 0 ? error_system(err, result, "cannot read an undo record") : 0;
}

int record_load_last(struct record *record, const char *workspace, struct error *err)
{
    autodir struct dir list = list_newest_first(workspace);
    EACH_DIR_ENTRY (entry, &list) {
        autofree char *dir = folder_path(workspace, entry->d_name);
        enum state state = state_of(dir);
        if (state == STATE_EXPIRED)
            return requester_refuse(
                err, ENOENT, "nothing_to_undo",
                "nothing to undo: the last apply or discard was more than %d days ago",
                RECORD_DAYS);
        if (state == STATE_NONE || number_parse(entry->d_name, 10, INT64_MAX, &record->number) < 0)
            continue;
        record->dir = steal_pointer(&dir);
        return load(record, err);
    }
    if (list.error && list.error != -ENOENT)
        return error_system(err, list.error, "cannot read the undo records in %s", workspace);
    return requester_refuse(err, ENOENT, "nothing_to_undo", "nothing to undo");
}

int record_drop(const char *dir)
{
    autofree char *path = dir ? path_join(dir, RECORD_FILE) : NULL;
    return path && (unlink(path) == 0 || errno == ENOENT) ? 0 : -errno;
}

static uint64_t size_of(const char *dir, bool dry_run)
{
    autofree char *path = path_join(dir, SIZE_LINK);
    char text[24] = "";
    uint64_t bytes;
    if (path && readlink(path, text, sizeof text - 1) > 0 &&
        number_parse(text, 10, INT64_MAX, &bytes) == 0)
        return bytes;
    bool is_whole;
    bytes = tree_count_bytes(dir, &is_whole);
    /* What a job has put out of reach counts as too much. */
    if (!is_whole)
        return bytes + RECORDS_BYTES_MAX;
    snprintf(text, sizeof text, "%" PRIu64, bytes);
    if (path && !dry_run && symlink(text, path) < 0)
        unlink(path);
    return bytes;
}

/* Undo goes back in order, so once a record goes, all older ones do. */
static void trim(const char *workspace, bool drops, bool dry_run, struct records_removed *removed)
{
    autodir struct dir list = list_newest_first(workspace);
    uint64_t count = 0, bytes = 0;
    EACH_DIR_ENTRY (entry, &list) {
        autofree char *dir = folder_path(workspace, entry->d_name);
        enum state state = state_of(dir);
        if (!dir || state == STATE_NONE || state == STATE_NEWER)
            continue;
        drops = drops || state == STATE_EXPIRED || ++count > RECORDS_MAX ||
                (count > 1 && (bytes += size_of(dir, dry_run)) > RECORDS_BYTES_MAX);
        if (!drops)
            continue;
        uint64_t size = removed ? tree_count_bytes(dir, NULL) : 0;
        int result = dry_run ? 0 : record_drop(dir);
        if (result < 0)
            report("cannot remove %s: %s", dir, strerror(-result));
        else if (removed)
            *removed = (struct records_removed){removed->count + 1, removed->bytes + size};
    }
}

void records_trim(const char *workspace, bool dry_run, struct records_removed *removed)
{
    autofree char *root = path_parent(workspace);
    trim(workspace, reserve_disk_is_short(root), dry_run, removed);
}

void records_drop_all(const char *workspace)
{
    trim(workspace, true, false, NULL);
}

/* A link that cannot be removed is never used, and only shows in the session's count of links. */
static void unlink_shared(const char *dir)
{
    autoclose int top = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    autobuffer struct buffer paths = {0};
    if (top < 0 || file_read(top, RECORD_SHARED, SIZE_MAX / 2, &paths) < 0)
        return;
    EACH_STRING (path, &paths) {
        autoclose int parent = content_open_parent(top, path);
        struct stat st;
        if (parent < 0 || unlinkat(parent, path_name(path), 0) == 0 || errno != EACCES ||
            fstat(parent, &st) < 0)
            continue;
        chmod(file_fd_path(parent).text, S_IRWXU);
        unlinkat(parent, path_name(path), 0);
        chmod(file_fd_path(parent).text, st.st_mode & 07777);
    }
    unlinkat(top, RECORD_SHARED, 0);
}

void records_sweep(const char *workspace)
{
    autodir struct dir list = list_newest_first(workspace);
    EACH_DIR_ENTRY (entry, &list) {
        autofree char *dir = folder_path(workspace, entry->d_name);
        enum state state = state_of(dir);
        int result = state == STATE_NONE ? tree_remove(list.fd, entry->d_name) : 0;
        if (result < 0)
            report("cannot remove %s: %s", dir, strerror(-result));
        if (dir && state == STATE_GOOD)
            unlink_shared(dir);
    }
}
