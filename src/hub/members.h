/* The runners and clients of a running hub, and what their grants allow. */
#pragma once

#include "hub/hub.h"

/*
 * Takes in what was enrolled, granted or revoked since the last call, and ends the work that no
 * longer has a grant. Cheap when nothing changed, so it comes before every decision.
 */
must_check int members_refresh(struct hub *hub, struct error *err);
void members_free(struct hub *hub);

struct hub_runner *members_find_runner(const struct hub *hub, const char *name);
struct hub_client *members_find_client(const struct hub *hub, const char *name);
/* Compares with every client's token, so that the time taken tells nothing. */
struct hub_client *members_find_client_by_token(const struct hub *hub,
                                                const struct sha256_digest *offered);

/* Whether a grant's list has the name or pattern, or a pattern "PREFIX*" that includes it. */
bool members_list_covers(const json_t *list, const char *name);
/* Whether the grant has `name` in its `list`: "runners", "profiles", "credentials" or "features".
 */
bool members_has_grant(const struct hub_member *member, const char *list, const char *name);
/* A new array: what the enrolment, the runner and the client's grant all allow. */
json_t *members_allowed_profiles(const struct hub_runner *runner, const struct hub_client *client);

/* Whether the client can reach the runner now. A failure has the protocol's code. */
must_check int members_check_runner(const struct hub_runner *runner, struct error *err);
/* The same, and whether the runner can do this request and the client may ask it. */
must_check int members_check_request(const struct hub_runner *runner,
                                     const struct hub_client *client, const json_t *request,
                                     struct error *err);
/* The same for a request that has never been admitted, which a draining runner may not take. */
must_check int members_check_new_request(const struct hub_runner *runner,
                                         const struct hub_client *client, const json_t *request,
                                         struct error *err);
bool members_is_draining(const struct hub_runner *runner);
/* "online", "draining", "offline", "revoked" or "outdated". */
const char *members_runner_state(const struct hub_runner *runner);
