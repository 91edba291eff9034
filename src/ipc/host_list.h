/*
 * The network list that is in force for one run. The sidecar writes it beside the run's temporary
 * directory, where no command sees it, and replaces it after a reload or an answer. The run's
 * proxies read it for each connection, so a change holds as soon as it has been written.
 */
#pragma once

#include <netinet/in.h>

#include "policy/parse/network.h"

/* Start from `= {0}`, which admits nothing. */
struct host_list {
    struct policy_network network;  /* with the hosts that the owner has approved */
    struct policy_strings rejected; /* the texts of host_request */
    bool builtin;                   /* the policy is, and so hints differ */
    struct buffer bytes;            /* what the strings of a list that was read point into */
};

/* `tmp` is the run's temporary directory on the host. After a failure the list admits nothing. */
must_check int host_list_write(const char *tmp, const struct host_list *list);
/* The descriptor for host_list_read(), which goes on working for any user. */
must_check int host_list_open(const char *tmp);
/* A list that cannot be read admits nothing. */
void host_list_read(int dir, struct host_list *list);
void host_list_free(struct host_list *list); /* for one that was read */
#define autohostlist AUTO(host_list_free)

/* What a job wants to reach. Its text is "HOST[:PORT]", or "HOST[:PORT] at ADDRESS". */
struct host_request {
    struct host_pattern to;         /* without a port if the job only looked the name up */
    char address[INET6_ADDRSTRLEN]; /* one that is not public, at which the name is; or "" */
};

struct host_text {
    char text[320];
};
/* Fails for anything but a valid name or address, so the result is safe to show and to list. */
bool host_request_parse(const char *text, struct host_request *request);
struct host_text host_request_text(const struct host_request *request);
/* The entry of a network list for a name or an address. Port 0 is any. */
struct host_text host_entry(const char *host, uint16_t port);

/* Whether the list has the address itself, or the owner has approved `host` at it. */
bool host_list_has_address(const struct policy_network *network, const char *host, uint16_t port,
                           const char *address);

enum host_verdict {
    HOST_UNLISTED,
    HOST_QUIET,    /* refused, and neither asked about nor listed after the command */
    HOST_REJECTED, /* by the owner */
    HOST_ASK,      /* refused, and a question for the owner */
    HOST_ADMITTED,
};
/* It resolves no name. */
enum host_verdict host_list_judge(const struct host_list *list, const struct host_request *request);
