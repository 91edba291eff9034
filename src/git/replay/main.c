/* sbxfs-replay FOLDER: answers the request on stdin, and works in FOLDER. See record.h. */
#include <time.h>
#include <utlist.h>

#include "base/file.h"
#include "git/replay/internal.h"

static void update_repository(struct replay *replay)
{
    refs_decide(replay);
    const struct checkout *checkout;
    LL_FOREACH (replay->checkouts, checkout) {
        if (!checkout->is_made)
            staged_carry(replay, checkout);
    }
    refs_write(replay);
    stash_merge(replay);
    directory_answer(replay);
}

static void answer(struct replay *replay, struct wire *request, const char *folder)
{
    time_t now = time(NULL);
    char zone[8] = "+0000";
    struct tm local;
    if (localtime_r(&now, &local))
        strftime(zone, sizeof zone, "%z", &local);
    replay->now = replay_format(replay, "%lld %s", (long long)now, zone);
    replay->replayed = table_new(replay);
    struct replay_record record;
    replay_next(request, &record);
    for (size_t count = 0; record.kind == REPLAY_REPOSITORY && !replay->failure.number; count++) {
        replay_put(&replay->answer, record);
        replay->top = replay_format(replay, "%s/%zu", folder, count);
        record = directory_lay_out(replay, record, request);
        update_repository(replay);
    }
    const char *why = replay->failure.message;
    if (replay->failure.number)
        replay_put(&replay->answer,
                   (struct replay_record){REPLAY_FAILURE, .data = why, .length = strlen(why)});
    replay_put(&replay->answer, (struct replay_record){REPLAY_END});
}

int main(int argc, char **argv)
{
    if (argc != 2 || *argv[1] != '/') {
        report(REPLAY_PROGRAM " is started by sbxfs update, not by hand");
        return 2;
    }
    autobuffer struct buffer text = {0};
    AUTO(replay_free) struct replay replay = {0};
    int result = file_read_all(STDIN_FILENO, SIZE_MAX / 2, &text);
    struct wire request = {text.data, text.length};
    if (result == 0)
        answer(&replay, &request, argv[1]);
    result = result ?: request.failed ? -EPROTO : replay.answer.failed ? -ENOMEM : 0;
    result = result ?: file_write_all(STDOUT_FILENO, replay.answer.data, replay.answer.length);
    if (result < 0)
        report("%s", strerror(-result));
    return result < 0;
}
