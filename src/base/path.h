/* Paths as text. Nothing here touches a file. Results are the caller's to free; NULL is ENOMEM. */
#pragma once

#include <stdbool.h>

/* "DIR/NAME" with one slash between them. An empty `name` gives `dir`. */
char *path_join(const char *dir, const char *name);
/* `path`, joined to the working directory if it is relative. On failure errno says why. */
char *path_absolute(const char *path);
/* Drops ".", ".." and repeated or trailing slashes. The result starts with a slash. */
char *path_normalize(const char *path);
/*
 * If `path` is `dir` or lies below it, the rest of it without a leading slash ("" for `dir`
 * itself), pointing into `path`. Otherwise NULL. Both must be normalized.
 */
const char *path_below(const char *path, const char *dir);
/* The last component, pointing into `path`. */
const char *path_name(const char *path);
/* All but the last component: "/" for "/a", "." for "a". */
char *path_parent(const char *path);
bool path_is_dot(const char *name); /* "." or ".." */
