/* The fast paths for JSON must agree with jansson. Each "~" of the input stands for a long run. */
#include "base/json_large.h"

#include <stdint.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void compare(const struct buffer *text, size_t flags)
{
    json_error_t ours, theirs;
    autojson json_t *fast = json_large_load(text->data, text->length, flags, &ours);
    autojson json_t *slow = json_loadb(text->data, text->length, flags, &theirs);
    if (slow ? !json_equal(fast, slow) : fast || ours.position != theirs.position)
        abort();
    autobuffer struct buffer dumped = {0};
    json_large_dump(&dumped, fast);
    autofree char *expected = json_dumps(slow, JSON_COMPACT);
    if (expected ? dumped.failed || strcmp(dumped.data, expected) != 0 : !dumped.failed)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    autobuffer struct buffer text = {0};
    for (size_t i = 0; i < size; i++) {
        if (data[i] == '~')
            buffer_printf(&text, "%0300zu", i);
        else
            buffer_append(&text, data + i, 1);
    }
    compare(&text, JSON_ALLOW_NUL);
    compare(&text, JSON_REJECT_DUPLICATES);
    return 0;
}
