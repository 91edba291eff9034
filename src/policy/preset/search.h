/* Finds the host's paths that one preset asks for. Only resolve.c uses this. */
#pragma once

#include "policy/parse/loader.h"
#include "policy/preset/resolve.h"

struct preset_search {
    struct loader loader;    /* every string lasts as long as this */
    struct buffer untrusted; /* of const char *: see preset_resolve() */
    struct buffer found;     /* of struct preset_item, with repeats and paths within paths */
    const struct preset *preset;
};

/* Adds an item of the current preset to `found`. */
void preset_search_add(struct preset_search *search, enum preset_item_kind kind, const char *text,
                       const char *detail, unsigned line);
/* Adds what the current preset shows, links, hides and skips. */
void preset_search_paths(struct preset_search *search);
/* Whether a real path lies in an untrusted one. */
bool preset_search_distrusts(const struct preset_search *search, const char *path);
