/* Keeping the end of a command's output, and cutting it between characters. */
#pragma once

#include <event2/buffer.h>

#include "base/error.h"

/* The last `cap` bytes of a stream. Start from `= {cap}`. */
struct output_window {
    size_t cap;
    uint64_t dropped; /* how many came before those */
    struct evbuffer *bytes;
};

must_check int output_window_add(struct output_window *window, const char *data, size_t length);
size_t output_window_length(const struct output_window *window);
/* Copies the last bytes, as many as there are up to `size`, and returns how many. */
size_t output_window_last(const struct output_window *window, char *last, size_t size);
/* Valid until the window changes. NULL is ENOMEM. */
const char *output_window_data(struct output_window *window);
void output_window_free(struct output_window *window);

/* How many bytes at the start, or at the end, belong to a UTF-8 character that has been cut. */
size_t output_cut_at_start(const char *data, size_t length);
size_t output_cut_at_end(const char *data, size_t length);
