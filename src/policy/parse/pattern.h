/* The syntax of a rule's pattern: gitignore's wildcards, over characters instead of bytes. */
#pragma once

#include "base/buffer.h"
#include "policy/match/fold.h"

/* A token below CHARACTER_END is that character. */
enum {
    TOKEN_ANY = CHARACTER_END, /* ? */
    TOKEN_STAR,
    TOKEN_DIRECTORIES, /* a whole component of stars: any number of directories */
    TOKEN_SET,         /* [...] */
    TOKEN_END,
    TOKEN_BAD,
};

struct pattern_reader {
    const char *at, *end;
    bool negated, anchored, dir_only;
    bool starts_name; /* no token of the current component has been read */
    bool owes_star;
    const char *set;     /* after TOKEN_SET: its "[" */
    const char *problem; /* after TOKEN_BAD */
};

/* The tokens leave out the "!", and the slashes at both ends. `pattern` must outlast the reader. */
void pattern_open(struct pattern_reader *reader, const char *pattern);
uint32_t pattern_next(struct pattern_reader *reader);
/* Whether the set that begins at `set` takes any of these spellings of one character. */
bool pattern_set_has(const char *set, const uint32_t *spellings, size_t count);

/* NULL for a good pattern; otherwise what is wrong with it. */
const char *pattern_problem(const char *pattern);
/* Appends a pattern that matches just `text`. */
void pattern_quote(struct buffer *out, const char *text);
/*
 * Appends the path that the leading components of an anchored pattern spell without wildcards, and
 * returns the rest of the pattern: "", or what starts with the next slash.
 */
const char *pattern_literal_start(const char *pattern, struct buffer *path);
