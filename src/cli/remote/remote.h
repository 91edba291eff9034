/* The commands of sbxfs-remote. Each returns the exit code. */
#pragma once

#include "base/command.h"
#include "base/json.h"

int remote_hub_serve(const struct arguments *args);
int remote_hub_enrol(const struct arguments *args);
int remote_hub_client(const struct arguments *args);
int remote_hub_revoke(const struct arguments *args);
int remote_hub_remove(const struct arguments *args);
int remote_hub_runners(const struct arguments *args);
int remote_hub_send(const struct arguments *args);
int remote_runner(const struct arguments *args);

/* Sets grant[list] to the values of a repeated flag, which must be names. */
int remote_add_to_grant(const struct arguments *args, json_t *grant, const char *flag,
                        const char *list, bool required);
/* Reads --artifact-quota. "none", or no such flag, gives 0. */
int remote_read_quota(const struct arguments *args, int64_t *bytes);
