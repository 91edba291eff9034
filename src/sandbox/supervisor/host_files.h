/* What becomes, in a sandbox, of a path or a program that the owner's settings name. */
#pragma once

#include "sandbox/supervisor/sandbox.h"

struct host_file {
    char *real;            /* without symlinks, as far as no session can have chosen them */
    char *inside;          /* where the sandbox has it, if it lies in a source; else NULL */
    size_t source;         /* with `inside`, its index in the spec's `sources` */
    bool is_writable;      /* a session may have written it, or made it a symlink */
    bool has_project_link; /* a symlink on the way is one that another workspace may have made */
};

/* `path` is absolute. It fails if that leads neither to a file nor into a writable source. */
must_check int host_file_find(const struct sandbox *box, const char *path, struct host_file *file);
/* The same, but it also follows no symlink in sbxfs's state or mounts, whichever session's. */
must_check int host_file_find_warily(const struct sandbox *box, const char *path,
                                     struct host_file *file);
void host_file_free(struct host_file *file);
#define autohostfile AUTO(host_file_free)

/*
 * Appends the content of a regular file. One in a source is read as the session, so the policy
 * applies. Elsewhere, sbxfs's own files are -EPERM.
 */
must_check int host_file_read(const struct sandbox *box, const struct host_file *file, size_t limit,
                              struct buffer *out);
/* The same for whatever `path` leads to, with no such care. It opens no pipe or device. */
must_check int host_file_read_unchecked(const char *path, size_t limit, struct buffer *out);

/* What such a failure means, as the end of a sentence. */
const char *host_file_problem(int result);

/* Whether the sandbox has the host's absolute `path` under that same path. */
bool host_file_is_shown(const struct sandbox *box, const char *path);
/*
 * A program of the shell's line `command` that the host has and the sandbox lacks, as far as the
 * text tells; or NULL. The caller frees it.
 */
char *host_file_missing_program(const struct sandbox *box, const char *command);
/* What the owner can do to have it shown. The caller frees the text. */
char *host_file_advice(const struct sandbox *box, const char *path);
/* Resolves a leading "~" or "~USER". The caller frees the result. */
char *host_file_expand(const char *path);
