/*
 * uthash as sbxfs uses it: with a keyed hash, and without exiting when memory runs out.
 * After HASH_ADD, `item->hh.tbl == NULL` means that the item could not be added.
 */
#pragma once

#include "base/hash.h"

#define HASH_NONFATAL_OOM 1
#define HASH_FUNCTION(key, length, value) ((value) = (unsigned)hash_keyed(0, key, length))

#include <uthash.h>
