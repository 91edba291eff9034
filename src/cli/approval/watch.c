/*
 * sbxfs watch: the audit log as it grows, and below it the oldest open question. One connection
 * carries the events and another the calls, so that a reply never has to be told from an event.
 */
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>

#include "base/clock.h"
#include "cli/approval/approval.h"
#include "cli/workspace/fold.h"

enum {
    /* A key that comes sooner after a question has appeared was meant for something else. */
    IGNORE_KEYS_MS = 300,
    EVENTS_AT_ONCE = 256, /* before the keyboard gets its turn */
};

struct watch_state {
    struct client *events, *calls;
    const char *session; /* or NULL for all */
    bool json, colour;
    bool interactive;
    struct termios saved;
    struct fold *fold; /* or NULL */

    int64_t began_ms;
    json_int_t last_record;
    json_t *questions; /* the pending ones, oldest first */
    json_int_t newest; /* the last that has been announced */
    bool stale;        /* `questions` has changed since it was read */
    json_int_t asking; /* the one that a key would answer, or 0 */
    int64_t asking_since;
    bool prompting; /* the last line is the prompt */
};

static json_int_t id_of(const json_t *question)
{
    return json_get_integer(question, "question");
}

static void take_terminal(struct watch_state *watch)
{
    if (!watch->interactive)
        return;
    struct termios keys = watch->saved;
    keys.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    keys.c_cc[VMIN] = 1;
    keys.c_cc[VTIME] = 0;
    tcsetattr(STDIN_FILENO, TCSAFLUSH, &keys);
}

static void clear_prompt(struct watch_state *watch)
{
    if (watch->prompting)
        fputs("\r\033[K", stdout);
    watch->prompting = false;
}

static void release_terminal(struct watch_state *watch)
{
    clear_prompt(watch);
    fflush(stdout);
    if (watch->interactive)
        tcsetattr(STDIN_FILENO, TCSAFLUSH, &watch->saved);
}

static void print_question(struct watch_state *watch, const json_t *question)
{
    autofree char *subject = approval_subject(question);
    autofree char *safe = subject ? text_escape(subject) : NULL;
    clear_prompt(watch);
    printf("%squestion %lld: may session %s %s %s", watch->colour ? "\033[1;33m" : "",
           id_of(question), output_text(question, "session"), approval_verb(question),
           safe ? safe : "?");
    if (!json_object_get(question, "host"))
        printf(" (%s)", output_text(question, "action"));
    printf("?%s\n", watch->colour ? "\033[m" : "");
}

/* The prompt has to fit one line. A path that does not is never cut: it was printed in full. */
static void show_prompt(struct watch_state *watch)
{
    const json_t *question = json_array_get(watch->questions, 0);
    if (!watch->interactive || (watch->prompting && id_of(question) == watch->asking))
        return;
    autofree char *subject = approval_subject(question);
    autofree char *safe = subject ? text_escape(subject) : NULL;
    autofree char *full =
        text_format("[%lld] Let %s %s %s%s? [y/n] ", id_of(question),
                    output_text(question, "session"), approval_verb(question), safe ? safe : "?",
                    json_object_get(question, "host") ? "" : " and all below it");
    struct winsize size = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    bool fits = full && strlen(full) < (size.ws_col ? size.ws_col : 80);
    if (id_of(question) != watch->asking) {
        if (question && !fits && id_of(question) != watch->newest)
            print_question(watch, question);
        watch->asking = id_of(question);
        watch->asking_since = clock_monotonic_ms();
    }
    clear_prompt(watch);
    if (!question)
        return;
    if (fits)
        fputs(full, stdout);
    else
        printf("Approve question %lld? [y/n] ", watch->asking);
    watch->prompting = true;
}

static void print_event(const char *event, const json_t *item)
{
    autojson json_t *line = json_pack("{ss}", "event", event);
    json_object_update_missing(line, (json_t *)item);
    output_json(line);
}

static bool is_watched(const struct watch_state *watch, const json_t *item)
{
    const char *session = json_get_string(item, "session");
    return session && (!watch->session || strcmp(session, watch->session) == 0);
}

