/*
 * The questions that `ask` rules and `ask-net` raise, and the owner's answers. A session has at
 * most one question about a path or a host, and keeps it until it closes. All of them are in memory
 * and in the store.
 */
#pragma once

#include "ipc/host_list.h"
#include "sidecar/session/session.h"

/* These numbers are stored. */
enum question_state {
    QUESTION_PENDING = 0,
    QUESTION_APPROVED = 1,
    QUESTION_REJECTED = 2,
};

struct question {
    int64_t id; /* never used twice */
    struct session *session;
    enum question_state state;
    char action[16]; /* the first thing that was refused: "write", "remove", ...; or "request" */
    uint64_t count;  /* how often it was asked */
    int64_t asked_ms;
    struct question *prev, *next; /* in its session, oldest first */
    char path[]; /* in the workspace, of any bytes; or without a leading slash, a host_request */
};

must_check int questions_load(struct error *err);
void questions_save_counts(void);

/* Whether it is about a host; then this fills `request`. */
bool question_host(const struct question *question, struct host_request *request);

struct question *question_by_id(int64_t id);
struct question *question_about(const struct session *session, const char *path);
/* An approval of a directory above `path`, or NULL. */
const struct question *question_approved_above(const struct session *session, const char *path);
size_t questions_pending(const struct session *session);
/* The paths that are approved. They last until the session's questions next change. */
struct policy_strings questions_approved(const struct session *session);

struct question *question_add(struct session *session, const char *path, const char *action,
                              uint64_t count, struct error *err);
/* Counts repeats. So that a flood costs little, the store may lag behind until the next stop. */
void question_repeat(struct question *question, uint64_t count);
must_check int question_set_state(struct question *question, enum question_state state,
                                  struct error *err);
void question_drop(struct question *question);
void questions_drop_session(struct session *session);

/* As an item of approval.list in sbxfs-approvals(7). */
json_t *question_describe(const struct question *question);
