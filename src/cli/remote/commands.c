/* The tables of `sbxfs hub` and `sbxfs runner`. Their work is done by sbxfs-remote. */
#include "cli/commands.h"

#include "base/program.h"

static int exec_remote(const struct arguments *args)
{
    struct error err;
    program_exec("sbxfs-remote", args->argv, &err);
    return command_fail(&err);
}

static const struct command hub_serve = {
    .name = "hub serve",
    .summary = "pass applications' requests to runners on other machines",
    .details =
        "The timers are poll (15s), redeliver (5s), expire (30s), offline (35s), head (10s),\n"
        "idle (60s) and keep (5m). sbxfs-protocol(7) explains them.",
    .flags =
        (const struct flag[]){
            {"listen", 0, "HOST:PORT", "the address to serve; off loopback it needs a certificate"},
            {"cert", 0, "FILE", "the certificate and its chain, as PEM"},
            {"key", 0, "FILE", "the certificate's key, as PEM"},
            {"require-network-confinement", 0, NULL,
             "start work only where its network is confined"},
            {"join-token-file", 0, "FILE", "let runners that have this token enrol themselves"},
            {"join-profile", 0, "NAME", "a profile that they may offer; may be repeated"},
            {"join-prefix", 0, "PREFIX", "what their names must start with"},
            {"join-limit", 0, "COUNT", "how many may join (default: 256)"},
            {"metrics-token-file", 0, "FILE", "serve /metrics only with this token"},
            {"artifact-quota", 0, "SIZE", "limit each client's artifacts (default: no limit)"},
            {"timer", 0, "NAME=TIME", "change a timer of the protocol; may be repeated"},
            {NULL},
        },
    .main = exec_remote,
};

static const struct command hub_enrol = {
    .name = "hub enrol",
    .operands = "NAME",
    .summary = "add a runner, and write its config",
    .flags =
        (const struct flag[]){
            {"url", 0, "URL", "where the runner reaches this hub"},
            {"profile", 0, "NAME", "a profile that it may offer; may be repeated"},
            {"output", 'o', "FILE", "the config to write, with mode 0600"},
            {"ca", 0, "FILE", "a private CA's certificate, by its path on the runner's machine"},
            {"apply", 0, NULL, "let it apply drafts to its files, for clients that may"},
            {"replace", 0, NULL, "replace an enrolment or a file of that name"},
            {NULL},
        },
    .min_operands = 1,
    .max_operands = 1,
    .main = exec_remote,
};

static const struct command hub_client = {
    .name = "hub client",
    .operands = "NAME",
    .summary = "add an application and print its token, or change its grant",
    .details = "For a client that exists, the options replace its grant and its token stays.",
    .flags =
        (const struct flag[]){
            {"runner", 0, "NAME", "a runner that it may use, or PREFIX*; may be repeated"},
            {"profile", 0, "NAME", "a profile that it may use; may be repeated"},
            {"credential", 0, "NAME", "a credential that it may name; may be repeated"},
            {"apply", 0, NULL, "let it apply, discard, update and undo its drafts"},
            {"artifact-quota", 0, "SIZE", "limit its artifacts (default: the hub's quota)"},
            {"new-token", 0, NULL, "print a new token, and end the old one"},
            {NULL},
        },
    .min_operands = 1,
    .max_operands = 1,
    .main = exec_remote,
};

static const struct command hub_runners = {
    .name = "hub runners",
    .summary = "list the runners, their state and what they offer",
    .details = "It asks the same hub as sbxfs hub send.",
    .flags = (const struct flag[]){FLAG_JSON, {NULL}},
    .main = exec_remote,
};

static const struct command hub_send = {
    .name = "hub send",
    .operands = "RUNNER|any REQUEST",
    .summary = "send one JSON request to a runner, and print its events and its reply",
    .details =
        "It goes to $SBXFS_HUB_URL with $SBXFS_HUB_TOKEN, trusting the CA in the file\n"
        "$SBXFS_HUB_CA if that is set; without a URL, to this user's own hub, as its owner.\n"
        "A REQUEST of - is read from standard input.",
    .min_operands = 2,
    .max_operands = 2,
    .main = exec_remote,
};

static const struct command hub_revoke = {
    .name = "hub revoke",
    .operands = "NAME",
    .summary = "shut out a runner or a client, at once",
    .min_operands = 1,
    .max_operands = 1,
    .main = exec_remote,
};

static const struct command hub_remove = {
    .name = "hub remove",
    .operands = "NAME",
    .summary = "forget a runner and what was placed on it, so that its name is free",
    .min_operands = 1,
    .max_operands = 1,
    .main = exec_remote,
};

static const struct command runner = {
    .name = "runner",
    .summary = "offer a workspace to a hub, dialling out to it",
    .flags =
        (const struct flag[]){
            {"config", 'c', "CONFIG", "the file that sbxfs hub enrol wrote"},
            {"policy", 'p', "POLICY",
             "the policy (default: the config's, else $SBXFS_POLICY, else the built-in one)"},
            {"check", 0, "live|ready", "ask the runner that is running with this config, and exit"},
            {NULL},
        },
    .main = exec_remote,
};

const struct command *const remote_commands[] = {
    &hub_serve,  &hub_enrol,  &hub_client, &hub_runners, &hub_send,
    &hub_revoke, &hub_remove, &runner,     NULL,
};
