/* What a kind of file system means for caching and for rules. */
#pragma once

#include <stdbool.h>

struct traits {
    bool remote;   /* it can change without a notice */
    bool folds;    /* letter case */
    bool may_fold; /* in single directories: ask traits_dir_folds() */
};

/* `fd` is any directory of the file system. */
struct traits traits_of(int fd);
bool traits_dir_folds(int fd);
