#include "via/mask.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "policy/credential.h"

enum {
    COMPARED_MAX = 3 /* bytes of the key; a job can find these out, and they are mostly a brand */
};

int via_mask_init(struct via_mask *mask, const char *key)
{
    if (strlen(key) < CREDENTIAL_MASKED_MIN)
        return 0;
    struct buffer plain = {0}, json = {0}, url = {0};
    buffer_puts(&plain, key);
    for (const char *at = key; *at; at++) {
        buffer_printf(&json, "%s%c", strchr("\"\\/", *at) ? "\\" : "", *at);
        if (isalnum((unsigned char)*at) || strchr("-._~", *at))
            buffer_append(&url, at, 1);
        else
            buffer_printf(&url, "%%%02X", (unsigned char)*at);
    }
    *mask = (struct via_mask){.longest = url.length};
    struct buffer *spellings[] = {&plain, &json, &url};
    bool failed = false;
    for (size_t i = 0; i < ARRAY_SIZE(spellings); i++) {
        autofree char *text = buffer_steal(spellings[i]);
        failed |= !text;
        if (text && (i == 0 || strcmp(text, key) != 0))
            mask->spellings[mask->count++] = steal_pointer(&text);
    }
    for (int byte = 1; byte < 256; byte++)
        mask->in_key[byte] = isalnum(byte) || strchr("-._~+/=%\\", byte) || strchr(key, byte);
    return failed ? -ENOMEM : 0;
}

void via_mask_free(struct via_mask *mask)
{
    while (mask->count)
        free(mask->spellings[--mask->count]);
}

void via_mask_apply(const struct via_mask *mask, struct buffer *text)
{
    for (size_t i = 0; text->length && i < mask->count; i++) {
        size_t length = strlen(mask->spellings[i]);
        char *end = text->data + text->length;
        for (char *at = text->data;
             (at = memmem(at, (size_t)(end - at), mask->spellings[i], length)); at += length)
            memset(at, '*', length);
    }
}

static bool may_begin_key(const struct via_mask *mask, const char *text, size_t length)
{
    for (size_t i = 0; i < mask->count; i++)
        if (strncmp(mask->spellings[i], text, MIN(length, COMPARED_MAX)) == 0)
            return true;
    return false;
}

size_t via_mask_undecided(const struct via_mask *mask, const struct buffer *text, bool paused)
{
    size_t length = 0, limit = MIN(text->length, mask->longest);
    while (length < limit && mask->in_key[(unsigned char)text->data[text->length - length - 1]])
        length++;
    while (paused && length && !may_begin_key(mask, text->data + text->length - length, length))
        length--;
    return length;
}
