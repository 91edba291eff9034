/* The denials of a command, as lines for a person or an agent to read. */
#pragma once

#include "base/json.h"

/*
 * Calls `print` with each line, which is not yet escaped: the denials of `report`, which is an
 * exec's or a run's result, each hint after those that it is for. Returns how many distinct denials
 * no line stands for.
 */
json_int_t denial_print_all(const json_t *report, void (*print)(void *context, const char *line),
                            void *context);
