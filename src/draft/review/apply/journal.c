/* A line with the version, then fields that each end with a NUL. Numbers are hexadecimal. */
#include "draft/review/apply/journal.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>

#include "base/dir.h"
#include "base/file.h"
#include "base/number.h"
#include "base/path.h"
#include "ipc/review_program.h"

#define MAGIC "sbxfs review "

/* Reads or writes, so that the two cannot disagree on the order of the fields. */
struct codec {
    struct buffer *out; /* NULL when reading */
    const char *at, *end;
    bool failed;
};

static void code_text(struct codec *codec, const char **text)
{
    if (codec->out) {
        buffer_append(codec->out, *text, strlen(*text) + 1);
        return;
    }
    const char *stop = memchr(codec->at, '\0', (size_t)(codec->end - codec->at));
    codec->failed |= !stop;
    *text = stop ? codec->at : "";
    codec->at = stop ? stop + 1 : codec->end;
}

static void code_number(struct codec *codec, uint64_t *number)
{
    if (codec->out) {
        buffer_printf(codec->out, "%" PRIx64 "%c", *number, '\0');
        return;
    }
    const char *text;
    code_text(codec, &text);
    codec->failed |= number_parse(text, 16, UINT64_MAX, number) < 0;
}

static void code_head(struct codec *codec, struct journal *journal, uint64_t *count)
{
    code_number(codec, &journal->stage);
    code_number(codec, &journal->id);
    code_text(codec, &journal->session);
    code_number(codec, &journal->token);
    code_number(codec, count);
}

static void code_step(struct codec *codec, struct step *step)
{
    uint64_t *numbers[] = {&step->anchor,   &step->old_mode, &step->old_ctime_ns,
                           &step->new_mode, &step->new_size, &step->new_mtime_ns};
    code_text(codec, &step->layer);
    code_text(codec, &step->host_dir);
    code_text(codec, &step->path);
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
        code_number(codec, numbers[i]);
}

int journal_lock(const char *workspace, struct error *err)
{
    autofree char *path = path_join(workspace, DRAFT_LOCK);
    autoclose int fd = path ? open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600) : -1;
    if (fd < 0 || TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)) < 0)
        return error_system(err, errno, "cannot lock %s/" DRAFT_LOCK, workspace);
    return steal_fd(&fd);
}

int journal_save(struct journal *journal, enum stage stage, struct error *err)
{
    autobuffer struct buffer text = {0};
    struct codec codec = {&text};
    struct journal head = *journal;
    uint64_t count = journal_count(journal);
    head.stage = stage;
    buffer_printf(&text, MAGIC "%d\n", JOURNAL_VERSION);
    code_head(&codec, &head, &count);
    for (size_t i = 0; i < count; i++)
        code_step(&codec, journal_step(journal, i));
    autofree char *path = path_join(journal->workspace, DRAFT_JOURNAL);
    int result = !path || text.failed || journal->steps.failed
                     ? -ENOMEM
                     : file_replace(path, text.data, text.length, 0600, true);
    if (result < 0)
        return error_system(err, result, "cannot write %s/" DRAFT_JOURNAL, journal->workspace);
    journal->stage = stage;
    return 0;
}

int journal_parse(struct journal *journal)
{
    const struct buffer *text = &journal->text;
    if (!text->data || !text_starts_with(text->data, MAGIC))
        return -EINVAL;
    const char *rest = text->data + strlen(MAGIC);
    uint64_t version;
    int result = number_scan(&rest, 10, JOURNAL_VERSION, &version);
    if (result == -ERANGE)
        return -EPROTO;
    if (result < 0 || *rest != '\n')
        return -EINVAL;
    struct codec codec = {NULL, rest + 1, text->data + text->length};
    uint64_t count;
    code_head(&codec, journal, &count);
    for (; count > 0 && !codec.failed; count--) {
        struct step step;
        code_step(&codec, &step);
        codec.failed |= step.anchor > strlen(step.path);
        buffer_append(&journal->steps, &step, sizeof step);
    }
    if (journal->steps.failed)
        return -ENOMEM;
    return codec.failed || codec.at != codec.end || journal->stage >= STAGES ? -EINVAL : 0;
}

int journal_load(struct journal *journal, struct error *err)
{
    autofree char *path = path_join(journal->workspace, DRAFT_JOURNAL);
    int result = path ? file_read(AT_FDCWD, path, SIZE_MAX / 2, &journal->text) : -ENOMEM;
    if (result < 0)
        return error_system(err, result, "cannot read %s/" DRAFT_JOURNAL, journal->workspace);
    journal->is_recovered = true;
    result = journal_parse(journal);
    if (result == -EPROTO)
        return error_set(err, result,
                         "a newer sbxfs left an apply unfinished, in %s; run that version", path);
    if (result == -EINVAL)
        return error_set(err, result,
                         "%s is damaged; check the source, where replaced files may lie under "
                         "names that start with .sbxfs-apply-, and then remove it",
                         path);
    return result < 0 ? error_system(err, result, "cannot read %s", path) : 0;
}

int journal_remove(const struct journal *journal, struct error *err)
{
    autodir struct dir dir = dir_open(AT_FDCWD, journal->workspace);
    EACH_DIR_ENTRY (entry, &dir) {
        /* What a kill left of an attempt to write the journal. */
        if (text_starts_with(entry->d_name, DRAFT_JOURNAL "."))
            unlinkat(dir.fd, entry->d_name, 0);
    }
    if (dir.error || unlinkat(dir.fd, DRAFT_JOURNAL, 0) < 0)
        return error_system(err, dir.error ?: errno, "cannot remove %s/" DRAFT_JOURNAL,
                            journal->workspace);
    return 0;
}

void journal_free(struct journal *journal)
{
    buffer_free(&journal->steps);
    buffer_free(&journal->text);
}
