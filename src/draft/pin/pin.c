#include "draft/pin/pin.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/path.h"
#include "draft/content.h"
#include "draft/pin/stale.h"
#include "draft/pin/worktree.h"
#include "ipc/layout.h"

struct pinned_layer {
    struct folders folders;
    struct manifest manifest;
    struct pin pin;  /* its `host_dir` is NULL if there is none */
    struct pin next; /* the same */
};

struct pinning {
    struct pinner *pinner;
    struct pinned_layer *layers;
    struct capture *captures;
    size_t count, capture_count;
};

#define EACH_LAYER(layer, pinning)                                                                 \
    for (struct pinned_layer * (layer) = (pinning)->layers;                                        \
         (layer) < (pinning)->layers + (pinning)->count; (layer)++)

static void layer_free(struct pinned_layer *layer)
{
    folders_close(&layer->folders);
    manifest_free(&layer->manifest);
    pin_free(&layer->pin);
    pin_free(&layer->next);
}

static void pinning_free(struct pinning *pinning)
{
    EACH_LAYER (layer, pinning)
        layer_free(layer);
    for (size_t i = 0; i < pinning->capture_count; i++)
        pin_free(&pinning->captures[i].pin);
    free(pinning->layers);
    free(pinning->captures);
}

static int read_if_there(struct pinned_layer *layer, const char *name, struct pin *pin,
                         struct error *err)
{
    int result = pin_read(layer->folders.top, name, pin);
    return result < 0 && result != -ENOENT ? pin_fail(result, layer->manifest.host_dir, err) : 0;
}

/* The daemon makes a layer for each mount that the session may use. */
static int open_layer(struct pinning *pinning, const struct policy_mount *mount, struct error *err)
{
    const struct pinner *pinner = pinning->pinner;
    autofree char *dir = layout_draft(
        pinner->workspace, (uint64_t)json_get_integer(pinner->session, "id"), mount->path);
    autoclose int top = dir ? open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    if (top < 0)
        return errno == ENOENT
                   ? 0
                   : error_system(err, errno, "cannot open the draft of %s", mount->path);
    struct pinned_layer *layer = &pinning->layers[pinning->count];
    int result = manifest_read(top, dir, &layer->manifest, err);
    if (result < 0)
        return result == -ENOENT ? 0 : result;
    pinning->count++;
    if ((result = folders_open(steal_fd(&top), &layer->folders, false)) < 0)
        return error_system(err, result, "cannot open the draft in %s", dir);
    /* What a loss of power has cut short had not come into use. */
    if (pin_read(layer->folders.top, FORMAT_PIN_NEXT, &layer->next) == -EIO)
        unlinkat(layer->folders.top, FORMAT_PIN_NEXT, 0);
    return read_if_there(layer, FORMAT_PIN, &layer->pin, err);
}

static int open_layers(struct pinning *pinning, struct error *err)
{
    const struct policy *policy = pinning->pinner->policy;
    pinning->layers = calloc(policy->mount_count + 1, sizeof *pinning->layers);
    pinning->captures = calloc(policy->mount_count + 1, sizeof *pinning->captures);
    int result = pinning->layers && pinning->captures ? 0 : error_set(err, ENOMEM, "out of memory");
    for (size_t i = 0; result == 0 && i < policy->mount_count; i++) {
        if (policy->mounts[i].draft && policy->mounts[i].access == ACCESS_WRITE)
            result = open_layer(pinning, &policy->mounts[i], err);
    }
    return result;
}

static bool is_in_use(const struct pinning *pinning, uint64_t serial)
{
    EACH_LAYER (layer, pinning) {
        if (layer->pin.host_dir && layer->pin.serial == serial)
            return true;
    }
    return false;
}

static int put_into_use(struct pinned_layer *layer, struct error *err)
{
    int top = layer->folders.top;
    if (renameat(top, FORMAT_PIN_NEXT, top, FORMAT_PIN) < 0)
        return error_system(err, errno, "cannot pin the draft of %s", layer->manifest.host_dir);
    pin_free(&layer->pin);
    layer->pin = layer->next;
    layer->next = (struct pin){0};
    return 0;
}

/* The first layer to get its new pin decides for all that were to get one with it. */
static int finish_or_undo(struct pinning *pinning, struct error *err)
{
    int result = 0;
    EACH_LAYER (layer, pinning) {
        if (layer->next.host_dir && is_in_use(pinning, layer->next.serial)) {
            result = result ?: put_into_use(layer, err);
        } else if (layer->next.host_dir) {
            unlinkat(layer->folders.top, FORMAT_PIN_NEXT, 0);
            pin_free(&layer->next);
        }
    }
    return result;
}

static bool has_file(int dir, const char *name)
{
    return faccessat(dir, name, F_OK, AT_EACCESS | AT_SYMLINK_NOFOLLOW) == 0;
}

/* A draft that 0.1.0 stored may hold a state of git that fits no state of the host any more. */
static int check_version(struct pinned_layer *layer, enum pin_mode mode, struct error *err)
{
    struct manifest *manifest = &layer->manifest;
    if (manifest->version >= FORMAT_VERSION_PINS)
        return 1;
    if (!content_is_empty(layer->folders.tree))
        return mode != PIN_FIXED
                   ? 0
                   : error_set(err, EINVAL,
                               "the draft of %s was stored by sbxfs 0.1.0, and cannot be pinned "
                               "after the fact; use another session, or discard the draft",
                               manifest->host_dir);
    int result = manifest_write(layer->folders.top, manifest->mount_path, manifest->host_dir);
    return result < 0 ? error_system(err, result, "cannot pin the draft of %s", manifest->host_dir)
                      : 1;
}

