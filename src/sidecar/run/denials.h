/*
 * The denials of one job, in bounded memory. Those with one action and reason have one *cause*.
 * Within a cause, paths that have a name in common, their own or their directory's, are a *group*.
 * Every cause and group keeps its first paths, so a flood of one kind crowds out no other.
 */
#pragma once

#include "base/json.h"
#include "store/audit.h"

struct denials;

struct denials *denials_new(void);          /* NULL is ENOMEM */
void denials_free(struct denials *denials); /* accepts NULL */
void denials_add(struct denials *denials, const struct audit_record *record);
/* {"denials", "more_denials", "denial_summary"}, as in sbxfs-control(7). NULL is ENOMEM. */
json_t *denials_describe(const struct denials *denials);
