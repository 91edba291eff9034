/* Sending requests from inside a sandbox, through its control directory. */
#pragma once

#include "base/error.h"
#include "base/json.h"

#define INSIDE_CONTROL "/.sbx"

/* Whether this process runs in a sandbox of sbxfs. */
bool inside_sandbox(void);

/* Makes later requests go through `dir`, such as a bare mount's .sbx. It stays the caller's. */
void inside_use_control(const char *dir);

/* An id that no other process of the run will choose. */
struct inside_id {
    char text[24];
};
struct inside_id inside_new_id(void);

/* Sends a request, first giving it an id if it has none. Returns the open file of its reply. */
must_check int inside_send(json_t *request, struct error *err);
/* Waits for the whole reply on that file. The caller releases it; NULL on failure. */
json_t *inside_receive(int fd, struct error *err);
/* Both at once. A reply with "ok": false is no failure here. */
json_t *inside_exchange(json_t *request, struct error *err);
/* The same, but it returns the reply's result, or NULL with the reply's error code and message. */
json_t *inside_request(json_t *request, struct error *err);

/* The last line of the session's denials that contains `text`, which the caller frees; or NULL. */
char *inside_last_denial(const char *text);
