/* Random trees and operations for any source, and a text of all that a source shows. */
#pragma once

#include "base/buffer.h"
#include "base/source.h"

struct operation {
    unsigned kind;
    unsigned number;
    char path[32];
    char other[32];
};

/* Fills the empty directory `dir`, as root. `owner` gets most of it, and another user the rest. */
void ops_populate(const char *dir, unsigned seed, uid_t owner);
/* Picks an operation, most often on names that `source` has. */
struct operation ops_pick(struct source *source, unsigned *seed);
/* 0 or a negative errno value. Each is one step, done or not done. */
int ops_perform(struct source *source, const struct operation *op);
const char *ops_name(const struct operation *op);
/* Names, types, modes, owners, link counts, contents, old times, and which names are one file. */
char *ops_snapshot(struct source *source);
/* The inode number at `path`, or 0. */
ino_t ops_inode(struct source *source, const char *path);
