/* How much a draft holds, for `sbxfs sessions`. The workspace need not be running. */
#pragma once

#include "ipc/query.h"

/*
 * Answers DRAFT_COUNT_QUERY, whose input is an item of session.list, with `changes` (those that
 * `diff` lists) and `commits` (those that no ref of the host leads to). If only the commits cannot
 * be counted, that is null and `problem` says why.
 */
query_answer_fn count_draft;
