#include "ipc/holders.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/dir.h"
#include "base/file.h"
#include "base/mountinfo.h"
#include "base/number.h"
#include "base/text.h"

/* A descriptor or a mapping. */
struct use {
    dev_t device;
    uint64_t inode;
    bool shared;              /* a mapping that is */
    const char *written_path; /* if it can be written, and its device is `sought_device` */
};

struct holder_search {
    void (*take)(struct holder_search *search, const struct use *use);
    /* For each inode number that is sought, its descriptors or mappings, in the order of /proc. */
    json_t *uses;
    int pid;
    dev_t device;  /* the last one looked up in the mount table, */
    bool is_sbxfs; /* and the answer */

    /* For holders_find_open(). */
    dev_t sought_device;
    json_t *inodes;
    bool (*counts)(const void *context, const char *path);
    const void *context;
    bool has_writer;
};

static json_t *uses_of(const json_t *uses, uint64_t inode)
{
    return json_object_getn(uses, (const char *)&inode, sizeof inode);
}

/* The host's own file has the same inode number, on another device. */
static void add_use(struct holder_search *search, const struct use *use)
{
    dev_t device = use->device;
    json_t *list = uses_of(search->uses, use->inode);
    if (!list || major(device) != 0)
        return;
    if (device != search->device)
        search->is_sbxfs = mountinfo_is_sbxfs(device);
    search->device = device;
    json_array_append_new(list,
                          json_pack("{sI si sb sb}", "device", (json_int_t)device, "pid",
                                    search->pid, "shared", use->shared, "sbxfs", search->is_sbxfs));
}

/* The link's own mode tells how the file was opened. */
static bool is_for_writing(int dir, const char *name)
{
    struct stat link;
    return fstatat(dir, name, &link, AT_SYMLINK_NOFOLLOW) == 0 && (link.st_mode & S_IWUSR);
}

static void read_descriptor(struct holder_search *search, int dir, const char *name)
{
    /* Cached attributes are enough, and asking a file system that hangs would hang this too. */
    struct statx st;
    if (statx(dir, name, AT_STATX_DONT_SYNC, STATX_INO | STATX_TYPE, &st) < 0)
        return;
    struct use use = {makedev(st.stx_dev_major, st.stx_dev_minor), st.stx_ino};
    char path[PATH_MAX];
    if (use.device == search->sought_device && S_ISREG(st.stx_mode) && is_for_writing(dir, name)) {
        ssize_t length = readlinkat(dir, name, path, sizeof path - 1);
        path[length < 0 ? 0 : length] = '\0';
        use.written_path = path;
    }
    search->take(search, &use);
}

static void read_descriptors(struct holder_search *search)
{
    autofree char *path = text_format("/proc/%d/fd", search->pid);
    autodir struct dir descriptors = dir_open(AT_FDCWD, path);
    EACH_DIR_ENTRY (entry, &descriptors)
        read_descriptor(search, descriptors.fd, entry->d_name);
}

/* `name` is "maps" or "smaps". */
static void read_maps(const struct holder_search *search, const char *name, struct buffer *maps)
{
    autofree char *path = text_format("/proc/%d/task", search->pid);
    autodir struct dir threads = dir_open(AT_FDCWD, path);
    /* A process whose first thread has ended shows its mappings only under the others. */
    EACH_DIR_ENTRY (entry, &threads) {
        autofree char *file = text_format("%s/%s", entry->d_name, name);
        /* What was read before a failure still counts. */
        if (!file || file_read(threads.fd, file, 1 << 30, maps) == -ENOMEM || maps->length)
            break;
    }
}

/* A read-only mapping may have been written before an mprotect(2). Only smaps, which is slow,
 * tells. */
static bool may_write(const struct holder_search *search, const char *range, struct buffer *smaps)
{
    if (!smaps->length)
        read_maps(search, "smaps", smaps);
    const char *entry = smaps->length ? strstr(smaps->data, range) : NULL;
    const char *flags = entry ? strstr(entry, "\nVmFlags:") : NULL;
    return flags && memmem(flags + 1, strcspn(flags + 1, "\n"), " mw ", 4);
}

static void read_mappings(struct holder_search *search)
{
    autobuffer struct buffer maps = {0}, smaps = {0};
    read_maps(search, "maps", &maps);
    /* RANGE PERMISSIONS OFFSET MAJOR:MINOR INODE PATH */
    for (char *rest = maps.length ? maps.data : NULL, *line; (line = strsep(&rest, "\n"));) {
        const char *range = strsep(&line, " "), *permissions = strsep(&line, " ");
        strsep(&line, " ");
        const char *at = line;
        struct use use = {mountinfo_scan_device(&at, 16)};
        if (!use.device || number_after(at, " ", 10, &use.inode) < 0)
            continue;
        use.shared = strchr(permissions, 's');
        if (use.device == search->sought_device && use.shared &&
            (strchr(permissions, 'w') || may_write(search, range, &smaps)))
            use.written_path = strchrnul(at, '/');
        search->take(search, &use);
    }
}

