/* A session can write git's index, and the config of a repository that it makes. */
#include <limits.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#include "base/file.h"
#include "git/format.h"
#include "git/programs.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool take_program(void *context, const char *path)
{
    (void)context;
    if (!*path)
        abort();
    return true;
}

static void take_setting(void *size, const char *section, const char *key, const char *value)
{
    if (!*key || strlen(section) + strlen(key) + strlen(value) > *(size_t *)size ||
        programs_each(value, take_program, NULL) < 0)
        abort();
}

static void take_entry(void *context, const struct git_index_entry *entry)
{
    (void)context;
    if (strlen(entry->path) != entry->length || entry->length == 0 || entry->length >= PATH_MAX ||
        entry->stat.mode == 0)
        abort();
}

/* The input is its own shared part. */
static int open_shared(void *fd, const char *name)
{
    if (strchr(name, '/'))
        abort();
    return dup(*(int *)fd);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    autoclose int fd = memfd_create("index", MFD_CLOEXEC);
    if (git_config_each((const char *)data, size, take_setting, &size) < 0 ||
        file_write_all(fd, data, size) < 0)
        abort();
    for (size_t hash_size = 20; hash_size <= 32; hash_size += 12) {
        struct git_index_reader reader = {hash_size, open_shared, take_entry, &fd};
        git_index_read(fd, &reader);
        if (reader.link_offset && (size_t)reader.link_offset + hash_size > size)
            abort();
    }
    return 0;
}
