/*
 * One of git's config files, read exactly as git reads it, and compared key by key. Unlike
 * git_config_each(), this refuses what git refuses, and what its versions read differently.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

enum {
    GITCONFIG_SIZE_MAX = 1 << 20
};

/* A part of the file's text. */
struct gitconfig_span {
    const char *start;
    size_t length;
};

struct gitconfig_entry {
    const char *section, *key; /* in lower case */
    const char *subsection;    /* or NULL */
    /*
     * NULL for a key without "=". An unquoted tab in it comes after a byte 1, which no file has:
     * git 2.44 and earlier read that tab as a space.
     */
    const char *value;
    unsigned includes; /* how many files are included before it */
    struct gitconfig_span header, text;
};

/* It points into the text that it was read from. `= {0}` is an empty file. */
struct gitconfig {
    struct gitconfig_span text;
    struct gitconfig_entry *entries; /* in the file's order */
    size_t count;
    const struct gitconfig_entry **sorted; /* by name, and then in the file's order */
    /*
     * Of struct gitconfig_span: the lines that git would not have written, such as comments. Git
     * renames and removes a section by lines, without its parser, and can misread these. It also
     * overlooks a header that has capitals in its section, or comes after a BOM.
     */
    struct buffer odd_lines;
    char *strings;
};

/* -EINVAL names the line. Free `config` after a failure too. */
must_check int gitconfig_parse(const struct buffer *text, struct gitconfig *config,
                               struct error *err);
void gitconfig_free(struct gitconfig *config);
#define autogitconfig AUTO(gitconfig_free)

/* The entries of one key, in the file's order. */
struct gitconfig_values {
    const struct gitconfig_entry *const *items;
    size_t count;
};

/* Of `name`, only the section, subsection and key count. */
struct gitconfig_values gitconfig_find(const struct gitconfig *config,
                                       const struct gitconfig_entry *name);
/* The last value of a key, or NULL. */
const char *gitconfig_get(const struct gitconfig *config, const char *section,
                          const char *subsection, const char *key);
/* Whether both have the same name and value, and lie between the same includes. */
bool gitconfig_entry_same(const struct gitconfig_entry *a, const struct gitconfig_entry *b);
/* Appends "section.subsection.key". */
void gitconfig_entry_put_name(struct buffer *out, const struct gitconfig_entry *entry);

struct gitconfig_change {
    const struct gitconfig_entry *name;
    struct gitconfig_values before, after;
    size_t kept; /* how many values both start with */
};

/* Calls `each` for every key whose values differ, until it returns other than 0. */
int gitconfig_compare(const struct gitconfig *before, const struct gitconfig *after,
                      int (*each)(void *context, const struct gitconfig_change *change),
                      void *context);
/* Whether both give the key `name` the same values. */
bool gitconfig_agree(const struct gitconfig *a, const struct gitconfig *b,
                     const struct gitconfig_entry *name);

/* Appends the text of `config` without the entries for which `drops` is true. */
must_check int gitconfig_filter(const struct gitconfig *config,
                                bool (*drops)(const void *context, const struct gitconfig_entry *),
                                const void *context, struct buffer *out);

/*
 * Appends the text of `ours`, with each key changed as `theirs` has changed it since `base`.
 * -EEXIST names a key that both have changed in different ways.
 */
must_check int gitconfig_merge(const struct gitconfig *base, const struct gitconfig *ours,
                               const struct gitconfig *theirs, struct buffer *out,
                               struct error *err);
