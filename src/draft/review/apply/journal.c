/* A line with the version, then the fields of codec.h. */
#include "draft/review/apply/journal.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#include "base/dir.h"
#include "base/file.h"
#include "base/path.h"
#include "draft/review/apply/codec.h"
#include "ipc/review_program.h"

#define MAGIC "sbxfs review "
/* Version 0.1.0 would not find the removed files of a large apply. This makes it keep its hands
 * off. */
#define LARGE ".1"

static void code_head(struct codec *codec, struct journal *journal, uint64_t *count)
{
    codec_number(codec, &journal->stage);
    codec_number(codec, &journal->id);
    codec_text(codec, &journal->session);
    codec_number(codec, &journal->token);
    codec_number(codec, count);
}

void journal_code_step(struct codec *codec, struct step *step)
{
    uint64_t *numbers[] = {&step->anchor,   &step->old_mode, &step->old_ctime_ns,
                           &step->new_mode, &step->new_size, &step->new_mtime_ns};
    codec_text(codec, &step->layer);
    codec_text(codec, &step->host_dir);
    codec_text(codec, &step->path);
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
        codec_number(codec, numbers[i]);
    codec->failed |= step->anchor > strlen(step->path);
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
    buffer_printf(&text, MAGIC "%d%s\n", JOURNAL_VERSION, journal_is_large(journal) ? LARGE : "");
    code_head(&codec, &head, &count);
    for (size_t i = 0; i < count; i++)
        journal_code_step(&codec, journal_step(journal, i));
    autofree char *path = path_join(journal->workspace, DRAFT_JOURNAL);
    int result = !path || text.failed || journal->steps.failed
                     ? -ENOMEM
                     : file_replace(path, text.data, text.length, 0600, true);
    if (result < 0)
        return error_system(err, result, "cannot write %s/" DRAFT_JOURNAL, journal->workspace);
    journal->stage = stage;
    return 0;
}

/* The stage is the one digit after the first line. */
int journal_set_stage(struct journal *journal, enum stage stage, struct error *err)
{
    autofree char *path = path_join(journal->workspace, DRAFT_JOURNAL);
    autoclose int fd = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    char head[32] = "", digit = (char)('0' + stage);
    if (fd < 0 || read(fd, head, sizeof head - 1) < 0 ||
        pwrite(fd, &digit, 1, (off_t)strcspn(head, "\n") + 1) < 0 || fdatasync(fd) < 0)
        return error_system(err, errno, "cannot write %s/" DRAFT_JOURNAL, journal->workspace);
    journal->stage = stage;
    return 0;
}

int journal_parse(struct journal *journal)
{
    struct codec codec;
    int result = codec_start(&codec, &journal->text, MAGIC, JOURNAL_VERSION);
    if (result < 0 || !(codec_skip(&codec, "\n") || codec_skip(&codec, LARGE "\n")))
        return result ?: -EINVAL;
    uint64_t count;
    code_head(&codec, journal, &count);
    for (; count > 0 && !codec.failed; count--) {
        struct step step = {0};
        journal_code_step(&codec, &step);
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
