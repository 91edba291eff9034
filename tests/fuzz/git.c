/* A session can write git's index, and the config of a repository that it makes. */
#include <limits.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#include "base/file.h"
#include "policy/git_format.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void take_setting(void *size, const char *section, const char *key, const char *value)
{
    if (!*key || strlen(section) + strlen(key) + strlen(value) > *(size_t *)size)
        abort();
}

static void take_entry(void *context, const char *path, size_t length, mode_t mode)
{
    (void)context;
    if (strlen(path) != length || length == 0 || length >= PATH_MAX || mode == 0)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    autoclose int fd = memfd_create("index", MFD_CLOEXEC);
    if (git_config_each((const char *)data, size, take_setting, &size) < 0 ||
        file_write_all(fd, data, size) < 0)
        abort();
    for (size_t hash_size = 20; hash_size <= 32; hash_size += 12) {
        struct git_index_reader reader = {hash_size, take_entry};
        git_index_read(fd, &reader);
        if (*reader.shared && strspn(reader.shared, "0123456789abcdef") != 2 * hash_size)
            abort();
    }
    return 0;
}
