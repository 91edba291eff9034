/*
 * Git would take a tracked secret that is hidden for deleted, and commit that. So a session is
 * shown a placeholder there, which cannot be opened and has the attributes that git's index has
 * recorded. Git then finds the file unchanged.
 *
 * A session can write the index. The secret itself therefore stays hidden under every rule, and
 * nothing about a placeholder depends on it. Any thread may call.
 */
#pragma once

#include <sys/stat.h>

#include "git/format.h"
#include "policy/policy.h"

/* The placeholder at a workspace path, or NULL. It belongs to the policy. */
const struct policy_placeholder *placeholder_find(const struct policy *policy, const char *path);
/* The placeholder for an entry of the index that `sibling` came from, or NULL. */
const struct policy_placeholder *placeholder_of_entry(const struct policy *policy,
                                                      const struct policy_placeholder *sibling,
                                                      const struct git_index_entry *entry);
/* Appends the names of the placeholders in a directory, each ended by NUL. */
void placeholder_list(const struct policy *policy, const char *dir, struct buffer *names);
/*
 * The attributes of a file's placeholder by the index that `open_part` gives now, which may be a
 * draft's. -ENOENT if that index cannot be read, or expects no file there.
 */
must_check int placeholder_stat(struct policy *policy, const struct policy_placeholder *placeholder,
                                git_open_fn *open_part, void *context, struct stat *st);

/* Gives a policy that is being loaded a copy of these. They may be unsorted and repeat a path. */
struct policy_data;
void placeholder_set(struct policy_data *data, struct buffer *placeholders);
