/* What the commands for approvals and live policy share. */
#pragma once

#include "base/command.h"
#include "cli/workspace/output.h"
#include "ipc/client.h"

extern const struct command watch_command, request_command, reload_command;

/* Whether this process is in a sandbox, from where it cannot act as the owner. It says so. */
bool approval_refuse_inside(const struct arguments *args);
/* The path or host that a question is about, with all that an approval gives. Not escaped. */
char *approval_subject(const json_t *question);
/* What the session wants to do with that: "change" or "connect to". */
const char *approval_verb(const json_t *question);
/* Sends the owner's answer, and returns the question as it then stands. */
json_t *approval_answer(struct client *client, json_int_t question, bool approve,
                        struct error *err);

/* Says on stderr what became of each of the `holders` of a reload (ipc/holders.h). */
void holders_report(const json_t *holders);
