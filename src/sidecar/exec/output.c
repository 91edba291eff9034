#include "sidecar/exec/output.h"

#include <string.h>
#include <sys/param.h>

enum {
    CONTINUATION_MAX = 3, /* the bytes of a character after its first */
};

size_t output_window_length(const struct output_window *window)
{
    return window->bytes ? evbuffer_get_length(window->bytes) : 0;
}

int output_window_add(struct output_window *window, const char *data, size_t length)
{
    if ((!window->bytes && !(window->bytes = evbuffer_new())) ||
        evbuffer_add(window->bytes, data, length) < 0)
        return -ENOMEM;
    size_t held = output_window_length(window);
    if (held > window->cap) {
        evbuffer_drain(window->bytes, held - window->cap);
        window->dropped += held - window->cap;
    }
    return 0;
}

size_t output_window_last(const struct output_window *window, char *last, size_t size)
{
    size_t held = output_window_length(window), length = MIN(held, size);
    struct evbuffer_ptr start;
    if (length == 0 || evbuffer_ptr_set(window->bytes, &start, held - length, EVBUFFER_PTR_SET) < 0)
        return 0;
    return evbuffer_copyout_from(window->bytes, &start, last, length) < 0 ? 0 : length;
}

const char *output_window_data(struct output_window *window)
{
    return output_window_length(window) ? (const char *)evbuffer_pullup(window->bytes, -1) : "";
}

void output_window_free(struct output_window *window)
{
    if (window->bytes)
        evbuffer_free(steal_pointer(&window->bytes));
}

static bool is_continuation(char byte)
{
    return (byte & 0xc0) == 0x80;
}

size_t output_cut_at_start(const char *data, size_t length)
{
    size_t count = 0;
    while (count < length && count < CONTINUATION_MAX && is_continuation(data[count]))
        count++;
    return count;
}

size_t output_cut_at_end(const char *data, size_t length)
{
    for (size_t count = 1; count <= length && count <= CONTINUATION_MAX; count++) {
        unsigned char byte = (unsigned char)data[length - count];
        if (is_continuation(data[length - count]))
            continue;
        size_t whole = byte > 0xf4 ? 1 : byte >= 0xf0 ? 4 : byte >= 0xe0 ? 3 : byte >= 0xc2 ? 2 : 1;
        return count < whole ? count : 0;
    }
    return 0;
}