static bool belongs_to_git(const struct pinned_layer *layer)
{
    autoclose int dir = open(layer->manifest.host_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return has_file(dir, ".git") || (has_file(dir, "HEAD") && has_file(dir, "objects"));
}

/* 1 if the layer needs a new snapshot, else 0. */
static int needs_capture(struct pinned_layer *layer, enum pin_mode mode, const char *mount_path,
                         struct error *err)
{
    if (mode == PIN_FOLLOW || layer->pin.host_dir)
        return mode == PIN_FOLLOW && layer->pin.host_dir && !layer->pin.is_fixed;
    if (mode == PIN_FOR_GIT && strcmp(layer->manifest.mount_path, mount_path) != 0 &&
        !belongs_to_git(layer))
        return 0;
    return check_version(layer, mode, err);
}

static int choose(struct pinning *pinning, enum pin_mode mode, const char *mount_path,
                  struct error *err)
{
    EACH_LAYER (layer, pinning) {
        int result = needs_capture(layer, mode, mount_path, err);
        if (result < 0)
            return result;
        bool follows = mode == PIN_FOLLOW;
        if (result > 0)
            pinning->captures[pinning->capture_count++] =
                (struct capture){&layer->manifest, follows ? &layer->pin : NULL,
                                 follows ? KEEP_GIT : KEEP_NOTHING, layer->folders.base};
    }
    return 0;
}

static bool has_moved(const struct pinning *pinning, bool is_captured)
{
    for (size_t i = 0; i < pinning->capture_count; i++) {
        const struct capture *capture = &pinning->captures[i];
        const struct pin *old = capture->old;
        if (old && (is_captured ? worktrees_differ(&old->heads, &capture->pin.heads)
                                : worktrees_have_moved(old->host_dir, &old->heads)))
            return true;
    }
    return false;
}

/* Takes the capture's pin, if the layer has changed, as the layer's next. */
static int prepare(const struct pinning *pinning, struct capture *capture,
                   struct pin_outcome *outcome)
{
    struct pinned_layer *layer = container_of(capture->manifest, struct pinned_layer, manifest);
    if (capture->old && batch_ref_equal(capture->old->root, capture->pin.root))
        return 0;
    layer->next = capture->pin;
    capture->pin = (struct pin){0};
    if (capture->old || content_is_empty(layer->folders.tree))
        return 0;
    /* The merge goes past the layer's log of changes. */
    unlinkat(layer->folders.top, FORMAT_SAVED, 0);
    outcome->merged += stale_merge(pinning->pinner->workspace, &layer->folders, &layer->next);
    /* A loss of power must not leave the session's work over a snapshot that is not all there. */
    return batches_sync(&pinning->pinner->batches, layer->next.root.batch);
}

static int place(struct pinning *pinning, bool is_fixed, struct pin_outcome *outcome,
                 struct error *err)
{
    int result = 0;
    for (size_t i = 0; result == 0 && i < pinning->capture_count; i++)
        result = prepare(pinning, &pinning->captures[i], outcome);
    uint64_t serial = (uint64_t)clock_read_ns(CLOCK_REALTIME);
    EACH_LAYER (layer, pinning) {
        if (is_fixed && layer->pin.host_dir && !layer->pin.is_fixed && !layer->next.host_dir) {
            layer->next = layer->pin;
            layer->pin = (struct pin){0};
        }
        layer->next.is_fixed = is_fixed;
        layer->next.serial = serial;
        if (result == 0 && layer->next.host_dir)
            result = pin_write(layer->folders.top, FORMAT_PIN_NEXT, &layer->next);
    }
    if (result < 0)
        error_fill_system(err, result, "cannot store a pin in %s", pinning->pinner->workspace);
    EACH_LAYER (layer, pinning) {
        if (result == 0 && layer->next.host_dir)
            result = put_into_use(layer, err);
    }
    return finish_or_undo(pinning, NULL) ?: result;
}

static int pin_layers(struct pinning *pinning, enum pin_mode mode, const char *mount_path,
                      struct pin_outcome *outcome, struct error *err)
{
    bool is_fixed = mode == PIN_FIXED;
    EACH_LAYER (layer, pinning) {
        is_fixed |= layer->pin.is_fixed;
        if (has_file(layer->folders.top, FORMAT_HELD))
            return mode == PIN_FOLLOW ? 0
                                      : error_set(err, EBUSY, "the draft of %s is being changed",
                                                  layer->manifest.host_dir);
    }
    int result = choose(pinning, mode, mount_path, err);
    if (result < 0 || (outcome->has_moved = has_moved(pinning, false)))
        return result;
    if (pinning->capture_count)
        result = pin_capture(pinning->pinner, pinning->captures, pinning->capture_count, err);
    if (result < 0 || (outcome->has_moved = has_moved(pinning, true)))
        return result;
    return place(pinning, is_fixed, outcome, err);
}

int pin_session(struct pinner *pinner, enum pin_mode mode, const char *mount_path,
                struct pin_outcome *outcome, struct error *err)
{
    AUTO(pinning_free) struct pinning pinning = {pinner};
    int result = pinner_lock(pinner, err) ?: open_layers(&pinning, err) ?: finish_or_undo(&pinning, err);
    result =
        result ?: pin_layers(&pinning, mode, mount_path, outcome ?: &(struct pin_outcome){0}, err);
    close_fd(&pinner->lock);
    return result;
}
