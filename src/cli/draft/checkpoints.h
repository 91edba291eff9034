/* The commands about checkpoints. */
#pragma once

#include "base/command.h"
#include "base/json.h"

extern const struct command checkpoint_command, checkpoints_command, rewind_command, fork_command;

void checkpoint_print_taken(const json_t *result);

/* The rest is in sbxfs-review. */

int checkpoint_main(const struct arguments *args);
int checkpoint_remove_main(const struct arguments *args);
int rewind_main(const struct arguments *args);
int fork_main(const struct arguments *args);
int save_main(const char *workspace, const char *text); /* see DRAFT_SAVE_COMMAND */

/* Cuts SESSION[@CHECKPOINT] down to the session, and returns the checkpoint or NULL. */
const char *checkpoint_split(char *operand);
/* Shows the count on a terminal, once the work has lasted a moment or a file is large. */
void checkpoint_progress(uint64_t files, uint64_t bytes);
