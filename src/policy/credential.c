#include "policy/credential.h"

#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"

enum {
    VALUE_LIMIT = 64 << 10,
};

const struct policy_credential *credential_find(const struct policy *policy,
                                                const struct policy_profile *profile,
                                                const char *name, struct error *err)
{
    bool listed = false;
    for (size_t i = 0; i < profile->credentials.count; i++)
        listed |= strcmp(profile->credentials.items[i], name) == 0;
    for (size_t i = 0; listed && i < policy->credential_count; i++)
        if (strcmp(policy->credentials[i].name, name) == 0)
            return &policy->credentials[i];
    error_fill(err, EACCES, "credential_forbidden",
               "profile %s does not list the credential %.100s", profile->name, name);
    return NULL;
}

static char *refuse(const struct policy_credential *credential, int number, const char *why,
                    struct error *err)
{
    error_fill(err, abs(number), "", "cannot read the file of credential %s: %s", credential->name,
               why ? why : strerror(abs(number)));
    return NULL;
}

char *credential_read(const struct policy_credential *credential, struct error *err)
{
    autoclose int fd = open(credential->file, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    autobuffer struct buffer value = {0};
    int result = fd < 0 ? -errno : file_read_all(fd, VALUE_LIMIT, &value);
    if (result < 0)
        return refuse(credential, result, result == -EFBIG ? "it is over 64 KiB" : NULL, err);
    if (value.length > 0 && memchr(value.data, '\0', value.length))
        return refuse(credential, EINVAL, "it holds a NUL byte; save it as UTF-8 text", err);
    if (value.length > 0 && text_starts_with(value.data, "\xef\xbb\xbf"))
        buffer_consume(&value, 3);
    while (value.length > 0 && strchr("\r\n", value.data[value.length - 1]))
        buffer_truncate(&value, value.length - 1);
    return value.length > 0 ? buffer_steal(&value) : refuse(credential, EINVAL, "it is empty", err);
}
