/* Just enough of git's file formats. A session may have written them, so nothing is trusted. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* `section` and `key` are in lower case; `section` is without its subsection. */
typedef void git_setting_fn(void *context, const char *section, const char *key, const char *value);
/* Calls `each` for every setting that has a value. It reads on past what git would reject. */
int git_config_each(const char *text, size_t length, git_setting_fn *each, void *context);

enum {
    GIT_MODE_SUBMODULE = 0160000,
};

struct git_index_reader {
    size_t hash_size; /* 20 for SHA-1, 32 for SHA-256 */
    void (*each)(void *context, const char *path, size_t length, mode_t mode);
    void *context;
    char shared[65]; /* set for a split index: the hash in the name of the other part */
};

/* Reads an index of version 2, 3 or 4 in constant memory. -EINVAL once it is malformed. */
int git_index_read(int fd, struct git_index_reader *reader);
