/* The list of what stands in the way of an update. */
#include "base/path.h"
#include "draft/update/internal.h"

void conflicts_add(struct update *update, const struct update_layer *layer, const char *path,
                   const char *format, ...)
{
    autofree char *reason = text_format_rest(format);
    if (layer && *path &&
        withheld_hides(update->pinner->judge, layer->overlay->manifest.mount_path, path)) {
        conflicts_add(update, layer, "", WITHHELD_CONFLICT);
        return;
    }
    /* As `apply` names files: if there are several sources, with the mount's path. */
    autofree char *name = layer && update->layers->next
                              ? path_join(layer->overlay->manifest.mount_path, path)
                              : strdup(*path ? path : ".");
    json_t *conflicts = update->report->conflicts;
    json_t *item = json_pack("{so so}", "path", json_text(name ?: path), "reason",
                             json_text(reason ?: format));
    /* Even without memory for the item, the update must not go on. */
    json_array_append_new(conflicts, item ?: json_null());
}
