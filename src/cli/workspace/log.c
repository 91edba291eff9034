#include <poll.h>
#include <string.h>

#include "base/clock.h"
#include "cli/workspace/commands.h"
#include "cli/workspace/fold.h"
#include "cli/workspace/output.h"
#include "store/reserve.h"

struct printer {
    struct client *client;
    bool json, follow;
    json_int_t last_id;
    struct fold *fold; /* or NULL */
};

/* A date, perhaps with a time and a zone: what the log itself prints, in either form. */
static bool parse_date(const char *text, int64_t *ms)
{
    struct tm parts = {.tm_isdst = -1};
    const char *rest = strptime(text, "%Y-%m-%d", &parts);
    if (rest && *rest && strchr(" Tt", *rest))
        rest = strptime(rest + 1, "%H:%M", &parts);
    if (rest && *rest == ':')
        rest = strptime(rest + 1, "%S", &parts);
    int64_t fraction = 0;
    if (rest && *rest == '.')
        for (int scale = 100; *++rest >= '0' && *rest <= '9'; scale /= 10)
            fraction += (*rest - '0') * scale;
    bool zoned = rest && *rest;
    if (zoned)
        rest = strptime(rest, "%z", &parts);
    if (!rest || *rest)
        return false;
    long offset = parts.tm_gmtoff;
    int day = parts.tm_mday;
    *ms = (zoned ? timegm(&parts) - offset : mktime(&parts)) * (int64_t)1000 + fraction;
    return parts.tm_mday == day;
}

static bool parse_since(const char *text, int64_t *ms)
{
    uint64_t ago, now = (uint64_t)clock_wall_ms();
    if (text_parse_duration(text, &ago) < 0)
        return parse_date(text, ms);
    *ms = ago < now ? (int64_t)(now - ago) : 0;
    return true;
}

/* Before the wait for more records, which may never come. */
static void catch_up(const struct printer *printer)
{
    struct pollfd more = {client_fd(printer->client), POLLIN};
    int wait_ms;
    do {
        fold_print(printer->fold, false);
        fflush(stdout);
    } while ((wait_ms = fold_wait_ms(printer->fold)) >= 0 && poll(&more, 1, wait_ms) == 0);
}

static int print_record(void *context, const json_t *event, struct error *err)
{
    struct printer *printer = context;
    json_t *record = json_object_get(event, "record");
    if (!record)
        return 0;
    printer->last_id = json_get_integer(record, "id");
    if (printer->json) {
        json_object_set_new(record, "time",
                            json_string(output_utc_time(json_get_integer(record, "time_ms")).text));
        output_json(record);
    } else if (printer->fold) {
        fold_add(printer->fold, record);
    } else if (!output_record(record)) {
        return error_system(err, ENOMEM, "cannot print the log");
    }
    if (printer->follow && !client_has_message(printer->client))
        catch_up(printer);
    return ferror(stdout) ? error_set(err, EIO, "cannot print the whole log") : 0;
}

/* After a restart of the sidecar it goes on from the last record. */
static int print_log(struct printer *printer, const struct arguments *args, int64_t since_ms)
{
    struct client_options options = {.on_event = print_record, .context = printer};
    struct error err;
    do {
        json_t *request = json_pack(
            "{ss ss? sb sb sI sI}", "op", "log.read", "session", arguments_get(args, "session"),
            "denied", arguments_get(args, "denied") != NULL, "follow", printer->follow, "since_ms",
            (json_int_t)since_ms, "after", printer->last_id);
        autojson json_t *result = client_call_with(printer->client, request, &options, &err);
        fold_print(printer->fold, true);
        if (result)
            return 0;
    } while (err.number == ECONNRESET && client_reconnect(printer->client, &err) == 0);
    return command_fail(&err);
}

static int clear_log(struct client *client, const char *session)
{
    struct error err;
    autoloan struct reserve_loan loan = reserve_borrow(client_workspace(client)->root);
    json_t *request = json_pack("{ss ss}", "op", "log.clear", "session", session);
    autojson json_t *result = client_call_afresh(client, request, &err);
    return result ? 0 : command_fail(&err);
}

static int log_main(const struct arguments *args)
{
    const char *session = arguments_get(args, "session"), *since = arguments_get(args, "since");
    bool follow = arguments_get(args, "follow"), clear = arguments_get(args, "clear");
    int64_t since_ms = 0;
    if (session && !text_is_name(session))
        return command_usage_error(args, "a session's name is " NAME_RULE ", unlike \"%s\"",
                                   session);
    if (since && !parse_since(since, &since_ms))
        return command_usage_error(
            args, "--since takes a time such as 10m or \"2025-01-31 14:00\", not \"%s\"", since);
    if (clear && (!session || since || follow || arguments_get(args, "denied")))
        return command_usage_error(args, "--clear needs -s, and takes no other filter");

    struct error err;
    autoworkspace struct workspace workspace = {0};
    autoclient struct client *client = NULL;
    if (workspace_reach(args, follow ? REACH_ANY : REACH_USED, &workspace, &client, &err) < 0)
        return command_fail(&err);
    if (!client)
        return 0;
    struct printer printer = {client, arguments_get(args, "json") != NULL, follow};
    if (clear)
        return clear_log(client, session);
    if (!printer.json && !arguments_get(args, "no-fold"))
        printer.fold = fold_new(&workspace);
    int code = print_log(&printer, args, since_ms);
    fold_end(printer.fold);
    return code;
}

static const struct flag flags[] = {
    FLAG_POLICY,
    {"session", 's', "SESSION", "only this session, and closed ones of its name"},
    {"denied", 0, NULL, "only what was refused"},
    {"since", 0, "TIME", "only the last 10m, 2h, ..., or since YYYY-MM-DD [HH:MM[:SS]]"},
    {"follow", 'f', NULL, "keep printing records as they come"},
    FLAG_NO_FOLD,
    {"clear", 0, NULL, "delete the records of the session given with -s"},
    {"json", 0, NULL, "print one JSON object a line"},
    {0},
};

const struct command log_command = {
    .name = "log",
    .summary = "print the audit log: denials, changes and commands",
    .flags = flags,
    .main = log_main,
};
