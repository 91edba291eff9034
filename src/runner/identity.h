/* What a runner keeps in the state directory under its name. */
#pragma once

#include "ipc/token.h"

/* The runners' folder in the state directory, which the caller frees. It may not exist yet. */
char *identity_locate(struct error *err);

/*
 * The token of a runner that joins. Returns 0 if it was stored, or 1 if it is new. A new one is on
 * the disk on return, so the hub never learns of a token that a crash could lose.
 */
must_check int identity_load(const char *id, char token[TOKEN_LENGTH + 1], struct error *err);
