/*
 * What presets give a sandbox on this machine, for a caller with this process's environment.
 *
 * Only what a preset names is shown, so a token file beside it is absent whatever the host does to
 * it later. A directory that holds a hidden file is shown entry by entry for the same reason.
 */
#pragma once

#include "policy/preset.h"

enum {
    PRESET_SHOWN_MAX = 400 /* each is a mount, and its mount point holds a descriptor */
};

enum preset_item_kind {
    PRESET_SHOW,           /* read-only at the path `text`; `detail` is its real path */
    PRESET_LINK,           /* a symlink at the path `text`, to `detail` */
    PRESET_HIDE,           /* the real path of a file, which need not exist */
    PRESET_SKIP,           /* a path that is not shown, for the reason `detail` */
    PRESET_SET,            /* the variable `text` has the value `detail` */
    PRESET_SET_WITH_PROXY, /* the same, if the sandbox has a network list */
    PRESET_QUIET_HOST,     /* one for `quiet-hosts` */
    PRESET_PASS,           /* the variable `text` has the caller's value */
    PRESET_HOST,           /* an entry for the network list */
};

/* One word for each: "show". */
const char *preset_item_kind_name(enum preset_item_kind kind);

struct preset_item {
    enum preset_item_kind kind;
    const char *text;
    const char *detail; /* or NULL */
    const char *file;   /* of the preset */
    unsigned line;
};

/* Its text and detail in one line, which the caller frees; NULL when out of memory. */
char *preset_item_describe(const struct preset_item *item);

/* Start from `= {0}`. No path that is shown or linked lies in another, or in a system directory. */
struct preset_items {
    const struct preset_item *items;
    size_t count;
    struct arena arena;
};

/*
 * Loads the presets `names` and resolves them together. `untrusted` has the real paths of all that
 * a session can write or that the policy governs: the sources, the --write paths and the state.
 * Nothing in these, or in a mount of sbxfs, is shown, and no symlink there is followed.
 */
must_check int preset_resolve(struct policy_strings names, struct policy_strings untrusted,
                              struct preset_items *out, struct error *err);
void preset_items_free(struct preset_items *items);
#define autoitems AUTO(preset_items_free)

/* Whether the normalized `path` is, or lies in, something that is shown or linked. */
bool preset_items_cover(const struct preset_items *items, const char *path);

/* Whether every sandbox has the normalized `path`, because it lies in /usr or the like. */
bool preset_path_is_system(const char *path);
/* Whether it is the home directory, ~/.local or another that holds much more than a tool. */
bool preset_path_is_too_wide(const char *path);
