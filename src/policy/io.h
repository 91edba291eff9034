/*
 * Which mounts a sandbox can have with `io: cached`. A sandbox binds only the outermost mounts, so
 * each of those is cached with all the mounts in it, or not at all.
 */
#pragma once

#include "policy/policy.h"

/* What a command asks for. */
enum io_request {
    IO_BY_POLICY,     /* the mounts that have `io: cached` */
    IO_DIRECT,        /* none */
    IO_CACHED,        /* all that can be cached */
    IO_PREFER_CACHED, /* the same, except for those that have `io: direct` */
};

/* Its word in a request; NULL for IO_BY_POLICY. */
const char *io_request_name(enum io_request request);
/* The reverse. An unknown word is -EINVAL. */
must_check int io_request_parse(const char *name, enum io_request *request);

/* The outermost mount that `mount` is or lies in. */
const struct policy_mount *io_outermost(const struct policy *policy,
                                        const struct policy_mount *mount);
/* A mount at or below `outer` that has `io: checked` or `cache: none`; or NULL. */
const struct policy_mount *io_find_checked(const struct policy *policy,
                                           const struct policy_mount *outer);
/* Such a mount, or else one whose changes others would see; or NULL if `outer` can be cached. */
const struct policy_mount *io_find_obstacle(const struct policy *policy,
                                            const struct policy_mount *outer, bool has_draft);
/* What is wrong with that mount, as the words after its name. */
const char *io_describe_obstacle(const struct policy_mount *obstacle);

/* Whether `mount` is an outermost one that the request asks for, and that can be cached. */
bool io_is_cached(const struct policy *policy, const struct policy_mount *mount,
                  enum io_request request, bool has_draft);
