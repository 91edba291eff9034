/* The runners and clients of a running hub, and what their grants allow. */
#pragma once

#include "hub/hub.h"

/*
 * Takes in what was enrolled, granted or revoked since the last call, and ends the work that no
 * longer has a grant. Cheap when nothing changed, so it comes before every decision.
 */
must_check int roster_refresh(struct hub *hub, struct error *err);
void roster_free(struct hub *hub);

struct runner *roster_runner(const struct hub *hub, const char *name);
struct client *roster_client(const struct hub *hub, const char *name);
/* Compares with every client's token, so that the time taken tells nothing. */
struct client *roster_client_by_token(const struct hub *hub, const struct sha256_digest *offered);

/* Whether the member's grant has `name` in its `list`: "runners", "profiles" or "credentials". */
bool roster_grants(const struct member *member, const char *list, const char *name);
/* A new array: what the enrolment, the runner and the client's grant all allow. */
json_t *roster_profiles(const struct runner *runner, const struct client *client);

/* Whether the client can reach the runner now. A failure has the protocol's code. */
must_check int roster_check_runner(const struct runner *runner, struct error *err);
/* The same, and whether the runner can do this request and the client may ask it. */
must_check int roster_check_request(const struct runner *runner, const struct client *client,
                                    const json_t *request, struct error *err);
/* "online", "offline", "revoked" or "outdated". */
const char *roster_state(const struct runner *runner);
