/* The owner's socket: connections, and the hub's clients that a runner speaks for. */
#pragma once

#include "base/error.h"

must_check int server_start(struct error *err);
void server_stop_accepting(void);
void server_stop(void);
bool server_is_busy(void);
/* Tells those who wait to be accepted why the sidecar cannot start. */
void server_refuse(const struct error *err);
