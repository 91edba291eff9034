#include "sandbox/symptom.h"

#include <string.h>

#include "base/path.h"
#include "policy/match/verdict.h"

#define NO_SANDBOX "not allowed: a program cannot build a sandbox of its own inside this one"
#define NOTHING_LIFTS "no flag or key lifts this; "

static const struct {
    enum symptom symptom;
    const char *text;
} messages[] = {
    {SYMPTOM_BUBBLEWRAP, "bwrap: Creating new namespace failed"},
    {SYMPTOM_BUBBLEWRAP, "bwrap: No permissions to creat"},
    {SYMPTOM_CHROMIUM, "No usable sandbox!"},
    {SYMPTOM_CHROMIUM, "Running as root without --no-sandbox"},
    {SYMPTOM_CHROMIUM, "The SUID sandbox helper binary"},
    {SYMPTOM_CHROMIUM, "Failed to move to new namespace"},
    {SYMPTOM_NAMESPACE, "unshare: unshare failed"},
    {SYMPTOM_NAMESPACE, "nsenter: reassociate to namespace"},
    {SYMPTOM_NAMESPACE, "cannot clone: Operation not permitted"},
    {SYMPTOM_READ_ONLY, "Read-only file system"},
    {SYMPTOM_READ_ONLY, "read-only file system"},
    {SYMPTOM_NO_NAME, "Could not resolve host"},
    {SYMPTOM_NO_NAME, "Name or service not known"},
    {SYMPTOM_NO_NAME, "Temporary failure in name resolution"},
    {SYMPTOM_NO_NAME, "getaddrinfo ENOTFOUND"},
    {SYMPTOM_NO_NAME, "getaddrinfo EAI_AGAIN"},
    {SYMPTOM_NO_NAME, "dial tcp: lookup "},
    {SYMPTOM_NO_NAME, "UnknownHostException"},
    {SYMPTOM_NO_ROUTE, "Network is unreachable"},
};

static const struct {
    enum symptom symptom;
    const char *names;
    const char *harmless; /* arguments with which it builds no sandbox */
} programs[] = {
    {SYMPTOM_BUBBLEWRAP, "bwrap", ""},
    {SYMPTOM_CHROMIUM, "chromium chromium-browser chrome google-chrome", "--no-sandbox"},
    {SYMPTOM_NAMESPACE, "unshare nsenter", ""},
};

void output_tail_add(struct output_tail *tail, const char *data, size_t length)
{
    /* Half is dropped at a time, so that small writes move little. */
    const size_t half = sizeof tail->data / 2;
    if (length >= half) {
        data += length - half;
        length = half;
        tail->length = 0;
    } else if (tail->length + length > sizeof tail->data) {
        memmove(tail->data, tail->data + tail->length - half, half);
        tail->length = half;
    }
    memcpy(tail->data + tail->length, data, length);
    tail->length += length;
}

unsigned symptoms_in_output(const struct output_tail *tail)
{
    unsigned found = 0;
    for (size_t i = 0; i < ARRAY_SIZE(messages); i++)
        if (memmem(tail->data, tail->length, messages[i].text, strlen(messages[i].text)))
            found |= 1U << messages[i].symptom;
    return found;
}

unsigned symptoms_of_command(const struct launch_list *argv)
{
    for (size_t i = 0; argv->count && i < ARRAY_SIZE(programs); i++) {
        bool matches = text_has_word(programs[i].names, path_name(argv->items[0]));
        for (size_t j = 1; matches && j < argv->count; j++)
            matches = !*argv->items[j] || !text_has_word(programs[i].harmless, argv->items[j]);
        if (matches)
            return 1U << programs[i].symptom;
    }
    return 0;
}

static struct sandbox_denial no_route(const struct plan *plan)
{
    bool builtin = plan->policy->builtin;
    if (plan->network.mode == NETWORK_LIST)
        return (struct sandbox_denial){
            "connect", "an unlisted address",
            "probably refused: only TCP to a listed name or address leads out of the sandbox",
            builtin ? "use the host's name, or add --net ADDRESS:PORT; UDP needs --net host"
                    : "use the host's name, or add ADDRESS:PORT to `network` in the profile; UDP "
                      "needs `network: host`"};
    return (struct sandbox_denial){
        "connect", "outside the sandbox", "not allowed: the session has no network",
        plan->profile->network.mode != NETWORK_NONE ? "leave out --net none"
        : builtin ? "add --net HOST or --net host, or list hosts under `network` in " HINT_CONFIG
                  : "set `network` in the profile to a list of hosts, or to `host`"};
}

static struct sandbox_denial describe(enum symptom symptom, const struct plan *plan)
{
    switch (symptom) {
    case SYMPTOM_BUBBLEWRAP:
        return (struct sandbox_denial){"start", "bwrap", NO_SANDBOX,
                                       NOTHING_LIFTS
                                       "switch off the sandbox of the program that runs it "
                                       "(Codex: --sandbox danger-full-access)"};
    case SYMPTOM_CHROMIUM:
        return (struct sandbox_denial){"start", "Chromium", NO_SANDBOX,
                                       NOTHING_LIFTS "start the browser with --no-sandbox"};
    case SYMPTOM_NAMESPACE:
        return (struct sandbox_denial){"enter", "a namespace", NO_SANDBOX,
                                       NOTHING_LIFTS
                                       "switch that sandbox off, or run it outside sbxfs"};
    case SYMPTOM_READ_ONLY:
        return (struct sandbox_denial){
            "write", "outside the mounts",
            "probably refused: only the mounts, $HOME and $TMPDIR are writable",
            plan->policy->builtin
                ? "add --write DIR, or list it under `write` in " HINT_CONFIG
                : "add DIR: {source: DIR, access: write} to `mounts` in the policy"};
    default:
        return no_route(plan);
    }
}

void symptoms_explain(unsigned symptoms, const struct plan *plan,
                      void (*record)(void *context, const struct sandbox_denial *denial),
                      void *context)
{
    /* With a list, the resolver has reported the name itself. */
    if (plan->network.mode == NETWORK_NONE && symptoms & 1U << SYMPTOM_NO_NAME)
        symptoms |= 1U << SYMPTOM_NO_ROUTE;
    symptoms &= ~(1U << SYMPTOM_NO_NAME);
    if (plan->network.mode == NETWORK_HOST)
        symptoms &= ~(1U << SYMPTOM_NO_ROUTE);
    for (enum symptom symptom = 0; symptom < SYMPTOM_COUNT; symptom++) {
        const struct sandbox_denial denial = describe(symptom, plan);
        if (symptoms & 1U << symptom)
            record(context, &denial);
    }
}
