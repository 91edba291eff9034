/*
 * When the sidecar fills the reserve of store/reserve.h, and when it frees disk space for new work.
 */
#pragma once

/* Fills the reserve: in the background, unless a job could fill the disk before that is done. */
void disk_reserve_start(void);
/* Before each request from outside the sessions. `operation` may be NULL. */
void disk_reserve_prepare(const char *operation);
