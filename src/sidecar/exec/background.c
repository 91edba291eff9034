#include "sidecar/exec/background.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <utlist.h>

#include "base/json_bytes.h"
#include "sidecar/exec/exec.h"

enum {
    KEPT_SECONDS = 3600,
    KEPT_FOR_SESSION = 32,
    KEPT_IN_ALL = 256,
    /* For each session. It leaves room for other requests among those in flight. */
    WAITS_MAX = REQUESTS_IN_FLIGHT_MAX / 2,
    /* A hub does not tell when its client stops listening, so no wait is without an end. */
    WAIT_DEFAULT_SECONDS = 600,
};

/* An exec.output or exec.wait that has no answer yet. */
struct background_wait {
    struct background *background;
    struct request *request;
    bool for_output;
    struct event *timer;
    struct background_wait *prev, *next;
};

/* Those that have ended are in the order of their ends. */
static struct background *backgrounds;

static uint64_t output_end(const struct background *background)
{
    return background->output.dropped + output_window_length(&background->output);
}

/* While the command runs, the start of a character waits for the rest. */
static uint64_t readable_end(const struct background *background)
{
    char last[4];
    size_t length = output_window_last(&background->output, last, sizeof last);
    return output_end(background) - (background->exec ? output_cut_at_end(last, length) : 0);
}

static uint64_t asked_offset(const struct request *request)
{
    return (uint64_t)request_integer(request, "offset", 0);
}

static json_t *describe_output(struct background *background, uint64_t offset)
{
    struct output_window *window = &background->output;
    const char *data = output_window_data(window);
    if (!data)
        return NULL;
    uint64_t end = MAX(readable_end(background), offset);
    if (offset < window->dropped) {
        size_t length = (size_t)(end - window->dropped), cut = output_cut_at_start(data, length);
        offset = window->dropped + (text_is_utf8(data + cut, length - cut) ? cut : 0);
    }
    autojson json_t *result =
        json_pack("{ss sI sI sb}", "exec", background->name, "offset", (json_int_t)offset,
                  "next_offset", (json_int_t)end, "running", background->exec != NULL);
    if (json_set_bytes(result, "output", data + (offset - window->dropped),
                       (size_t)(end - offset)) < 0)
        return NULL;
    return json_incref(result);
}

static json_t *describe_state(const struct background *background)
{
    autojson json_t *result =
        json_pack("{ss sb}", "exec", background->name, "running", background->exec != NULL);
    if (!background->exec && json_object_update(result, background->end) < 0)
        return NULL;
    return json_incref(result);
}

static bool has_news(const struct background *background, const struct request *request,
                     bool for_output)
{
    return !background->exec || (for_output && readable_end(background) > asked_offset(request));
}

static void answer(struct background *background, struct request *request, bool for_output)
{
    request_reply(request, for_output ? describe_output(background, asked_offset(request))
                                      : describe_state(background));
}

/* Returns its request for the caller to end. */
static struct request *remove_wait(struct background_wait *wait)
{
    struct request *request = wait->request;
    DL_DELETE(wait->background->waits, wait);
    event_free(wait->timer);
    free(wait);
    return request;
}

static void end_wait(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
    struct background_wait *wait = context;
    struct background *background = wait->background;
    bool for_output = wait->for_output;
    answer(background, remove_wait(wait), for_output);
}

static void tell_waits(struct background *background)
{
    for (struct background_wait *wait = background->waits, *next; wait; wait = next) {
        next = wait->next;
        if (has_news(background, wait->request, wait->for_output))
            end_wait(-1, 0, wait);
    }
}

static void on_cancel(struct request *request)
{
    request_refuse(remove_wait(request->context),
                   &(struct error){ECANCELED, "unavailable", "the caller left"});
}

static int check_waits(struct request *request, struct session *session, struct error *err)
{
    unsigned count = 0;
    for (const struct background *each = backgrounds; each; each = each->next)
        for (const struct background_wait *wait = each->waits; wait; wait = wait->next)
            count += each->session == session;
    if (count >= WAITS_MAX)
        return request_over_limit(
            request, WAITS_MAX, count + 1, 0, err,
            "%d requests wait for the background commands of session %s already; wait for a reply",
            WAITS_MAX, session->name);
    return request_charge(request, session, err);
}

static int begin_wait(struct background *background, struct request *request, bool for_output,
                      double seconds, struct error *err)
{
    int result = check_waits(request, background->session, err);
    if (result < 0)
        return result;
    struct background_wait *wait = malloc(sizeof *wait);
    struct event *timer = wait ? evtimer_new(sidecar.loop, end_wait, wait) : NULL;
    int64_t microseconds = (int64_t)(seconds * 1e6);
    const struct timeval delay = {microseconds / 1000000, microseconds % 1000000};
    if (!timer || evtimer_add(timer, &delay) < 0) {
        if (timer)
            event_free(timer);
        free(wait);
        return out_of_memory(err);
    }
    *wait = (struct background_wait){background, request, for_output, timer};
    DL_APPEND(background->waits, wait);
    request->context = wait;
    request->on_cancel = on_cancel;
    return 0;
}

