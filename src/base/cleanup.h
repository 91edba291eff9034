/* Release by scope, and the types and attributes that all modules use. Clean-up keeps errno. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

#define must_check __attribute__((warn_unused_result))
#define AUTO(release) __attribute__((cleanup(release)))
#define UNUSED __attribute__((unused))
#define printf_like(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define container_of(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

static inline void cleanup_free(void *pointer)
{
    int saved = errno;
    free(*(void **)pointer);
    errno = saved;
}

/* Closes *fd unless it is negative, and sets it to -1. */
static inline void close_fd(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

#define autofree AUTO(cleanup_free)
#define autoclose AUTO(close_fd)

/* These take a value out of its scope's clean-up. */
static inline int steal_fd(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

static inline void *steal_pointer(void *pointer)
{
    void *taken = *(void **)pointer;
    *(void **)pointer = NULL;
    return taken;
}
