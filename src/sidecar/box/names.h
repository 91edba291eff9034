/*
 * File names that came from someone else, made into names that stay where they are put. Spaces,
 * newlines, dashes and other scripts are kept. Results are the caller's to free; NULL is ENOMEM.
 */
#pragma once

#include <sys/types.h>

#include "base/cleanup.h"

/* One valid UTF-8 component of at most NAME_MAX bytes: the last one in `given`, else `fallback`. */
char *name_from_attachment(const char *given, const char *fallback);

/* A relative path of real components, with each made valid UTF-8 of at most NAME_MAX bytes. */
char *name_from_path(const char *path);

/* `name` for 1, else "STEM-NUMBER.EXTENSION". The stem is cut to keep it within NAME_MAX bytes. */
char *name_numbered(const char *name, unsigned number);

/* Whether a job's file must not have this name on the host, and so always gets a number. */
bool name_is_reserved(const char *name);

/* Creates the first numbering of `name` that is free in `dir`, and leaves that name in *chosen. */
must_check int name_create(int dir, const char *name, mode_t mode, char **chosen);
