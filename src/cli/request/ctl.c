#include <string.h>

#include "base/json_large.h"
#include "cli/commands.h"
#include "cli/workspace/output.h"
#include "ipc/framing.h"
#include "ipc/inside.h"
#include "ipc/transport.h"

enum {
    FRAMES_AHEAD = 32, /* of exec.stdin without a reply; the input then waits for the command */
};

struct ctl {
    struct ipc_transport *transport;
    struct framer framer;
    char block[1 << 16];
    const char *input; /* the part of `block` that the framer has not taken */
    size_t input_length;
    bool input_ended;
    json_t *pending; /* {"id","op"} of each request that has no reply yet */
    size_t frames;
    bool awaits_unnamed; /* only its position can match a reply to a request without an id */
    bool at_terminal;    /* which a command's output must not drive */
    bool failed;
    int leases;
};

static void print(struct ctl *ctl, const json_t *message)
{
    ctl->failed |= json_is_false(json_object_get(message, "ok"));
    if (ctl->at_terminal) {
        output_json(message);
        return;
    }
    autobuffer struct buffer line = {0};
    json_large_dump(&line, message);
    buffer_puts(&line, "\n");
    ctl->failed |= line.failed;
    if (!line.failed)
        fwrite(line.data, 1, line.length, stdout);
}

/* `was_sent` says that the sidecar may have the request, and so that it may take effect. */
static void print_failure(struct ctl *ctl, const json_t *request, bool was_sent,
                          const struct error *err)
{
    /* Reading stops at the limit, so the actual length is not known. */
    json_t *details = err->number == EFBIG
                          ? json_pack("{s:I,s:n,s:i}", "limit", (json_int_t)ctl->transport->limit,
                                      "actual", "remaining", 0)
                          : json_object();
    if (was_sent)
        json_object_set_new(details, "unanswered", json_true());
    autojson json_t *reply =
        json_pack("{s:O*,s:b,s:{s:s,s:o,s:o}}", "id", json_object_get(request, "id"), "ok", false,
                  "error", "code", *err->code ? err->code : "unavailable", "message",
                  json_text(err->message), "details", details);
    print(ctl, reply);
}

static bool has_text(const json_t *object, const char *key, const char *text)
{
    return strcmp(output_text(object, key), text) == 0;
}

static void on_message(void *context, json_t *message)
{
    struct ctl *ctl = context;
    print(ctl, message);
    ctl->leases -= has_text(message, "event", "lease.ended");
    if (!json_object_get(message, "ok"))
        return;
    const json_t *id = json_object_get(message, "id");
    for (size_t i = 0; i < json_array_size(ctl->pending); i++) {
        const json_t *request = json_array_get(ctl->pending, i);
        const json_t *own = json_object_get(request, "id");
        if (json_is_string(id) ? !json_equal(id, own) : own != NULL)
            continue;
        if (json_get_bool(message, "ok"))
            ctl->leases +=
                has_text(request, "op", "lease.create") - has_text(request, "op", "lease.revoke");
        ctl->frames -= has_text(request, "op", "exec.stdin");
        ctl->awaits_unnamed &= own != NULL;
        json_array_remove(ctl->pending, i);
        return;
    }
}

static int submit(struct ctl *ctl, json_t *message, struct error *err)
{
    /* A runner's envelope (ipc/client.h) is answered under the id of the request in it. */
    json_t *wrapped = json_object_get(message, "op") ? NULL : json_object_get(message, "request");
    json_t *request = wrapped && json_object_get(message, "as") ? wrapped : message;
    if (json_is_null(json_object_get(request, "id")))
        json_object_del(request, "id");
    json_t *id = json_object_get(request, "id");
    int result = id && !(json_is_string(id) && text_is_name(json_string_value(id)))
                     ? error_code(err, "invalid_request", "\"id\" must be a string of " NAME_RULE)
                     : ctl->transport->send(ctl->transport, message, err);
    if (result < 0 && *err->code) {
        print_failure(ctl, request, err->number == ECONNRESET, err);
        return 0;
    }
    if (result == 0 &&
        json_array_append_new(ctl->pending, json_pack("{s:O*,s:O*}", "id", id, "op",
                                                      json_object_get(request, "op"))) < 0)
        return error_system(err, ENOMEM, "cannot send the request");
    ctl->frames += has_text(request, "op", "exec.stdin");
    ctl->awaits_unnamed = !id;
    return result;
}

