/*
 * The host's repositories, and running git in them. Git never sees a draft's config or hooks: it
 * runs in the host's directories, or in a scratch repository (scratch.h).
 */
#pragma once

#include "draft/review/review.h"

struct repository {
    struct repository *next;
    char *top;    /* its worktree, or its git directory if the source lies in that */
    char *dir;    /* its git directory; NULL if git cannot tell */
    char *common; /* the one with objects and branches; `dir`, except for a linked worktree */
    uid_t uid;    /* its owner, as whom root runs git */
    gid_t gid;
    enum {
        HASH_UNKNOWN,
        HASH_SHA1,
        HASH_SHA256
    } hash;
};

/* The innermost repository at or above the real path `dir`, or NULL. The review owns it. */
must_check int repository_find(struct review *review, const char *dir, struct repository **found);
void repository_free_all(struct review *review);
/* Whether the host has the files of a git directory at `dir`. */
bool repository_is_at(const char *dir);
/* Sets every change's `repository`, and FATE_GIT for what belongs to git itself. */
must_check int repository_assign(struct review *review, struct error *err);

struct git_call {
    const struct repository *repository;
    const char *scratch; /* a git directory to use instead, as this user and with no other config */
    const struct buffer *input; /* or else `input_fd`, if that is not 0 */
    int input_fd;
    struct buffer *output; /* or else `output_fd`, if that is not 0 */
    int output_fd;
    bool must_succeed; /* the exit code 1 is a failure too */
};

#define ON_HOST(...) ((struct git_call){__VA_ARGS__})

/* Runs git with `words`, which end with NULL. Returns its exit code, 0 or 1; any other fails. */
must_check int repository_git(struct git_call call, const char *const *words, struct error *err);
#define GIT(call, err, ...) repository_git(call, (const char *const[]){__VA_ARGS__, NULL}, err)
/* The one line that git prints, for the caller to free; NULL if it exits with 1 or fails. */
must_check int repository_git_line(struct git_call call, const char *const *words, char **line,
                                   struct error *err);
#define GIT_LINE(call, line, err, ...)                                                             \
    repository_git_line(call, (const char *const[]){__VA_ARGS__, NULL}, line, err)

struct object_id {
    char hex[65];
};

/* The length of the full id that `text` starts with, which it stores; else 0. */
size_t object_id_parse(const char *text, struct object_id *id);

bool repository_uses_sha256(struct repository *repository); /* accepts NULL */
/* The name that the repository, which may be NULL, gives to a blob. */
must_check int repository_blob_id(struct repository *repository, const struct buffer *content,
                                  struct object_id *id);
/* libgit2 compares and merges text. Starting it takes a while, so call this just before. */
void repository_need_library(void);
