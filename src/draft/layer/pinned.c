/* A layer's pin. Another program takes the snapshot and writes the pin: see draft/pin/pin.h. */
#include <fcntl.h>
#include <string.h>

#include "base/text.h"
#include "draft/layer/internal.h"

static bool host_has(const struct layer *layer, const char *dir, size_t length, const char *name)
{
    autofree char *path = text_format("%.*s%s%s", (int)length, dir, length ? "/" : "", name);
    autoclose int fd = path ? source_open(layer->host, path, O_PATH, NULL) : -ENOMEM;
    return !content_is_gone(fd) && fd != -EACCES;
}

int pinned_open(struct layer *layer, const struct draft_options *options, struct error *err)
{
    layer->is_git_dir = host_has(layer, "", 0, "HEAD") && host_has(layer, "", 0, "objects");
    PIN(pin);
    int result = pin_read(layer->folders.top, FORMAT_PIN, &pin);
    if (result < 0)
        return result == -ENOENT ? 0 : pin_fail(result, options->host_dir, err);
    /* check_or_create() refuses a layer that has changes to the other source. */
    if (strcmp(pin.host_dir, options->host_dir) != 0)
        return 0;
    layer->host = snapshot_open(options->workspace, &pin, layer->host);
    layer->pinned_at = pin.root;
    return layer->host ? 0 : pin_fail(-errno, options->host_dir, err);
}

bool draft_has_new_pin(struct source *draft)
{
    const struct layer *layer = (struct layer *)draft;
    PIN(pin);
    return pin_read(layer->folders.top, FORMAT_PIN, &pin) == 0 &&
           !batch_ref_equal(pin.root, layer->pinned_at);
}

bool draft_may_pin(struct source *draft)
{
    const struct layer *layer = (struct layer *)draft;
    return layer->may_pin && !layer->pinned_at.batch;
}

static bool ends_with(const char *path, size_t length, const char *end)
{
    return length >= strlen(end) && strncmp(path + length - strlen(end), end, strlen(end)) == 0;
}

/* A repository that the session has made owes nothing to the host's. */
static bool is_in_git_dir(const struct layer *layer, const char *path)
{
    for (size_t length = 0; !layer->is_git_dir; length++) {
        length += strcspn(path + length, "/");
        if ((ends_with(path, length, ".git") || ends_with(path, length, ".bare")) &&
            host_has(layer, path, length, "HEAD"))
            return true;
        if (!path[length])
            return false;
    }
    return true;
}

bool draft_needs_pin(struct source *draft, const char *path)
{
    const struct layer *layer = (struct layer *)draft;
    if (!draft_may_pin(draft))
        return false;
    autofree char *before = NULL;
    return is_in_git_dir(layer, path) ||
           (layer->has_moved_directory &&
            lookup_path_before_move(draft, path, true, &before) == 0 && before &&
            is_in_git_dir(layer, before));
}
