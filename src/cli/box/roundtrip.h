/* The --in and --out of `sbxfs run`: files into the run's inbox, its outbox into a directory. */
#pragma once

#include "base/command.h"
#include "base/json.h"
#include "sandbox/plan.h"

struct roundtrip;

/* Reads the flags. With neither --in nor --out, these calls cost a few looks at the state. */
struct roundtrip *roundtrip_prepare(const struct arguments *args, struct error *err);
/* Once the run is prepared, and before its command starts: fills the inbox, and makes --out. */
must_check int roundtrip_import(struct roundtrip *trip, const struct plan *plan, struct error *err);
/*
 * Once the command has ended, however it did, and while the run is still open. What cannot be
 * delivered is kept in the workspace's state folder, and the error says where. It also names
 * what was kept of earlier runs that could not say so themselves.
 */
must_check int roundtrip_export(struct roundtrip *trip, const struct plan *plan, struct error *err);
void roundtrip_free(struct roundtrip *trip); /* accepts NULL */

/* Names on stderr what the result of an outbox.export has left out. */
void roundtrip_report_skipped(const json_t *result);
