#include "base/sha256.h"

#include <openssl/evp.h>
#include <stdio.h>

struct sha256 {
    EVP_MD_CTX *context;
    bool failed;
};

struct sha256 *sha256_begin(struct error *err)
{
    struct sha256 *hash = calloc(1, sizeof *hash);
    if (!hash) {
        error_system(err, ENOMEM, "cannot compute a SHA-256");
        return NULL;
    }
    hash->context = EVP_MD_CTX_new();
    hash->failed = !hash->context || !EVP_DigestInit_ex(hash->context, EVP_sha256(), NULL);
    return hash;
}

void sha256_add(struct sha256 *hash, const void *data, size_t length)
{
    hash->failed = hash->failed || !EVP_DigestUpdate(hash->context, data, length);
}

int sha256_end(struct sha256 *hash, struct sha256_digest *digest, struct error *err)
{
    unsigned char bytes[32];
    bool failed = hash->failed || !EVP_DigestFinal_ex(hash->context, bytes, NULL);
    EVP_MD_CTX_free(hash->context);
    free(hash);
    if (failed)
        return error_set(err, EIO, "OpenSSL could not compute a SHA-256");
    for (size_t i = 0; digest && i < sizeof bytes; i++)
        snprintf(digest->hex + 2 * i, 3, "%02x", bytes[i]);
    return 0;
}

int sha256_of(const void *data, size_t length, struct sha256_digest *digest, struct error *err)
{
    struct sha256 *hash = sha256_begin(err);
    if (!hash)
        return -EIO;
    sha256_add(hash, data, length);
    return sha256_end(hash, digest, err);
}