static bool may_submit(const struct ctl *ctl)
{
    return !ctl->awaits_unnamed && ctl->frames < FRAMES_AHEAD &&
           ctl->transport->has_room(ctl->transport);
}

/* What framer_feed() or framer_finish() gave. */
static int take(struct ctl *ctl, int found, json_t *request, struct error *err)
{
    autojson json_t *owned = found > 0 ? request : NULL;
    if (found < 0)
        print_failure(ctl, NULL, false, err);
    return owned ? submit(ctl, owned, err) : 0;
}

static int read_input(struct ctl *ctl, struct error *err)
{
    ssize_t got = read(0, ctl->block, sizeof ctl->block);
    if (got < 0)
        return errno == EINTR || errno == EAGAIN ? 0
                                                 : error_system(err, errno, "cannot read stdin");
    ctl->input = ctl->block;
    ctl->input_length = (size_t)got;
    ctl->input_ended = got == 0;
    json_t *request = NULL;
    int found = ctl->input_ended ? framer_finish(&ctl->framer, &request, err) : 0;
    return take(ctl, found, request, err);
}

static int step(struct ctl *ctl, struct error *err)
{
    if (ctl->input_length > 0 && may_submit(ctl)) {
        json_t *request = NULL;
        int found = framer_feed(&ctl->framer, &ctl->input, &ctl->input_length, &request, err);
        return take(ctl, found, request, err);
    }
    if (fflush(stdout) != 0)
        return error_system(err, errno, "cannot write the output");
    struct pollfd watched[1 + TRANSPORT_WATCH_MAX];
    watched[0] = (struct pollfd){!ctl->input_ended && may_submit(ctl) ? 0 : -1, POLLIN};
    if (poll(watched, 1 + ctl->transport->watch(ctl->transport, watched + 1), -1) < 0)
        return errno == EINTR ? 0 : error_system(err, errno, "cannot wait");
    int result = ctl->transport->serve(ctl->transport, watched + 1, err);
    return result == 0 && watched[0].revents ? read_input(ctl, err) : result;
}

static int converse(struct ctl *ctl, const char *operand, struct error *err)
{
    int result = 0;
    if (operand) {
        ctl->input_ended = true;
        json_t *request = framing_parse(operand, strlen(operand), ctl->transport->limit, err);
        result = take(ctl, request ? 1 : -EINVAL, request, err);
    }
    while (result == 0 && (!ctl->input_ended || json_array_size(ctl->pending) > 0))
        result = step(ctl, err);
    /* Every request gets a reply, also when the sidecar can give none. */
    for (size_t i = 0; i < json_array_size(ctl->pending); i++)
        print_failure(ctl, json_array_get(ctl->pending, i), true, err);
    return result;
}

static int ctl_main(const struct arguments *args)
{
    const char *policy = arguments_get(args, "policy");
    struct error err;
    struct ipc_transport *transport = !policy && inside_sandbox()
                                          ? transport_open_inside(&err)
                                          : transport_open_socket(policy, &err);
    if (!transport)
        return command_fail(&err);
    struct ctl ctl = {.transport = transport,
                      .framer = {.limit = transport->limit},
                      .pending = json_array(),
                      .at_terminal = isatty(1)};
    transport->deliver = on_message;
    transport->context = &ctl;
    int result = converse(&ctl, args->operands[0], &err);
    transport->close(transport);
    framer_reset(&ctl.framer);
    json_decref(ctl.pending);
    if (result < 0)
        return command_fail(&err);
    if (ctl.leases > 0)
        report("a lease ends with its holder; keep the input of sbxfs ctl open to keep it");
    return ctl.failed ? EXIT_REFUSED : 0;
}

const struct command ctl_command = {
    .name = "ctl",
    .operands = "[REQUEST]",
    .summary = "send JSON requests; print their replies and events",
    .details =
        "Without REQUEST, requests come from stdin. One with an \"id\" is sent at once; one\n"
        "without is answered before the next is sent. Inside a sandbox it speaks for the\n"
        "session, elsewhere for the owner. It exits 1 if any reply was an error.\n"
        "The requests are in sbxfs-control(7).",
    .flags = (const struct flag[]){FLAG_POLICY, {0}},
    .max_operands = 1,
    .main = ctl_main,
};
