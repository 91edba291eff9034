/* What the rules for every session hide of a path, without a judge. */
#pragma once

#include "policy/match/automaton.h"

/*
 * The length of the shortest part of `path` that a rule hides; 0 if there is none, or -ENOMEM.
 * Names within the first `exempt` bytes are never hidden. `flags` are those of judge_step() for the
 * last name.
 */
ssize_t hidden_part(const struct automaton *automaton, const char *path, size_t exempt,
                    unsigned flags);