static json_t *list(const struct watch_state *watch, const char *operation, struct error *err)
{
    autojson json_t *result = client_call(watch->calls, json_pack("{ss}", "op", operation), err);
    const json_t *all = json_object_get(result, "items");
    json_t *items = result ? json_array() : NULL;
    for (size_t i = 0; i < json_array_size(all); i++)
        if (is_watched(watch, json_array_get(all, i)))
            json_array_append(items, json_array_get(all, i));
    return items;
}

static int show_sessions(const struct watch_state *watch, struct error *err)
{
    autojson json_t *sessions = list(watch, "session.list", err);
    for (size_t i = 0; i < json_array_size(sessions); i++) {
        json_t *each = json_array_get(sessions, i);
        if (watch->json)
            print_event("session", each);
        else
            output_line("session %s: profile %s, %s", output_text(each, "session"),
                        output_text(each, "profile"), output_text(each, "state"));
    }
    return sessions ? 0 : error_value(err->number);
}

static int read_questions(struct watch_state *watch, struct error *err)
{
    json_decref(watch->questions);
    watch->questions = list(watch, "approval.list", err);
    watch->stale = false;
    for (size_t i = 0; i < json_array_size(watch->questions); i++) {
        const json_t *question = json_array_get(watch->questions, i);
        if (id_of(question) <= watch->newest)
            continue;
        watch->newest = id_of(question);
        if (watch->json)
            print_event("question", question);
        else
            print_question(watch, question);
    }
    return watch->questions ? 0 : error_value(err->number);
}

static void show_record(struct watch_state *watch, json_t *record)
{
    watch->last_record = json_get_integer(record, "id");
    clear_prompt(watch);
    if (watch->json)
        print_event("record", record);
    else if (watch->fold)
        fold_add(watch->fold, record);
    else if (!output_record(record))
        puts("?");
}

static int read_events(struct watch_state *watch, struct error *err)
{
    int count = 0;
    do {
        autojson json_t *message = client_receive(watch->events, err);
        if (!message)
            return error_value(err->number);
        if (json_object_get(message, "ok"))
            return client_reply_error(message, err);
        json_t *record = json_object_get(message, "record");
        if (record)
            show_record(watch, record);
        else
            watch->stale = true;
    } while (++count < EVENTS_AT_ONCE && client_has_message(watch->events));
    return 0;
}

/* Only a key that comes alone counts: a paste or a terminal's report may well hold a y or an n. */
static bool read_key(struct watch_state *watch)
{
    char keys[256];
    ssize_t got = read(STDIN_FILENO, keys, sizeof keys);
    if (got == 2 && keys[1] == '\n')
        got--;
    if (got != 1)
        return got > 0;
    if (*keys == 'q' || *keys == (char)watch->saved.c_cc[VEOF])
        return false;
    bool approve = *keys == 'y' || *keys == 'Y';
    if ((!approve && *keys != 'n' && *keys != 'N') || !watch->asking ||
        clock_monotonic_ms() - watch->asking_since < IGNORE_KEYS_MS)
        return true;
    struct error err;
    autojson json_t *answered = approval_answer(watch->calls, watch->asking, approve, &err);
    clear_prompt(watch);
    fflush(stdout);
    if (!answered)
        command_fail(&err);
    watch->stale = true;
    return true;
}

/* Returns whether to go on. */
static bool read_signal(struct watch_state *watch, int signals)
{
    struct signalfd_siginfo info;
    if (read(signals, &info, sizeof info) != sizeof info || info.ssi_signo != SIGTSTP)
        return false;
    release_terminal(watch);
    raise(SIGSTOP);
    take_terminal(watch);
    return true;
}

