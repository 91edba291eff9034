#include "cli/box/roundtrip.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file_copy.h"
#include "base/path.h"
#include "cli/box/progress.h"
#include "cli/workspace/output.h"
#include "ipc/client.h"
#include "ipc/layout.h"
#include "sandbox/caller/host_path.h"
#include "sidecar/box/deliver.h"
#include "sidecar/box/names.h"
#include "sidecar/box/quota.h"
#include "sidecar/box/undelivered.h"

enum {
    ATTEMPTS = 5,
};

struct input {
    const char *path;
    int fd;
    uint64_t size; /* 0 for a pipe */
};

struct roundtrip {
    const char *out_given;
    char *out; /* its real path, from before the command could change what leads there */
    const char *policy;
    /* From before the command starts, because a workspace that is stopping accepts no client. */
    struct client *client;
    bool quiet, keeps_children;
    bool has_skipped;         /* the export left something out */
    struct box_usage offered; /* by the export */
    size_t input_count;
    struct input inputs[];
};

static int open_input(const struct plan *plan, struct input *input, struct error *err)
{
    struct stat st;
    input->fd = host_path_open(plan, input->path, err);
    if (input->fd < 0)
        return error_set(err, input->fd, "--in %s: %s", input->path, err->message);
    if (fstat(input->fd, &st) < 0)
        return error_system(err, errno, "--in %s", input->path);
    if (S_ISDIR(st.st_mode))
        return error_set(err, EISDIR, "--in %s is a directory; name its files, or an archive of it",
                         input->path);
    input->size = S_ISREG(st.st_mode) ? (uint64_t)st.st_size : 0;
    return 0;
}

static struct run_location location_of(const struct plan *plan)
{
    return (struct run_location){plan->workspace, plan->session_id, plan->run_id, plan->run};
}

static int prepare_output(const struct plan *plan, struct roundtrip *trip, struct error *err)
{
    trip->out = host_path_resolve(plan, trip->out_given, err);
    if (!trip->out || deliver_prepare(trip->out, err) < 0)
        return error_set(err, err->number, "--out %s: %s", trip->out_given, err->message);
    if (!text_is_utf8(trip->out, strlen(trip->out)))
        return error_set(err, EILSEQ, "--out %s: the path is not UTF-8", trip->out);
    if (!(trip->client = client_open_policy(trip->policy, err)))
        return error_value(err->number);
    const struct run_location where = location_of(plan);
    return undelivered_expect(&where, err);
}

struct roundtrip *roundtrip_prepare(const struct arguments *args, struct error *err)
{
    struct roundtrip *trip = calloc(1, sizeof *trip + args->flag_count * sizeof(struct input));
    if (!trip) {
        error_system(err, ENOMEM, "cannot prepare the run");
        return NULL;
    }
    trip->out_given = arguments_get(args, "out");
    trip->policy = arguments_get(args, "policy");
    trip->keeps_children = arguments_get(args, "keep-children");
    trip->quiet = arguments_get(args, "quiet");
    size_t cursor = 0;
    for (const char *path; (path = arguments_next(args, "in", &cursor));)
        trip->inputs[trip->input_count++] = (struct input){path, -1};
    return trip;
}

void roundtrip_free(struct roundtrip *trip)
{
    if (!trip)
        return;
    for (size_t i = 0; i < trip->input_count; i++)
        close_fd(&trip->inputs[i].fd);
    client_close(trip->client);
    free(trip->out);
    free(trip);
}

static int create_in_inbox(int inbox, const struct input *input)
{
    const char *name = path_name(input->path);
    autofree char *file = NULL;
    int fd = name_create(inbox, name, 0444, &file);
    if (fd >= 0 && strcmp(file, name) != 0)
        report("%s is in the inbox as %s", input->path, file);
    return fd;
}

static int check_input(const struct box_quota *quota, const struct box_usage *used,
                       const char *path, uint64_t size, struct error *err)
{
    struct refusal refusal;
    const struct box_usage added = {1, size};
    if (quota_check_file(quota, used, path, size, &refusal) == 0 &&
        quota_check_total(quota, used, &added, "inbox", &refusal) == 0)
        return 0;
    return error_set(err, EDQUOT, "--in: %s; a profile's `limits` can raise it",
                     refusal.error.message);
}

struct input_copy {
    const struct input *input;
    const struct box_quota *quota;
    const struct box_usage *used;
    bool quiet, is_refused;
    uint64_t size;
    struct error *err;
};

static int check_chunk(void *context, const void *data UNUSED, size_t length)
{
    struct input_copy *copy = context;
    const char *path = copy->input->path;
    copy->size += length;
    if (!copy->quiet)
        progress_show("%s of %s", progress_size(copy->size).text, path);
    copy->is_refused = check_input(copy->quota, copy->used, path, copy->size, copy->err) < 0;
    return copy->is_refused ? -EDQUOT : 0;
}

static int copy_input(const struct roundtrip *trip, const struct input *input, int inbox,
                      const struct box_quota *quota, struct box_usage *used, struct error *err)
{
    if (check_input(quota, used, input->path, input->size, err) < 0)
        return -EDQUOT;
    autoclose int to = create_in_inbox(inbox, input);
    struct input_copy copy = {input, quota, used, trip->quiet, .err = err};
    int64_t result = to < 0 ? to : fchmod(to, 0444) < 0 ? -errno : 0;
    if (result == 0 && !trip->quiet)
        progress_show("%s of %s", progress_size(0).text, input->path);
    result = result ?: file_copy_stream(input->fd, to, UINT64_MAX, check_chunk, &copy);
    if (copy.is_refused)
        return -EDQUOT;
    usage_add(used, copy.size);
    if (result < 0)
        return error_system(err, (int)result, "cannot copy %s to the inbox", input->path);
    return 0;
}

