#include "ipc/token.h"

#include <openssl/crypto.h>
#include <string.h>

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