static int follow(struct watch_state *watch, int signals, struct error *err)
{
    for (;;) {
        if (fold_wait_ms(watch->fold) == 0) {
            clear_prompt(watch);
            fold_print(watch->fold, false);
        }
        if (watch->stale && read_questions(watch, err) < 0)
            return error_value(err->number);
        show_prompt(watch);
        if (fflush(stdout) != 0)
            return error_system(err, errno, "cannot write");
        bool buffered = client_has_message(watch->events);
        struct pollfd ready[] = {
            {signals, POLLIN},
            {watch->interactive ? STDIN_FILENO : -1, POLLIN},
            {client_fd(watch->events), POLLIN},
        };
        if (poll(ready, ARRAY_SIZE(ready), buffered ? 0 : fold_wait_ms(watch->fold)) < 0 &&
            errno != EINTR)
            return error_system(err, errno, "cannot wait");
        if (ready[0].revents ? !read_signal(watch, signals) : ready[1].revents && !read_key(watch))
            return 0;
        if ((buffered || ready[2].revents) && read_events(watch, err) < 0)
            return error_value(err->number);
    }
}

static int subscribe(const struct watch_state *watch, struct error *err)
{
    autojson json_t *log =
        json_pack("{ss ss* sI sI sb}", "op", "log.read", "session", watch->session, "since_ms",
                  (json_int_t)watch->began_ms, "after", watch->last_record, "follow", true);
    autojson json_t *questions = json_pack("{ss}", "op", "approval.follow");
    return client_send(watch->events, log, -1, err)
               ?: client_send(watch->events, questions, -1, err);
}

static int begin(struct watch_state *watch, const char *policy, struct error *err)
{
    watch->began_ms = clock_wall_ms();
    if (!(watch->calls = client_open_policy(policy, err)) ||
        !(watch->events = client_open(client_workspace(watch->calls), err)))
        return error_value(err->number);
    return show_sessions(watch, err);
}

static int follow_each_sidecar(struct watch_state *watch, int signals, struct error *err)
{
    int result;
    do
        result = subscribe(watch, err) ?: follow(watch, signals, err);
    while (result == -ECONNRESET && client_reconnect(watch->events, err) == 0 &&
           client_reconnect(watch->calls, err) == 0);
    return result;
}

static int catch_signals(struct error *err)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
        sigaddset(&set, numbers[i]);
    int fd = signalfd(-1, &set, SFD_CLOEXEC);
    if (fd < 0)
        return error_system(err, errno, "cannot catch signals");
    sigprocmask(SIG_BLOCK, &set, NULL);
    return fd;
}

static int watch_main(const struct arguments *args)
{
    struct watch_state watch = {.session = arguments_get(args, "session"),
                                .json = arguments_get(args, "json")};
    if (watch.session && !text_is_name(watch.session))
        return command_usage_error(args, "a session's name is " NAME_RULE);
    if (approval_refuse_inside(args))
        return EXIT_REFUSED;
    bool on_terminal = !watch.json && isatty(STDOUT_FILENO);
    watch.colour = on_terminal && !getenv("NO_COLOR");
    watch.interactive = on_terminal && tcgetattr(STDIN_FILENO, &watch.saved) == 0;
    struct error err;
    int result = begin(&watch, arguments_get(args, "policy"), &err);
    /* Elsewhere a signal's usual effect is right, and also ends a write that is stuck. */
    autoclose int signals = -1;
    if (result == 0 && watch.interactive && (signals = catch_signals(&err)) < 0)
        result = signals;
    if (result == 0) {
        if (!watch.json && !arguments_get(args, "no-fold"))
            watch.fold = fold_new(client_workspace(watch.calls));
        take_terminal(&watch);
        if (watch.interactive)
            puts("Watching. Answer a question with y or n; q ends.");
        result = follow_each_sidecar(&watch, signals, &err);
        release_terminal(&watch);
        fold_end(watch.fold);
    }
    json_decref(watch.questions);
    client_close(watch.events);
    client_close(watch.calls);
    return result < 0 ? command_fail(&err) : 0;
}

const struct command watch_command = {
    .name = "watch",
    .summary = "follow sessions, changes, denials and questions, and answer with y or n",
    .details = "Without a terminal it only reports. See sbxfs-approvals(7).",
    .flags = (const struct flag[]){FLAG_POLICY,
                                   {"session", 's', "SESSION", "only this session"},
                                   FLAG_NO_FOLD,
                                   FLAG_JSON,
                                   {NULL}},
    .main = watch_main,
};
