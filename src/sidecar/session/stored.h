/* The sessions of a workspace that is not running, read from its store. */
#pragma once

#include "ipc/query.h"

#define STORED_SESSIONS_QUERY "sessions"

/*
 * Answers that query as session.list answers the owner, or with {"running":true} if the workspace
 * has started meanwhile. It starts nothing and changes no row.
 */
query_answer_fn stored_sessions;
