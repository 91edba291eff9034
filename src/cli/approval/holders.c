/*
 * Who holds a file that the daemon could not take back. The daemon knows only the thread that
 * opened it, which may have passed the file on and ended, so /proc is searched for the rest.
 */
#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/mountinfo.h"
#include "cli/approval/approval.h"

/* Sightings are {"INODE": [[DEVICE, PID], ...]}, with a key for each inode that is sought. */
struct key {
    char text[24];
};

static struct key key_of(uint64_t inode)
{
    struct key key;
    snprintf(key.text, sizeof key.text, "%" PRIu64, inode);
    return key;
}

static struct key key_of_holder(const json_t *holder)
{
    return key_of((uint64_t)output_number(holder, "inode"));
}

/* The host's own file has the same inode number, on another device. */
static void sight(json_t *sightings, int pid, dev_t device, uint64_t inode)
{
    json_t *list = json_object_get(sightings, key_of(inode).text);
    if (list && mountinfo_is_sbxfs(device))
        json_array_append_new(list, json_pack("[Ii]", (json_int_t)device, pid));
}

static void search_descriptors(json_t *sightings, int pid)
{
    autofree char *path = text_format("/proc/%d/fd", pid);
    DIR *dir = path ? opendir(path) : NULL;
    if (!dir)
        return;
    struct statx st;
    /* Cached attributes do, and asking a file system that hangs would hang this too. */
    for (const struct dirent *entry; (entry = readdir(dir));)
        if (statx(dirfd(dir), entry->d_name, AT_STATX_DONT_SYNC, STATX_INO, &st) == 0)
            sight(sightings, pid, makedev(st.stx_dev_major, st.stx_dev_minor), st.stx_ino);
    closedir(dir);
}

static void search_processes(json_t *sightings)
{
    DIR *dir = opendir("/proc");
    if (!dir)
        return;
    for (const struct dirent *entry; (entry = readdir(dir));) {
        int pid = (int)strtol(entry->d_name, NULL, 10);
        if (pid > 0)
            search_descriptors(sightings, pid);
    }
    closedir(dir);
}

static json_int_t part(const json_t *list, size_t index, size_t which)
{
    return json_integer_value(json_array_get(json_array_get(list, index), which));
}

/* If the opener still has the file, that tells its mount from those of other sessions. */
static json_t *choose_pids(const json_t *list, json_int_t opener)
{
    json_int_t device = 0, last = 0;
    for (size_t i = 0; i < json_array_size(list); i++)
        if (part(list, i, 1) == opener)
            device = part(list, i, 0);
    json_t *pids = json_array();
    for (size_t i = 0; i < json_array_size(list); i++) {
        if ((device && part(list, i, 0) != device) || part(list, i, 1) == last)
            continue;
        last = part(list, i, 1);
        json_array_append_new(pids, json_integer(last));
    }
    if (json_array_size(pids) == 0)
        json_array_append_new(pids, json_integer(opener));
    return pids;
}

static bool was_stopped(const json_t *holder)
{
    return json_is_true(json_object_get(holder, "stopped"));
}

/* Whether all that is known of its process is that it once opened the file. */
static bool needs_search(const json_t *holder)
{
    return !was_stopped(holder) && !json_object_get(holder, "mapped");
}

void holders_find(json_t *holders)
{
    autojson json_t *sightings = json_object();
    for (size_t i = 0; i < json_array_size(holders); i++)
        if (needs_search(json_array_get(holders, i)))
            json_object_set_new(sightings, key_of_holder(json_array_get(holders, i)).text,
                                json_array());
    if (json_object_size(sightings))
        search_processes(sightings);
    for (size_t i = 0; i < json_array_size(holders); i++) {
        json_t *holder = json_array_get(holders, i);
        const json_t *list =
            needs_search(holder) ? json_object_get(sightings, key_of_holder(holder).text) : NULL;
        if (!was_stopped(holder))
            json_object_set_new(holder, "pids", choose_pids(list, output_number(holder, "pid")));
    }
}

static char *describe(const json_t *holder)
{
    const char *session = output_text(holder, "session"), *path = output_text(holder, "path");
    if (was_stopped(holder))
        return text_format("stopped a command of session %s, which held %s open", session, path);
    const json_t *pids = json_object_get(holder, "pids");
    struct buffer line = {0};
    buffer_printf(&line,
                  "%s stays open in session %s with its old access; to cut that off, end process%s",
                  path, session, json_array_size(pids) > 1 ? "es" : "");
    for (size_t i = 0; i < json_array_size(pids); i++)
        buffer_printf(&line, " %lld", json_integer_value(json_array_get(pids, i)));
    return buffer_steal(&line);
}

void holders_report(const json_t *holders)
{
    autojson json_t *said = json_object();
    for (size_t i = 0; i < json_array_size(holders); i++) {
        autofree char *line = describe(json_array_get(holders, i));
        if (!line || json_object_get(said, line))
            continue;
        json_object_set_new(said, line, json_true());
        report("%s", line);
    }
}
