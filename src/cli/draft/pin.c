/* `sbxfs-review pin`, which the sidecar starts; see ipc/review_program.h. */
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/file.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/number.h"
#include "base/path.h"
#include "cli/draft/commands.h"
#include "draft/pin/pin.h"
#include "draft/review/apply/journal.h"
#include "draft/snapshot/collect.h"

enum {
    PROGRESS_MS = 250
};

static _Atomic int64_t progress_due;

static void send_report(const struct pin_report *message)
{
    if (file_write_all(STDOUT_FILENO, message, sizeof *message) < 0 && message->err.number)
        report("%s", message->err.message);
}

static void send_progress(size_t done, size_t total)
{
    int64_t now = clock_monotonic_ms(), due = progress_due;
    if (now >= due && atomic_compare_exchange_strong(&progress_due, &due, now + PROGRESS_MS))
        send_report(&(struct pin_report){.done = done, .total = total});
}

static int pin(struct pinner *pinner, enum pin_mode mode, const char *mount_path,
               struct pin_outcome *outcome, struct error *err)
{
    autoclose int lock = mode == PIN_FOLLOW ? -1 : journal_lock(pinner->workspace, err);
    if (mode != PIN_FOLLOW && lock < 0)
        return lock;
    progress_due = clock_monotonic_ms() + (int64_t)2 * PROGRESS_MS;
    pinner->progress = send_progress;
    return pin_session(pinner, mode, mount_path, outcome, err);
}

/* If another command has the lock, the next pin or `gc` removes what is left over. */
static void clean_up(const struct pinner *pinner)
{
    struct error err;
    if (batches_sync(&pinner->batches, pinner->last_batch) < 0)
        return;
    autofree char *path = path_join(pinner->workspace, DRAFT_LOCK);
    autoclose int lock = path ? open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600) : -1;
    if (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) == 0 &&
        snapshot_collect(pinner->workspace, &(struct snapshot_collection){0}, &err) < 0)
        report("%s", err.message);
}

int pin_main(char **operands)
{
    signal(SIGPIPE, SIG_IGN);
    autojson json_t *session = json_loadfd(STDIN_FILENO, 0, NULL);
    int mode = number_parse_int(operands[1]);
    if (!session || mode < 0 || mode > PIN_FIXED)
        return EXIT_USAGE;
    PINNER(pinner);
    struct pin_outcome outcome = {0};
    struct pin_report last = {.is_last = true};
    int result = pinner_open(&pinner, operands[0], session, &last.err)
                     ?: pin(&pinner, mode, operands[2] ?: "", &outcome, &last.err);
    last.err.number = -result;
    last.has_moved = outcome.has_moved;
    last.merged = outcome.merged;
    send_report(&last);
    if (pinner.last_batch)
        clean_up(&pinner);
    return result < 0;
}
