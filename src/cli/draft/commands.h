/* The commands about drafts. `sbxfs` only lists them: sbxfs-review, which links libgit2, runs them.
 */
#pragma once

#include "base/command.h"

extern const struct command diff_command, apply_command, discard_command;

int diff_main(const struct arguments *args);
int apply_main(const struct arguments *args);
int discard_main(const struct arguments *args);
int branch_main(const struct arguments *args);
