/*
 * Room that sbxfs keeps on the state's disk, because freeing space needs a little space first.
 *
 * A job's writes go to that disk, with passthrough unseen by the daemon, and other programs fill it
 * too. So the room is held by allocated files in the folder `reserve` of the state directory
 * `root`, which all its workspaces share. Each file holds one inode and some blocks.
 *
 * On a full disk, a quarter is released so that a job can start and remove its files. That job may
 * use it up instead. The rest is lent only to commands that free space, half of it at a time, so
 * that a job which grabs whatever comes free does not get it all. A last sixteenth is lent only to
 * start a workspace, which can then close a session without any room.
 *
 * No call fails: if there is no room to be had, the write that needed it says so. Any thread of any
 * process may call, and a NULL `root` does nothing.
 */
#pragma once

#include <stdbool.h>

/* Fills the reserve as far as the disk allows. The first time, that takes some milliseconds. */
void reserve_fill(const char *root);

/*
 * On a disk with little room it fills the reserve, or `for_work` releases its quarter if need be.
 * It leaves any other disk alone, and returns whether reserve_fill() has something to do there.
 */
bool reserve_prepare(const char *root, bool for_work);

/* Whether the disk has so little room that nothing should be kept on it that can be dropped. */
bool reserve_disk_is_short(const char *root);

/* Accepts `= {0}`, which is no loan. */
struct reserve_loan {
    char *root; /* NULL unless room was lent */
    int lock;
    unsigned files; /* that the reserve had before */
};

/* Lends room if the disk is full. Nobody fills the reserve until it is returned. */
struct reserve_loan reserve_borrow(const char *root);
/* The same for a workspace that cannot start, and so has no job that could take the room. */
struct reserve_loan reserve_borrow_to_start(const char *root);
void reserve_return(struct reserve_loan *loan);
#define autoloan AUTO(reserve_return)
