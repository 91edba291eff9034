/* What one check of sbxfs doctor has found. */
#pragma once

#include "base/error.h"

enum state {
    STATE_OK,
    STATE_NOTE,    /* sbxfs works, but is slower or lacks a feature */
    STATE_MISSING, /* sbxfs cannot do its main job */
};

/* How a container is given something. */
struct grant {
    const char *kubernetes;
    const char *docker; /* and podman */
};

struct finding {
    enum state state;
    char detail[2200];
    char fix[2200];            /* or empty */
    const struct grant *grant; /* or NULL */
};

printf_like(3, 4) struct finding found(enum state state, const char *fix, const char *format, ...);
struct finding granted_by(const struct grant *grant, struct finding finding);
