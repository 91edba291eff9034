/* When the sidecar fills the reserve of store/reserve.h, and when it releases room for new work. */
#pragma once

/* Fills the reserve: in the background, unless a job could fill the disk before that is done. */
void room_start(void);
/* Before each request from outside the sessions. `operation` may be NULL. */
void room_prepare(const char *operation);
