/* The commands about drafts. `sbxfs` lists them, and sbxfs-review runs them. */
#pragma once

#include "base/command.h"

extern const struct command diff_command, apply_command, discard_command;
extern const struct command open_command;
extern const struct command review_command;
extern const struct command undo_command, gc_command;
extern const struct command update_command;
/* Not for users: `sbxfs close` starts it after a refusal, to name the commits in the way. */
extern const struct command untaken_command;

/* Hands the command line to sbxfs-review. */
int start_review(const struct arguments *args);

int diff_main(const struct arguments *args);
int review_main(const struct arguments *args);
int apply_main(const struct arguments *args);
int discard_main(const struct arguments *args);
int open_main(const struct arguments *args);
int gc_main(const struct arguments *args);
int undo_main(const struct arguments *args);
int update_main(const struct arguments *args);
int untaken_main(const struct arguments *args);
/* `operands` end with NULL; see DRAFT_PIN_COMMAND. */
int pin_main(char **operands);
/* See DRAFT_REQUEST_COMMAND. */
int request_main(char **workspace_words);
