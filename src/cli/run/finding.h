/* What one check of sbxfs doctor has found. */
#pragma once

#include "base/error.h"

enum state {
    STATE_OK,
    STATE_NOTE,    /* sbxfs works, but is slower or lacks a feature */
    STATE_MISSING, /* sbxfs cannot do its main job */
};

/* How a container is given something. */
struct container_setting {
    const char *kubernetes;
    const char *docker; /* and podman */
};

struct finding {
    enum state state;
    char detail[2200];
    char fix[2200];                          /* or empty */
    const struct container_setting *setting; /* or NULL */
};

printf_like(3, 4) struct finding found(enum state state, const char *fix, const char *format, ...);
struct finding with_setting(const struct container_setting *setting, struct finding finding);
