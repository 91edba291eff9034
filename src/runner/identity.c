#include "runner/identity.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "ipc/hub_protocol.h"
#include "ipc/workspace.h"

enum {
    IDENTITY_VERSION = 1,
    IDENTITY_LIMIT = 4096,
};

char *identity_locate(struct error *err)
{
    autofree char *root = workspace_state_root(err);
    char *dir = root ? path_join(root, "runners") : NULL;
    if (root && !dir)
        error_system(err, ENOMEM, "cannot name the runners' folder");
    return dir;
}

static int parse(const char *path, const struct buffer *text, char *token, struct error *err)
{
    autojson json_t *stored = protocol_parse(text->data, text->length);
    int64_t version = json_get_integer(stored, "version");
    if (version > IDENTITY_VERSION)
        return error_set(err, EINVAL, "%s is of version %lld; this sbxfs reads version %d only",
                         path, (long long)version, IDENTITY_VERSION);
    if (version != IDENTITY_VERSION || !token_is_hex(protocol_text(stored, "token"), TOKEN_LENGTH))
        return error_set(err, EINVAL,
                         "%s is damaged; restore it, or delete it and free the runner's name with "
                         "sbxfs hub remove",
                         path);
    memcpy(token, protocol_text(stored, "token"), TOKEN_LENGTH + 1);
    return 0;
}

/* The folder, and the state directory itself, may be as new as the file. */
static int sync_parents(int dir)
{
    static const char *const parents[] = {"..", "../.."};
    for (size_t i = 0; i < ARRAY_SIZE(parents); i++) {
        autoclose int fd = openat(dir, parents[i], O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd >= 0 && fsync(fd) < 0 && errno != EINVAL && errno != EROFS)
            return -errno;
    }
    return 0;
}

static int create(int dir, const char *path, char *token, struct error *err)
{
    if (token_random(token, TOKEN_LENGTH, err) < 0)
        return -EIO;
    autofree char *text =
        text_format("{\"version\":%d,\"token\":\"%s\"}\n", IDENTITY_VERSION, token);
    int result =
        text ? sync_parents(dir) ?: file_replace(path, text, strlen(text), 0600, true) : -ENOMEM;
    return result < 0 ? error_system(err, result, "cannot write %s", path) : 1;
}

int identity_load(const char *id, char token[TOKEN_LENGTH + 1], struct error *err)
{
    autofree char *dir = identity_locate(err);
    if (!dir)
        return -EIO;
    autofree char *path = text_format("%s/%s.json", dir, id);
    int result = path ? file_make_dirs(dir, 0700) : -ENOMEM;
    /* Two processes that start together must not each make a token. */
    autoclose int lock = result < 0 ? -1 : open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock < 0 || TEMP_FAILURE_RETRY(flock(lock, LOCK_EX)) < 0)
        return error_system(err, result < 0 ? result : errno, "cannot use %s", dir);
    autobuffer struct buffer text = {0};
    result = file_read(AT_FDCWD, path, IDENTITY_LIMIT, &text);
    if (result == -ENOENT)
        return create(lock, path, token, err);
    return result < 0 ? error_system(err, result, "cannot read %s", path)
                      : parse(path, &text, token, err);
}
