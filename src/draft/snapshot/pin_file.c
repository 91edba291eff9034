#include "draft/snapshot/pin_file.h"

#include <inttypes.h>
#include <string.h>

#include "base/file.h"
#include "base/number.h"
#include "base/text.h"

#define MAGIC "sbxfs pin "

/* It is also the version of the batches that the pin leads to. */
enum {
    PIN_VERSION = 1,
    PIN_SIZE_MAX = 16 << 20,
};

void pin_free(struct pin *pin)
{
    free(pin->host_dir);
    buffer_free(&pin->heads);
    *pin = (struct pin){0};
}

static int parse(const struct buffer *text, struct pin *pin)
{
    if (!text->length || !text_starts_with(text->data, MAGIC))
        return -EIO;
    const char *at = text->data + strlen(MAGIC), *end = text->data + text->length;
    uint64_t version, numbers[4];
    if (number_scan(&at, 10, UINT64_MAX, &version) < 0 || version > PIN_VERSION)
        return at > text->data + strlen(MAGIC) ? -EPROTO : -EIO;
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
        if (*at++ != (i ? ' ' : '\n') || number_scan(&at, 16, UINT64_MAX, &numbers[i]) < 0)
            return -EIO;
    }
    if (*at++ != '\n' || at >= end || end[-1])
        return -EIO;
    *pin = (struct pin){
        {(uint32_t)numbers[0], (uint32_t)numbers[1]}, numbers[2], numbers[3], strdup(at)};
    at += strlen(at) + 1;
    buffer_append(&pin->heads, at, (size_t)(end - at));
    return pin->host_dir && !pin->heads.failed ? 0 : -ENOMEM;
}

int pin_read(int dir, const char *name, struct pin *pin)
{
    autobuffer struct buffer text = {0};
    return file_read(dir, name, PIN_SIZE_MAX, &text) ?: parse(&text, pin);
}

int pin_write(int dir, const char *name, const struct pin *pin)
{
    autobuffer struct buffer text = {0};
    buffer_printf(&text, MAGIC "%d\n%x %x %" PRIx64 " %d\n%s%c", PIN_VERSION, pin->root.batch,
                  pin->root.number, pin->serial, pin->is_fixed, pin->host_dir, '\0');
    if (pin->heads.length)
        buffer_append(&text, pin->heads.data, pin->heads.length);
    return format_replace_file(dir, name, &text);
}

int pin_fail(int number, const char *host_dir, struct error *err)
{
    if (number == -EPROTO)
        return error_set(err, number,
                         "the draft of %s is pinned in a format that this sbxfs does not know; use "
                         "the newer sbxfs that made it",
                         host_dir);
    return error_system(err, number, "cannot read the snapshot of %s", host_dir);
}
