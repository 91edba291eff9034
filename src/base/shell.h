/* Text for a person to paste into a shell. */
#pragma once

#include "base/buffer.h"

/* Appends `word` so that a shell reads it as one word, in quotes only if it needs them. */
void shell_quote(struct buffer *out, const char *word);
