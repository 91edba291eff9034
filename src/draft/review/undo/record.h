/*
 * Undo records: what it takes to undo the last few commands that took work out of a draft. Each is
 * a numbered folder in the workspace's folder "undo", and counts only while it has the file
 * RECORD_FILE. Every call needs the journal's lock, and failure is a negative errno value.
 */
#pragma once

#include "draft/review/apply/journal.h"

#define RECORDS_FOLDER "undo"
#define RECORD_FILE "record"
#define RECORD_FILES "files" /* the source's old files, laid out as the apply's backups were */
#define RECORD_LAYERS                                                                              \
    "draft"                    /* the layers as they were, less the files that stayed in the draft \
                                */
#define RECORD_SHARED "shared" /* lists those files, until records_sweep() has unlinked them */

enum {
    RECORD_VERSION = 1,
    RECORDS_MAX = 20,
    RECORD_DAYS = 7,
    /* For all but the last together, and for the copies that one record may make. */
    RECORDS_BYTES_MAX = 1 << 30,
};

enum action {
    ACTION_APPLY,
    ACTION_DISCARD,
    ACTION_BRANCH,
    ACTIONS
};

struct made_branch {
    const char *repository, *name, *commit;
};

struct record {
    uint64_t action;
    uint64_t id;
    const char *session;
    uint64_t changes;       /* as the command counted them; 0 if it did not */
    struct buffer steps;    /* of struct step, as the apply took them */
    struct buffer marks;    /* see mark_add() */
    struct buffer branches; /* of struct made_branch */
    struct buffer text;     /* what a loaded record's strings point into */
    uint64_t number;
    char *dir;
};

void record_free(struct record *record);
#define autorecord AUTO(record_free)
#define EACH_ELEMENT(type, each, items)                                                            \
    for (__typeof__(type) *(each) = (void *)(items)->data;                                         \
         (each) && (char *)(each) < (items)->data + (items)->length; (each)++)
#define EACH_STRING(each, strings)                                                                 \
    for (const char *(each) = (strings)->data;                                                     \
         (each) && (each) < (strings)->data + (strings)->length; (each) += strlen(each) + 1)

/* What became of a change in a layer. One without a mark was applied or discarded. */
#define MARK_STAYED "stayed"   /* it was left in the draft */
#define MARK_DROPPED "dropped" /* a review dropped some or all of it */
struct mark {
    char text[48];
};
/* For a dropped change that has left a file with this content in the draft. */
struct mark mark_of_content(struct checksum sum);
/* Appends "MARK/LAYER/PATH" and a NUL. */
void mark_add(struct buffer *marks, const char *mark, const char *layer, const char *path);

/* "apply", "discard" or "apply --branch". */
const char *record_command(const struct record *record);

/* Makes the folder of the next record, and sets `number` and `dir`. */
must_check int record_make_folder(struct record *record, const char *workspace);
/* Stores it in its folder, as `name`. */
must_check int record_save(struct record *record, const char *name);
/*
 * The newest one that has not expired. -ENOENT if there is none. After any other failure `dir` is
 * set, if it can be.
 */
must_check int record_load_last(struct record *record, const char *workspace, struct error *err);
/* The parser behind it, for `text`. -EINVAL if that is damaged, -EPROTO if it is newer. */
must_check int record_parse(struct record *record);
/* Whether the folder `dir` holds a record that has not expired, or one in a newer format. */
bool record_is_kept(const char *dir);
/* Ends the record in the folder `dir`. records_sweep() frees its room. */
must_check int record_drop(const char *dir);

struct records_removed {
    size_t count;
    uint64_t bytes;
};

/*
 * Drops the records that are too old, too many or too large, and all if the disk is short of room.
 * One in a newer format is left alone. `removed` may be NULL.
 */
void records_trim(const char *workspace, bool dry_run, struct records_removed *removed);
void records_drop_all(const char *workspace);
/* Only while there is no journal, and no daemon reads an old layer. */
void records_sweep(const char *workspace);
