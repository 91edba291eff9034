/*
 * The tool read_image. An image that a model's API refuses stays in the conversation and fails
 * every later request, so its header and its end are checked here. It is never decoded.
 */
#include <fcntl.h>
#include <string.h>

#include "base/base64.h"
#include "base/file.h"
#include "mcp/mcp.h"

/* Zero if the file is damaged or incomplete. */
struct image_size {
    uint32_t width, height;
};

static uint32_t big_endian(const uint8_t *data, size_t count)
{
    uint32_t value = 0;
    for (size_t i = 0; i < count; i++)
        value = value << 8 | data[i];
    return value;
}

static uint32_t little_endian(const uint8_t *data, size_t count)
{
    uint32_t value = 0;
    while (count > 0)
        value = value << 8 | data[--count];
    return value;
}

static struct image_size measure_png(const uint8_t *data, size_t length)
{
    if (length < 24 || memcmp(data + 12, "IHDR", 4) != 0 ||
        !memmem(data, length, "IEND\xae\x42\x60\x82", 8))
        return (struct image_size){0};
    return (struct image_size){big_endian(data + 16, 4), big_endian(data + 20, 4)};
}

static struct image_size measure_jpeg(const uint8_t *data, size_t length)
{
    for (size_t at = 2; at + 9 <= length && data[at] == 0xff;) {
        uint8_t marker = data[at + 1];
        /* C0 to CF start a frame, except for three that hold tables or are reserved. */
        bool is_frame = marker >> 4 == 0xc && marker != 0xc4 && marker != 0xc8 && marker != 0xcc;
        if (is_frame && memmem(data + at, length - at, "\xff\xd9", 2))
            return (struct image_size){big_endian(data + at + 7, 2), big_endian(data + at + 5, 2)};
        at += marker == 0xff ? 1 : 2 + big_endian(data + at + 2, 2);
    }
    return (struct image_size){0};
}

static struct image_size measure_gif(const uint8_t *data, size_t length)
{
    if (length < 14 || !memmem(data + 12, length - 12, "\0;", 2))
        return (struct image_size){0};
    return (struct image_size){little_endian(data + 6, 2), little_endian(data + 8, 2)};
}

static struct image_size measure_webp(const uint8_t *data, size_t length)
{
    enum {
        BITS = 14,
        MASK = (1 << BITS) - 1
    };
    if (length < 30 || little_endian(data + 4, 4) > length - 8)
        return (struct image_size){0};
    if (memcmp(data + 12, "VP8X", 4) == 0)
        return (struct image_size){little_endian(data + 24, 3) + 1,
                                   little_endian(data + 27, 3) + 1};
    if (memcmp(data + 12, "VP8L", 4) == 0) {
        uint32_t both = little_endian(data + 21, 4);
        return (struct image_size){(both & MASK) + 1, (both >> BITS & MASK) + 1};
    }
    if (memcmp(data + 12, "VP8 ", 4) == 0)
        return (struct image_size){little_endian(data + 26, 2) & MASK,
                                   little_endian(data + 28, 2) & MASK};
    return (struct image_size){0};
}

static const struct image_format {
    const char *type;
    const char *magic; /* "?" is any byte */
    struct image_size (*measure)(const uint8_t *data, size_t length);
} formats[] = {
    {"image/png", "\x89PNG\r\n\x1a\n", measure_png},
    {"image/jpeg", "\xff\xd8\xff", measure_jpeg},
    {"image/gif", "GIF87a", measure_gif},
    {"image/gif", "GIF89a", measure_gif},
    {"image/webp", "RIFF????WEBP", measure_webp},
};

static const struct image_format *find_format(const char *data, size_t length)
{
    for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
        const char *magic = formats[i].magic;
        size_t at = 0;
        while (magic[at] && at < length && (magic[at] == '?' || magic[at] == data[at]))
            at++;
        if (!magic[at])
            return &formats[i];
    }
    return NULL;
}

bool mcp_is_image(const char *data, size_t length)
{
    return find_format(data, length) != NULL;
}

#define SHRINK "make a smaller copy with the run tool, and read that"

static int call_read_image(struct mcp_call *call, struct error *err)
{
    const char *path = mcp_string(call, "path", "");
    autoclose int fd = mcp_open(path, O_RDONLY, err);
    if (fd < 0)
        return fd;
    autobuffer struct buffer file = {0}, encoded = {0};
    int result = file_read_all(fd, MCP_IMAGE_LIMIT, &file);
    if (result < 0 && result != -EFBIG)
        return mcp_file_error(err, result, "read", path);
    const struct image_format *format = find_format(file.data, file.length);
    if (!format)
        return error_set(err, EINVAL, "%s is not a PNG, JPEG, GIF or WebP image", path);
    if (result == -EFBIG)
        return error_set(err, EFBIG, "%s has more than %d bytes; " SHRINK, path, MCP_IMAGE_LIMIT);
    struct image_size size = format->measure((const uint8_t *)file.data, file.length);
    if (size.width == 0 || size.height == 0)
        return error_set(err, EINVAL, "%s starts as %s, but is damaged or incomplete", path,
                         format->type);
    if (size.width > MCP_IMAGE_PIXELS || size.height > MCP_IMAGE_PIXELS)
        return error_set(err, EFBIG, "%s has %u by %u pixels, and the limit is %d a side; " SHRINK,
                         path, size.width, size.height, MCP_IMAGE_PIXELS);
    base64_encode(&encoded, file.data, file.length);
    call->image = encoded.failed ? NULL
                                 : json_pack("{s:s,s:s,s:s}", "type", "image", "data", encoded.data,
                                             "mimeType", format->type);
    buffer_printf(&call->text, "%s, %u by %u pixels", format->type, size.width, size.height);
    return call->image ? 0 : mcp_file_error(err, ENOMEM, "read", path);
}

const struct mcp_tool mcp_read_image = {
    .name = "read_image",
    .description = "Look at a PNG, JPEG, GIF or WebP image of up to 750,000 bytes and 8,000 pixels "
                   "a side.",
    .parameters =
        (const struct mcp_parameter[]){
            {"path", MCP_STRING, true, MCP_PATH_HELP},
            {0},
        },
    .call = call_read_image,
    .effect = MCP_READS,
};
