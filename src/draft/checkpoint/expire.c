#include "draft/checkpoint/expire.h"

#include "base/clock.h"
#include "base/dir.h"
#include "base/number.h"
#include "base/path.h"
#include "draft/checkpoint/rewind.h"
#include "draft/checkpoint/thin.h"

static int expire_session(const char *workspace, uint64_t session, bool dry_run,
                          struct expired_checkpoints *expired, struct error *err)
{
    HISTORY(history);
    int result = history_open(&history, workspace, session, false, err);
    if (result < 0 || rewind_is_unfinished(workspace, session))
        return result == -ENOENT ? 0 : result;
    int64_t oldest = clock_wall_ms() - (int64_t)CHECKPOINT_EXPIRY_DAYS * 24 * 3600 * 1000;
    json_t *items = history_items(&history);
    const json_t *current = history_current(&history);
    uint64_t count = 0, bytes;
    for (size_t i = json_array_size(items); i-- > 0;) {
        const json_t *item = json_array_get(items, i);
        if (item != current && history_is_automatic(item) &&
            json_get_integer(item, "time_ms") < oldest)
            count += json_array_remove(items, i) == 0;
    }
    result = thin_measure(&history, &bytes, err);
    if (result == 0 && !dry_run && (count || bytes || history_has_leftovers(&history)))
        result = history_begin_change(&history, err) ?: history_save(&history, err)
                     ?: thin_sweep(&history, err);
    if (result < 0)
        return result;
    expired->count += count;
    expired->bytes += bytes;
    return 0;
}

int checkpoints_expire(const char *workspace, bool dry_run, struct expired_checkpoints *expired,
                       struct error *err)
{
    autofree char *dir = path_join(workspace, "sessions");
    autodir struct dir list = dir_open(AT_FDCWD, dir);
    EACH_DIR_ENTRY (entry, &list) {
        uint64_t session;
        int result = number_parse(entry->d_name, 10, UINT64_MAX, &session) == 0
                         ? expire_session(workspace, session, dry_run, expired, err)
                         : 0;
        if (result < 0)
            return result;
    }
    return list.error && list.error != -ENOENT
               ? error_system(err, list.error, "cannot read %s", dir)
               : 0;
}
