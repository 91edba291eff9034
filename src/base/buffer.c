#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

char *buffer_reserve(struct buffer *buffer, size_t extra)
{
    if (extra > SIZE_MAX / 4 - buffer->length)
        buffer->failed = true;
    if (buffer->failed)
        return NULL;
    size_t needed = buffer->length + extra + 1;
    if (!buffer->data || needed > buffer->capacity) {
        size_t capacity = buffer->capacity ? buffer->capacity * 2 : 128;
        if (capacity < needed)
            capacity = needed;
        char *data = realloc(buffer->data, capacity);
        if (!data) {
            buffer->failed = true;
            return NULL;
        }
        buffer->data = data;
        buffer->capacity = capacity;
        data[buffer->length] = '\0';
    }
    return buffer->data + buffer->length;
}

void buffer_append(struct buffer *buffer, const void *data, size_t length)
{
    char *end = buffer_reserve(buffer, length);
    if (!end || length == 0)
        return;
    memcpy(end, data, length);
    end[length] = '\0';
    buffer->length += length;
}

void buffer_puts(struct buffer *buffer, const char *text)
{
    buffer_append(buffer, text, strlen(text));
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    /* Not text_vformat(): the text may have a NUL in it, so its length is needed. */
    char *text = NULL;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    if (length < 0) {
        buffer->failed = true;
        return;
    }
    buffer_append(buffer, text, (size_t)length);
    free(text);
}

void buffer_truncate(struct buffer *buffer, size_t length)
{
    if (length >= buffer->length)
        return;
    buffer->length = length;
    buffer->data[length] = '\0';
}

void buffer_consume(struct buffer *buffer, size_t length)
{
    size_t rest = length < buffer->length ? buffer->length - length : 0;
    if (rest)
        memmove(buffer->data, buffer->data + length, rest);
    buffer_truncate(buffer, rest);
}

char *buffer_steal(struct buffer *buffer)
{
    char *data = buffer_reserve(buffer, 0) ? steal_pointer(&buffer->data) : NULL;
    buffer_free(buffer);
    return data;
}

void buffer_free(struct buffer *buffer)
{
    cleanup_free(&buffer->data);
    *buffer = (struct buffer){0};
}