/* The owner writes the inbox directly: a request would hold every byte in memory, twice over. */
int roundtrip_import(struct roundtrip *trip, const struct plan *plan, struct error *err)
{
    int result = 0;
    for (size_t i = 0; result == 0 && i < trip->input_count; i++)
        result = open_input(plan, &trip->inputs[i], err);
    if (result == 0 && trip->out_given)
        result = prepare_output(plan, trip, err);
    if (result < 0 || trip->input_count == 0)
        return result;
    autofree char *part = text_format("runs/%s/inbox", plan->run);
    autofree char *path = part ? layout_session(plan->workspace, plan->session_id, part) : NULL;
    autoclose int inbox = path ? open(path, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    if (inbox < 0)
        return error_system(err, errno, "cannot open the run's inbox");
    const struct box_quota quota = quota_of(&plan->profile->limits);
    struct box_usage used = {0};
    for (size_t i = 0; result == 0 && i < trip->input_count; i++) {
        result = copy_input(trip, &trip->inputs[i], inbox, &quota, &used, err);
        progress_clear();
        close_fd(&trip->inputs[i].fd);
    }
    return result;
}

static struct box_usage total_of(const json_t *result)
{
    struct box_usage total = {0};
    size_t i;
    json_t *item;
    json_array_foreach (json_object_get(result, "items"), i, item)
        usage_add(&total, (uint64_t)json_get_integer(item, "size"));
    return total;
}

void roundtrip_report_skipped(const json_t *result)
{
    size_t i;
    json_t *item;
    json_array_foreach (json_object_get(result, "skipped"), i, item)
        report("left out %s: %s", output_text(item, "name"), output_text(item, "reason"));
}

/* An export or a take that a crash cut off goes on where it was when it is sent again. */
static json_t *call(struct client *client, json_t *request, struct error *err)
{
    autojson json_t *owned = request;
    json_t *result;
    int attempt = 0;
    do
        result = client_call(client, json_incref(owned), err);
    while (!result && err->number == ECONNRESET && ++attempt < ATTEMPTS &&
           client_reconnect(client, err) == 0);
    progress_clear();
    return result;
}

static int export_outbox(struct roundtrip *trip, const char *run, struct error *err)
{
    if (!trip->quiet)
        progress_show("collecting the outbox");
    autojson json_t *result =
        call(trip->client, json_pack("{ss ss}", "op", "outbox.export", "run", run), err);
    if (!result)
        return error_value(err->number);
    roundtrip_report_skipped(result);
    trip->has_skipped = json_array_size(json_object_get(result, "skipped")) > 0;
    trip->offered = total_of(result);
    if (!trip->quiet)
        progress_show("delivering %s to %s", progress_size(trip->offered.size).text,
                      trip->out_given);
    return 0;
}

static void report_delivery(const struct roundtrip *trip, const json_t *result)
{
    size_t i;
    json_t *item;
    json_array_foreach (json_object_get(result, "items"), i, item) {
        const char *file = path_below(output_text(item, "path"), trip->out);
        if (file && strcmp(file, output_text(item, "name")) != 0)
            report("%s: the name %s is not free there, so the new file is %s", trip->out_given,
                   output_text(item, "name"), file);
    }
    struct box_usage total = trip->offered.files ? trip->offered : total_of(result);
    if (total.files == 0 && !trip->quiet)
        report("nothing for %s: the command left no file in $SBXFS_OUTBOX", trip->out_given);
    else if (!trip->quiet && isatty(STDERR_FILENO))
        report("%" PRIu64 " file%s (%s) in %s", total.files, total.files == 1 ? "" : "s",
               progress_size(total.size).text, trip->out_given);
}

static int deliver_results(struct roundtrip *trip, const char *run, struct error *err)
{
    /* If the export fails, what the command exported by itself is still to be delivered. */
    struct error export_error;
    bool exported = export_outbox(trip, run, &export_error) == 0;
    json_t *take = json_pack("{ss ss ss}", "op", "artifact.take", "run", run, "to", trip->out);
    autojson json_t *result = call(trip->client, take, err);
    if (result && (exported || total_of(result).files))
        report_delivery(trip, result);
    if (!exported)
        *err = export_error;
    return result && exported ? 0 : error_value(err->number);
}

/*
 * Keeps what is left, here because the sidecar may be dead. If there is anything, it fails, and
 * adds the place to the cause in `err`.
 */
static int keep_results(const struct run_location *where, struct error *err)
{
    struct error problem;
    int result = undelivered_keep(where, &problem);
    if (result < 0)
        report("%s", problem.message);
    autofree char *dir = undelivered_find(where->workspace, where->run);
    if (!dir)
        return result;
    undelivered_mark_reported(where->workspace, where->run);
    return error_set(err, err->number, "%s; what was not delivered is in %s", err->message, dir);
}

int roundtrip_export(struct roundtrip *trip, const struct plan *plan, struct error *err)
{
    const struct run_location where = location_of(plan);
    int result = 0;
    if (!trip->out) {
        if (undelivered_exists(&where))
            report("the files in the outbox end with this run; --out DIR would keep them");
    } else if (deliver_results(trip, plan->run, err) < 0) {
        keep_results(&where, err);
        result = error_value(err->number);
    } else if (trip->keeps_children) {
        /* Children can still add files, so the sidecar keeps the rest when the last has ended. */
    } else if (trip->has_skipped) {
        error_set(err, EIO, "some files could not be exported");
        result = keep_results(&where, err);
    } else {
        undelivered_cancel(&where);
    }
    undelivered_report(plan->workspace);
    return result;
}
