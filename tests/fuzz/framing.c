/* However a stream is cut up, it must give the same requests and the same number of failures. */
#include "ipc/framing.h"

#include <sys/param.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void record(json_t *found, int result, json_t *request)
{
    if (result != 0)
        json_array_append_new(found, result > 0 ? request : json_integer(result));
}

static json_t *split(const char *text, size_t rest, size_t piece)
{
    struct framer framer = {.limit = 512};
    json_t *found = json_array(), *request = NULL;
    struct error err;
    int result;
    while (rest > 0) {
        size_t length = MIN(piece, rest);
        rest -= length;
        while ((result = framer_feed(&framer, &text, &length, &request, &err)) != 0)
            record(found, result, request);
        if (length != 0 || framer.text.length > framer.limit)
            abort();
    }
    result = framer_finish(&framer, &request, &err);
    record(found, result, request);
    return found;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    autojson json_t *whole = split((const char *)data, size, size);
    autojson json_t *pieces = split((const char *)data, size, size % 7 + 1);
    if (!json_equal(whole, pieces))
        abort();
    return 0;
}