static void read_processes(struct holder_search *search,
                           void (*read_process)(struct holder_search *))
{
    autodir struct dir processes = dir_open(AT_FDCWD, "/proc");
    EACH_DIR_ENTRY (entry, &processes)
        if ((search->pid = number_parse_int(entry->d_name)) > 0)
            read_process(search);
}

/* Returns the `uses` of the inodes of `holders`. */
static json_t *find_uses(const json_t *holders, void (*read_process)(struct holder_search *))
{
    struct holder_search search = {add_use, json_object()};
    if (json_array_size(holders) == 0)
        return search.uses;
    for (size_t i = 0; i < json_array_size(holders); i++) {
        uint64_t inode = (uint64_t)json_get_integer(json_array_get(holders, i), "inode");
        json_object_setn_new_nocheck(search.uses, (char *)&inode, sizeof inode, json_array());
    }
    read_processes(&search, read_process);
    return search.uses;
}

void holders_add_mappers(const json_t *candidates, json_t *holders)
{
    autojson json_t *uses = find_uses(candidates, read_mappings);
    size_t i, j;
    json_t *candidate, *use;
    json_array_foreach (candidates, i, candidate) {
        const json_t *list = uses_of(uses, (uint64_t)json_get_integer(candidate, "inode"));
        json_int_t last = 0;
        json_array_foreach (list, j, use) {
            /* A sandbox's mount may be in a namespace that this process cannot see. */
            if (json_get_integer(use, "pid") == last ||
                !(json_get_bool(candidate, "stopped") || json_get_bool(use, "sbxfs")) ||
                (json_get_bool(candidate, "shared_only") && !json_get_bool(use, "shared")))
                continue;
            last = json_get_integer(use, "pid");
            json_t *holder = json_copy(candidate);
            json_object_set_new(holder, "pid", json_integer(last));
            json_object_del(holder, "shared_only");
            json_object_set_new(holder, "mapped", json_true());
            json_array_append_new(holders, holder);
        }
    }
}

/* If the opener still has the file, that tells its mount from those of other sessions. */
static json_t *choose_pids(const json_t *list, json_int_t opener)
{
    json_int_t device = 0, last = 0;
    size_t i;
    json_t *use, *pids = json_array();
    json_array_foreach (list, i, use)
        if (json_get_bool(use, "sbxfs") && json_get_integer(use, "pid") == opener)
            device = json_get_integer(use, "device");
    json_array_foreach (list, i, use) {
        if (!json_get_bool(use, "sbxfs") || (device && json_get_integer(use, "device") != device) ||
            json_get_integer(use, "pid") == last)
            continue;
        last = json_get_integer(use, "pid");
        json_array_append_new(pids, json_integer(last));
    }
    if (json_array_size(pids) == 0)
        json_array_append_new(pids, json_integer(opener));
    return pids;
}

void holders_add_pids(json_t *holders)
{
    /* The thread that opened one of these may have passed the file on, and ended. */
    autojson json_t *opened = json_array();
    size_t i;
    json_t *holder;
    json_array_foreach (holders, i, holder)
        if (!json_get_bool(holder, "stopped") && !json_get_bool(holder, "mapped"))
            json_array_append(opened, holder);
    autojson json_t *uses = find_uses(opened, read_descriptors);
    json_array_foreach (holders, i, holder) {
        const json_t *list = json_get_bool(holder, "mapped")
                                 ? NULL
                                 : uses_of(uses, (uint64_t)json_get_integer(holder, "inode"));
        if (!json_get_bool(holder, "stopped"))
            json_object_set_new(holder, "pids", choose_pids(list, json_get_integer(holder, "pid")));
    }
}

static void note_open(struct holder_search *search, const struct use *use)
{
    if (use->device != search->sought_device)
        return;
    search->has_writer |= use->written_path && search->counts(search->context, use->written_path);
    if (uses_of(search->uses, use->inode))
        return;
    json_object_setn_new_nocheck(search->uses, (const char *)&use->inode, sizeof use->inode,
                                 json_true());
    json_array_append_new(search->inodes, json_integer((json_int_t)use->inode));
}

json_t *holders_find_open(dev_t device, bool (*counts)(const void *context, const char *path),
                          const void *context)
{
    autojson json_t *seen = json_object();
    struct holder_search search = {
        note_open,         seen, .sought_device = device, .inodes = json_array(), .counts = counts,
        .context = context};
    read_processes(&search, read_descriptors);
    if (!search.has_writer)
        read_processes(&search, read_mappings);
    return json_pack("{so sb}", "inodes", search.inodes, "written", search.has_writer);
}
