#include "base/sha256.h"

#include <dlfcn.h>
#include <openssl/evp.h>
#include <openssl/macros.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>

#define LIBRARY "libcrypto.so." OPENSSL_MSTR(OPENSSL_SHLIB_VERSION)

static struct {
    bool loaded;
    typeof(EVP_MD_CTX_new) *create;
    typeof(EVP_MD_CTX_free) *destroy;
    typeof(EVP_sha256) *algorithm;
    typeof(EVP_DigestInit_ex) *init;
    typeof(EVP_DigestUpdate) *update;
    typeof(EVP_DigestFinal_ex) *final;
    typeof(EVP_Q_digest) *digest;
} evp;

struct sha256 {
    EVP_MD_CTX *context;
    bool failed;
};

static void load(void)
{
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return;
    evp.create = dlsym(library, "EVP_MD_CTX_new");
    evp.destroy = dlsym(library, "EVP_MD_CTX_free");
    evp.algorithm = dlsym(library, "EVP_sha256");
    evp.init = dlsym(library, "EVP_DigestInit_ex");
    evp.update = dlsym(library, "EVP_DigestUpdate");
    evp.final = dlsym(library, "EVP_DigestFinal_ex");
    evp.digest = dlsym(library, "EVP_Q_digest");
    evp.loaded = evp.digest && evp.create && evp.destroy && evp.algorithm && evp.init &&
                 evp.update && evp.final;
}

static bool is_loaded(struct error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    if (!evp.loaded)
        error_set(err, ENOENT, "cannot load %s; install OpenSSL's libraries", LIBRARY);
    return evp.loaded;
}

int sha_checksum(const void *data, size_t length, unsigned char *checksum, size_t size,
                 struct error *err)
{
    const char *name = size == 32 ? "SHA-256" : "SHA-1";
    if (!is_loaded(err))
        return -ENOENT;
    if (!evp.digest(NULL, name, NULL, data, length, checksum, NULL))
        return error_set(err, EIO, "OpenSSL could not compute a %s", name);
    return 0;
}

struct sha256 *sha256_begin(struct error *err)
{
    if (!is_loaded(err))
        return NULL;
    struct sha256 *hash = calloc(1, sizeof *hash);
    if (!hash) {
        error_system(err, ENOMEM, "cannot compute a SHA-256");
        return NULL;
    }
    hash->context = evp.create();
    hash->failed = !hash->context || !evp.init(hash->context, evp.algorithm(), NULL);
    return hash;
}

void sha256_add(struct sha256 *hash, const void *data, size_t length)
{
    hash->failed = hash->failed || !evp.update(hash->context, data, length);
}

int sha256_end(struct sha256 *hash, struct sha256_digest *digest, struct error *err)
{
    unsigned char bytes[32];
    bool failed = hash->failed || !evp.final(hash->context, bytes, NULL);
    evp.destroy(hash->context);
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