static int answer_or_wait(struct request *request, bool for_output, struct error *err)
{
    if (exec_wait_for_start(request))
        return 0;
    const char *field = for_output ? "wait_seconds" : "timeout_seconds";
    const json_t *given = request_get(request, field);
    double seconds = given ? json_number_value(given) : for_output ? 0 : WAIT_DEFAULT_SECONDS;
    if (seconds < 0 || seconds > BACKGROUND_TIMEOUT_SECONDS)
        return error_code(err, "exec_invalid", "\"%s\" must be from 0 to %d", field,
                          BACKGROUND_TIMEOUT_SECONDS);
    struct background *background = background_find(request, err);
    if (!background)
        return error_value(err->number);
    if (asked_offset(request) > output_end(background))
        return error_code(err, "exec_invalid",
                          "\"offset\" must be from 0 to %" PRIu64 ", where the output ends so far",
                          output_end(background));
    if (seconds > 0 && !has_news(background, request, for_output))
        return begin_wait(background, request, for_output, seconds, err);
    answer(background, request, for_output);
    return 0;
}

int background_handle_output(struct request *request, struct error *err)
{
    return answer_or_wait(request, true, err);
}

int background_handle_wait(struct request *request, struct error *err)
{
    return answer_or_wait(request, false, err);
}

static bool was_started_by(const struct background *background, const struct caller *caller)
{
    if (background->caller_kind != caller->kind)
        return false;
    if (caller->kind != CALLER_SESSION)
        return strcmp(background->client, caller->client) == 0;
    return background->session == caller->session && !background->lost_control_dir &&
           strcmp(background->caller_run, caller->run) == 0;
}

/* How well `name` fits, or 0. The owner reaches everyone's, but by an id first its own. */
static int rank(const struct background *background, const struct caller *caller, const char *name)
{
    bool is_own = was_started_by(background, caller);
    if (!is_own && caller->kind != CALLER_OWNER)
        return 0;
    if (strcmp(background->name, name) == 0)
        return 3;
    return strcmp(background->id, name) == 0 || strcmp(background->client_id, name) == 0
               ? 1 + is_own
               : 0;
}

struct background *background_find(const struct request *request, struct error *err)
{
    const char *name = request_string(request, "exec");
    struct background *found = NULL;
    int best = 1;
    unsigned count = 0;
    for (struct background *each = backgrounds; each; each = each->next) {
        int fit = rank(each, request->caller, name);
        if (fit < best)
            continue;
        count = fit > best ? 1 : count + 1;
        best = fit;
        found = each;
    }
    if (count == 0)
        error_fill(err, ENOENT, "exec_invalid",
                   "there is no background command \"%s\"; one is forgotten an hour after its end "
                   "at the latest, and is killed and forgotten if the sidecar stops or dies",
                   name);
    else if (count > 1)
        error_fill(err, EINVAL, "exec_invalid",
                   "%u background commands have the id \"%s\"; use the name that the reply gave "
                   "as \"exec\"",
                   count, name);
    else if (exec_check_granted(request->caller, found->session, err) == 0)
        return found;
    return NULL;
}

static void forget(struct background *background)
{
    DL_DELETE(backgrounds, background);
    if (background->expiry)
        event_free(background->expiry);
    output_window_free(&background->output);
    json_decref(background->end);
    session_unref(background->session);
    free(background);
}

static void on_expiry(evutil_socket_t fd UNUSED, short what UNUSED, void *background)
{
    forget(background);
}

struct background *background_new(struct exec *exec)
{
    const struct request *request = exec->request;
    struct background *background = malloc(sizeof *background);
    if (!background)
        return NULL;
    *background = (struct background){.exec = exec,
                                      .session = session_ref(exec->session),
                                      .caller_kind = request->caller->kind,
                                      .output = {BACKGROUND_OUTPUT_BYTES},
                                      .expiry = evtimer_new(sidecar.loop, on_expiry, background)};
    random_name(background->name, "exec", 16);
    memcpy(background->client, request->caller->client, sizeof background->client);
    memcpy(background->caller_run, request->caller->run, sizeof background->caller_run);
    memcpy(background->client_id, request->client_id, sizeof background->client_id);
    snprintf(background->id, sizeof background->id, "%s", request->id ?: "");
    DL_APPEND(backgrounds, background);
    if (background->expiry)
        return background;
    forget(background);
    return NULL;
}

int background_add_output(struct background *background, const char *data, size_t length)
{
    int result = output_window_add(&background->output, data, length);
    tell_waits(background);
    return result;
}

/* The first to have ended, of `session` or with NULL of all, if more than `kept` have. */
static struct background *find_excess(const struct session *session, unsigned kept)
{
    struct background *oldest = NULL;
    unsigned count = 0;
    for (struct background *each = backgrounds; each; each = each->next)
        if (!each->exec && (!session || each->session == session) && count++ == 0)
            oldest = each;
    return count > kept ? oldest : NULL;
}

static void forget_oldest(const struct session *session, unsigned kept)
{
    for (struct background *oldest; (oldest = find_excess(session, kept));)
        forget(oldest);
}

void background_end(struct background *background, json_t *result)
{
    background->exec = NULL;
    background->end = result;
    DL_DELETE(backgrounds, background);
    DL_APPEND(backgrounds, background);
    evtimer_add(background->expiry, &(struct timeval){KEPT_SECONDS});
    tell_waits(background);
    forget_oldest(background->session, KEPT_FOR_SESSION);
    forget_oldest(NULL, KEPT_IN_ALL);
}

void background_discard(struct background *background, const struct error *cause)
{
    for (struct background_wait *wait = background->waits, *next; wait; wait = next) {
        next = wait->next;
        request_refuse(remove_wait(wait), cause);
    }
    forget(background);
}

void backgrounds_run_closed(struct run *run)
{
    for (struct background *each = backgrounds; each; each = each->next)
        if (each->session == run->session && strcmp(each->caller_run, run->name) == 0)
            each->lost_control_dir = true;
}

void backgrounds_session_closed(struct session *session)
{
    forget_oldest(session, 0);
}

void backgrounds_stop(void)
{
    forget_oldest(NULL, 0);
}
