/* Names as characters, and as a file system that ignores letter case compares them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    CHARACTER_END = 0x110100, /* above every character; a stray byte is 0x110000 plus its value */
    FOLD_SPELLINGS_MAX = 4,
};

/* Takes one character from *text, which must not be at its end. */
uint32_t character_next(const char **text);

/* The distinct letters that stand for `character`, itself first. Returns how many. */
size_t fold_spellings(uint32_t character, uint32_t out[FOLD_SPELLINGS_MAX]);
/*
 * Writes `name` with ligatures and sharp s spelled out and invisible characters dropped, as full
 * Unicode folding does, and without the final dots and spaces that FAT and SMB ignore. It never
 * grows. Returns whether it differs.
 */
bool fold_simplify(const char *name, char *out);
bool fold_equal(const char *a, const char *b);
