/* Allowlists as the command line and mount options give them. */
#pragma once

#include "policy/policy.h"

/* `= {0}` is empty. It owns its entries' paths. */
struct allow_list {
    struct policy_allow *items;
    size_t count;
};

/* Adds "PATH", "PATH=read" or "PATH=write". A bare path gets all that its mount gives. */
must_check int allow_list_add(struct allow_list *list, const char *entry, struct error *err);
/* Adds each entry of "/a:/b=read". An empty text adds none. */
must_check int allow_list_add_joined(struct allow_list *list, const char *text, struct error *err);
void allow_list_free(struct allow_list *list);

/* Fails for an entry that is neither in a mount nor above one, and so can only be a mistake. */
must_check int allow_check(const struct policy *policy, const struct policy_allow *entries,
                           size_t count, struct error *err);

/* The word for an entry's access: "list", "read" or "write". */
const char *access_name(enum access access);
