/* The commands of sbxfs-remote. Each returns the exit code. */
#pragma once

#include "base/command.h"

int remote_hub_serve(const struct arguments *args);
int remote_hub_enrol(const struct arguments *args);
int remote_hub_client(const struct arguments *args);
int remote_hub_revoke(const struct arguments *args);
int remote_hub_runners(const struct arguments *args);
int remote_hub_send(const struct arguments *args);
int remote_runner(const struct arguments *args);
