/*
 * A YAML file as a tree that remembers positions. Its size and depth are bounded with aliases
 * counted as expanded, so whoever walks it needs no limits of their own.
 */
#pragma once

#include "base/error.h"
#include "policy/arena.h"

enum {
    DOCUMENT_SIZE_MAX = 4 << 20,
    DOCUMENT_DEPTH_MAX = 32,
};

enum yaml_type {
    YAML_TEXT,
    YAML_LIST,
    YAML_MAP,
};

struct yaml {
    enum yaml_type type;
    bool null; /* YAML_TEXT: nothing, "~" or "null", without quotes */
    unsigned line, column;
    const char *text; /* YAML_TEXT; "" otherwise */
    /* A map's keys and values alternate. Its keys are distinct YAML_TEXTs, and `<<` is merged. */
    const struct yaml *const *items;
    size_t count;
};

struct document {
    const char *name; /* of the file, for messages */
    const struct yaml *root;
    struct arena arena;
};

/* An empty file has a null root. Call document_free() on failure, too. */
must_check int document_parse(struct document *document, const char *name, const char *text,
                              size_t length, struct error *err);
/* The same, but it stops after the value of the top mapping's `last_key`, if there is one. */
must_check int document_parse_until(struct document *document, const char *name, const char *text,
                                    size_t length, const char *last_key, struct error *err);
void document_free(struct document *document);

/* Sets "NAME:LINE:COLUMN: message" and gives -EINVAL. Arguments may point into err->message. */
#define document_error(document, at, err, ...)                                                     \
    (document_error_fill(document, at, err, __VA_ARGS__), -EINVAL)
void document_error_fill(const struct document *document, const struct yaml *at, struct error *err,
                         const char *format, ...) printf_like(4, 5);
