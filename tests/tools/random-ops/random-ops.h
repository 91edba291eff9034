/* Applies the same operations to two directories, and tells when they behave differently. */
#pragma once

#include <stdint.h>
#include <sys/stat.h>

#include "base/buffer.h"

enum {
    HANDLES = 6,
    NO_HANDLE = -1,
    MAX_LENGTH = 1 << 18,
    MAPPED_BYTES = 8192,
    /* A time before this was set by an operation, and so is the same on both sides. */
    RECENT = 1500000000,
};

struct handle {
    int fd;
    ino_t ino;       /* when it was opened; it must never change */
    const char *map; /* MAPPED_BYTES that stay mapped across operations, or NULL */
};

/* One of the two directories. */
struct side {
    int root;
    struct handle handles[HANDLES];
};

/* An operation with its arguments. Each operation uses some of them. */
struct step {
    const struct operation *operation;
    int at; /* the handle that `path` is relative to, or NO_HANDLE for the root */
    char path[64];
    char other_path[64];
    int handle;
    int other_handle;
    long offset;
    long length;
    unsigned mode;
};

/* What `path` should usually name, for the operation to get past its first check. */
enum aim {
    AIM_NEW,
    AIM_ANY,
    AIM_FILE,
    AIM_DIRECTORY,
};

struct operation {
    const char *name;
    /* Returns what the system call did, with errno set if negative. What it read goes in `seen`. */
    long (*apply)(struct side *side, const struct step *step, struct buffer *seen);
    int flags;
    enum aim aim;
    int weight;
};

/* All operations have one signature, whether or not they see anything. */
#define OPERATION(name)                                                                            \
    static long name(struct side *side, const struct step *step,                                   \
                     __attribute__((unused)) struct buffer *seen)

/* Each ends with a NULL name. */
extern const struct operation name_operations[];
extern const struct operation data_operations[];

/* These describe in `seen` all that must be equal on both sides, and nothing else. */
void describe_stat(const struct stat *status, struct buffer *seen);
void describe_bytes(const void *data, size_t length, struct buffer *seen);
long describe_listing(int dir, struct buffer *seen);
long describe_xattrs(const char *path, struct buffer *seen);
void describe_tree(int root, struct buffer *seen);

/* FUSE hears of no O_PATH descriptor, so one does not keep a removed file alive. */
void drop_nameless_paths(struct side sides[2]);
/* The permissions that a step gives to a file of this type. */
mode_t mode_for(mode_t type, const struct step *step);

/* A name for `path` below `dir`, for calls that take no directory descriptor. */
struct long_path {
    char text[512];
};
struct long_path path_through(int dir, const char *path);
