/* What the audit log's files share. */
#pragma once

#include "base/lock.h"
#include "base/table.h"
#include "store/store.h"

enum {
    REPEAT_SLOTS = 4096
};

/* A row to whose count an equal record is added. */
struct recent_row {
    uint64_t hash;
    int64_t id, time_ms;
};

struct account {
    uint64_t session;
    char name[NAME_LIMIT + 1];
    /* Under `queue_lock`. */
    uint64_t stored, queued, charged, limit, lost;
    /* Under `write_lock`: what the open transaction adds. */
    uint64_t added;
    bool touched;
    /* Under `write_lock`. Not in the shared table, where other sessions' rows would displace it. */
    struct recent_row full_row;
    UT_hash_handle hh;
};

struct audit {
    pthread_mutex_t queue_lock;
    pthread_cond_t wake;
    struct queued_record *head, **tail;
    struct queued_record *queued[REPEAT_SLOTS];
    struct account *accounts;
    struct error failure; /* of the last write; `number` is 0 if it worked */
    bool stopping, has_writer;
    pthread_t writer;

    pthread_mutex_t write_lock; /* taken before `queue_lock` */
    struct store *store;
    struct recent_row written[REPEAT_SLOTS];
};

/* Under `queue_lock`. NULL if there is none, or none can be made. */
struct account *audit_account(struct audit *audit, uint64_t session, bool make);
/* Under `write_lock`. */
int audit_flush_locked(struct audit *audit, struct error *err);
