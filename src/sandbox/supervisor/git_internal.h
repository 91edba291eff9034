/* What the files share that translate git's settings. git_config.c describes the whole. */
#pragma once

#include "git/personal.h"
#include "sandbox/supervisor/host_files.h"

enum {
    FILE_SIZE_MAX = 1 << 20
};

/* What the settings so far say about signatures. */
struct git_signing {
    bool commits, tags;
    bool uses_ssh;
    bool names_key, has_key; /* user.signingKey is set, and has led to a public key */
    bool has_key_command;
};

/* What all levels share. */
struct translation {
    struct sandbox *box;
    unsigned files, reads;
    struct buffer identity;           /* the part that holds in the whole workspace */
    struct buffer smudging, required; /* names of filters */
    bool has_ignore, has_attributes;
    struct git_signing signing;
};

/* One config file while it is read. */
struct config_file {
    struct translation *all;
    struct buffer *out;
    const char *path; /* as it was named */
    unsigned depth;
    bool is_system;      /* everyone can read it, so only what holds a credential is left out */
    bool is_conditional; /* it may not apply to the workspace */
    bool is_writable;    /* by a session, which must not choose a file of the host */
    bool only_identity;  /* it is such a choice, or a file that the session may not read */
};

struct copy_path {
    char text[sizeof INSIDE_GIT + 12];
};

static inline bool is_absent(int result)
{
    return result == -ENOENT || result == -ENOTDIR;
}

/* git_config.c */

/* Adds a line to `notes`, which is a member of struct git_notes, unless that has it. */
#define NOTE(box, notes, ...)                                                                      \
    sandbox_add_note((box)->git_notes.notes, sizeof(box)->git_notes.notes, __VA_ARGS__)
/* Notes that git goes without the host's `path`, for the reason `result`, a negative errno. */
void git_note_unusable(const struct config_file *file, const char *path, int result);
void git_put(struct buffer *out, const char *section, const char *subsection, const char *key,
             const char *value);
/* Gives the sandbox a file with this content. -EMFILE if there are too many. */
must_check int git_add_copy(struct translation *all, const struct buffer *text,
                            struct copy_path *path);

/* git_includes.c */

/* Translates the file at the absolute `path`. `file` is the one that names it. */
void git_read_config(struct config_file file, const char *path);
void git_take_include(const struct config_file *file, const struct git_entry *entry);

/* git_signing.c */

/* Returns whether the setting is about signatures, and has been dealt with. */
bool git_take_signing(const struct config_file *file, const struct git_entry *entry,
                      enum git_treatment treatment);
/* At the end of a level: if git is to sign and cannot, it notes that and turns signing off. */
void git_end_signing(struct translation *all, struct buffer *out);

/* git_entries.c */

git_entry_fn git_take_entry; /* for a struct config_file */
/* For a setting that names a file or a directory. Returns whether it was kept. */
bool git_take_path(const struct config_file *file, const struct git_entry *entry,
                   enum git_treatment treatment);
