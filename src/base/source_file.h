/* What a source (base/source.h) says of a file, for code that must not call sources itself. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

struct source_file {
    /* As the session sees it: st_dev and st_ino stay the same when a draft copies the file. */
    struct stat st;
    /*
     * The descriptor is the host's own file, which a draft has not copied. It must only be read.
     * Opening it again with `change` set gives the copy.
     */
    bool borrowed;
    /* A draft has copied the file through another name, so removing this one frees nothing. */
    bool is_copied_elsewhere;
};
