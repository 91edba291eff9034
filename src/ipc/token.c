#include "ipc/token.h"

#include <fcntl.h>
#include <openssl/crypto.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"

static const char digits[] = "0123456789abcdef";

int token_random(char *text, size_t length, struct error *err)
{
    unsigned char bytes[TOKEN_LENGTH];
    if (getentropy(bytes, length) < 0)
        return error_system(err, errno, "cannot get random bytes");
    for (size_t i = 0; i < length; i++)
        text[i] = digits[bytes[i] & 15];
    text[length] = '\0';
    return 0;
}

bool token_is_hex(const char *text, size_t length)
{
    return strspn(text, digits) == length && !text[length];
}

static bool is_blank(char byte)
{
    return byte && strchr(" \t\r\n", byte);
}

char *token_read_file(const char *path, struct error *err)
{
    autobuffer struct buffer text = {0};
    int result = file_read(AT_FDCWD, path, (size_t)4 * TOKEN_FILE_LONGEST, &text);
    if (result < 0) {
        error_system(err, result, "cannot read the token in %s", path);
        return NULL;
    }
    const char *start = text.data ?: "", *end = start + text.length;
    if (text_starts_with(start, "\xef\xbb\xbf"))
        start += 3;
    while (start < end && is_blank(*start))
        start++;
    while (start < end && is_blank(end[-1]))
        end--;
    size_t length = (size_t)(end - start), word = 0;
    while (word < length && start[word] > ' ' && start[word] <= '~')
        word++;
    char *token = NULL;
    if (word < length)
        error_set(err, EINVAL, "%s must hold only a token: one word of ASCII%s", path,
                  memchr(start, '\0', length) ? ", not UTF-16 or binary data" : "");
    else if (length < TOKEN_FILE_SHORTEST || length > TOKEN_FILE_LONGEST)
        error_set(err, EINVAL,
                  "the token in %s has %zu characters, and must have %d to %d; "
                  "openssl rand -hex 32 makes one",
                  path, length, TOKEN_FILE_SHORTEST, TOKEN_FILE_LONGEST);
    else if (!(token = strndup(start, length)))
        error_system(err, ENOMEM, "cannot read the token in %s", path);
    return token;
}

struct sha256_digest token_digest(const char *token)
{
    struct sha256_digest digest;
    if (sha256_of(token, strlen(token), &digest, NULL) < 0)
        return (struct sha256_digest){""};
    return digest;
}

bool token_matches(const struct sha256_digest *offered, const struct sha256_digest *stored)
{
    return CRYPTO_memcmp(offered->hex, stored->hex, DIGEST_LENGTH) == 0 && offered->hex[0];
}
