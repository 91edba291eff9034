
#include "sidecar/box/inbox.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/base64.h"
#include "base/file.h"
#include "base/number.h"
#include "base/path.h"
#include "http/percent.h"
#include "sidecar/box/names.h"

#define DOWNLOAD "download"
#define DATA "data:"
#define BASE64 ";base64"

enum {
    HEADER_MAX = 1024
};

static bool has_scheme(const char *text, const char *scheme)
{
    return strncasecmp(text, scheme, strlen(scheme)) == 0;
}

/* RFC 2397. A media type goes to *type, which the caller frees. A NUL must follow `text`. */
static int decode_data_url(const char *text, size_t length, struct buffer *out, char **type,
                           struct error *err)
{
    const char *header = text + strlen(DATA);
    size_t header_length = strcspn(header, ",");
    if (header[header_length] != ',' || header_length > HEADER_MAX)
        return error_set(err, EINVAL, "a data URL needs a comma after its media type");
    const char *data = header + header_length + 1;
    length -= (size_t)(data - text);
    bool base64 = header_length >= strlen(BASE64) && has_scheme(data - 1 - strlen(BASE64), BASE64);
    if (base64)
        header_length -= strlen(BASE64);
    if (header_length && *header != ';' && !(*type = strndup(header, header_length)))
        return error_system(err, ENOMEM, "cannot decode it");
    if (base64 && !memchr(data, '%', length))
        return base64_decode(out, data, length, err);
    autobuffer struct buffer plain = {0};
    percent_decode(base64 ? &plain : out, data, length);
    if (plain.failed || out->failed)
        return error_system(err, ENOMEM, "cannot decode it");
    return base64 ? base64_decode(out, plain.data, plain.length, err) : 0;
}

/* The session's user may not be the owner; the folders above keep everyone else out. */
static int create_readable(int dir, const char *name)
{
    unlinkat(dir, name, 0);
    autoclose int fd = file_open_beneath(dir, name, O_WRONLY | O_CREAT | O_EXCL, 0400, 0);
    return fd < 0 ? fd : fchmod(fd, 0444) < 0 ? -errno : steal_fd(&fd);
}

/* `taken` maps each name in use to the last number that was tried for it. */
static int choose_file(struct attachment *item, json_t *taken)
{
    autofree char *name = name_from_attachment(item->name, item->ref);
    if (!name)
        return -ENOMEM;
    json_int_t number = json_get_integer(taken, name);
    do {
        free(item->file);
        item->file = name_numbered(name, (unsigned)++number);
    } while (item->file && json_object_get(taken, item->file));
    bool noted = item->file && json_object_set_new(taken, item->file, json_integer(1)) == 0 &&
                 json_object_set_new(taken, name, json_integer(number)) == 0;
    return noted ? 0 : -ENOMEM;
}

static int store_content(struct run_store *store, struct attachment *item, const json_t *content,
                         const struct box_quota *quota, const struct box_usage *used,
                         struct refusal *refusal)
{
    struct error *err = &refusal->error;
    autobuffer struct buffer bytes = {0};
    autofree char *type = NULL;
    const char *text = json_string_value(content);
    size_t length = json_string_length(content);
    int result = has_scheme(text, DATA) ? decode_data_url(text, length, &bytes, &type, err)
                                        : base64_decode(&bytes, text, length, err);
    if (result < 0)
        return result == -EINVAL ? error_code(err, "invalid_request", "%s", err->message) : result;
    if (!item->type)
        item->type = steal_pointer(&type);
    item->size = bytes.length;
    if (quota_check_file(quota, used, "it", item->size, refusal) < 0 ||
        quota_check_total(quota, used, &(struct box_usage){1, item->size}, "inbox", refusal) < 0)
        return -EDQUOT;
    autoclose int fd = create_readable(store->fd, item->ref);
    result = fd < 0 ? fd : file_write_all(fd, bytes.data, bytes.length);
    if (result == 0 && fsync(fd) < 0)
        result = -errno;
    return result < 0 ? error_system(err, result, "cannot store it") : 0;
}

static int store_one(struct run_store *store, struct attachment *item, const json_t *given,
                     const struct box_quota *quota, const struct box_usage *used,
                     struct refusal *refusal)
{
    struct error *err = &refusal->error;
    const json_t *content = json_object_get(given, "content");
    const char *url = json_get_string(given, "url"), *type = json_get_string(given, "type");
    if (!content == !url)
        return error_code(err, "invalid_request", "give it either \"content\" or \"url\"%s",
                          json_object_get(given, "path") ? "; a \"path\" is never read" : "");
    if (type && !(item->type = strdup(type)))
        return error_system(err, ENOMEM, "cannot store it");
    if (content || has_scheme(url, DATA))
        return store_content(store, item, content ? content : json_object_get(given, "url"), quota,
                             used, refusal);
    if (!has_scheme(url, "http://") && !has_scheme(url, "https://"))
        return error_code(err, "invalid_request",
                          "its URL must start with https://, http:// or data:");
    /* An earlier attempt to open this run may have left content under this ref. */
    unlinkat(store->fd, item->ref, 0);
    item->url = strdup(url);
    return item->url ? 0 : error_system(err, ENOMEM, "cannot store it");
}

int inbox_store(struct run_store *store, json_t *attachments, const struct box_quota *quota,
                struct refusal *refusal)
{
    struct error *err = &refusal->error;
    struct box_usage used = {0};
    const struct box_usage all = {.files = json_array_size(attachments)};
    if (quota_check_total(quota, &used, &all, "inbox", refusal) < 0)
        return -EDQUOT;
    autojson json_t *taken = json_object();
    size_t i;
    json_t *given;
    json_array_foreach (attachments, i, given) {
        const char *name = json_get_string(given, "name");
        struct attachment *item = run_store_add_attachment(store);
        if (!item || !(item->name = strdup(name ? name : item->ref)) ||
            choose_file(item, taken) < 0)
            return error_system(err, ENOMEM, "cannot store the attachments");
        int result = store_one(store, item, given, quota, &used, refusal);
        if (result < 0)
            return ERROR_WITH(err, result, err->code, "%s (%s): %s", item->ref, item->file,
                              err->message);
        usage_add(&used, item->size);
    }
    return run_store_save(store, err);
}

json_t *inbox_list(const struct run_store *store)
{
    autojson json_t *list = json_array();
    for (size_t i = 0; i < store->attachment_count; i++) {
        const struct attachment *item = &store->attachments[i];
        json_t *size = item->url ? json_null() : json_integer((json_int_t)item->size);
        json_t *entry = json_pack("{s:s, s:s, s:o, s:o}", "ref", item->ref, "name", item->file,
                                  "type", json_text(item->type), "size", size);
        if (json_array_append_new(list, entry) < 0)
            return NULL;
    }
    return steal_pointer(&list);
}

enum attachment_location {
    NOT_FETCHED,
    IN_RUN_STORE,
    IN_INBOX,
};

struct import_item {
    bool wanted;
    enum attachment_location location;
    uint64_t size;
};

static struct import_item locate(const struct run_store *store, int inbox,
                                 const struct attachment *item)
{
    struct stat st;
    if (fstatat(store->fd, item->ref, &st, AT_SYMLINK_NOFOLLOW) == 0)
        return (struct import_item){.location = IN_RUN_STORE, .size = (uint64_t)st.st_size};
    if (fstatat(inbox, item->file, &st, AT_SYMLINK_NOFOLLOW) == 0)
        return (struct import_item){.location = IN_INBOX, .size = (uint64_t)st.st_size};
    return (struct import_item){.location = NOT_FETCHED};
}

static int select_refs(const struct run_store *store, json_t *refs, struct import_item *entries,
                       struct error *err)
{
    for (size_t i = 0; !refs && i < store->attachment_count; i++)
        entries[i].wanted = true;
    size_t i;
    json_t *each;
    json_array_foreach (refs, i, each) {
        const char *ref = json_string_value(each), *dash = strchr(ref, '-');
        int index = number_parse_int(dash ? dash + 1 : NULL);
        if (index < 0 || (size_t)index >= store->attachment_count ||
            strcmp(store->attachments[index].ref, ref) != 0)
            return error_code(err, "attachment_unknown",
                              "the run has no attachment \"%.100s\"; nothing was imported", ref);
        entries[index].wanted = true;
    }
    return 0;
}

/* Leaves in *total what the inbox will hold, without what is still to be fetched. */
static int check_quota(const struct run_store *store, const struct import_item *entries,
                       const struct box_quota *quota, struct box_usage *total,
                       struct refusal *refusal)
{
    struct box_usage used = {0}, added = {0};
    for (size_t i = 0; i < store->attachment_count; i++)
        if (entries[i].location == IN_INBOX)
            usage_add(&used, entries[i].size);
    for (size_t i = 0; i < store->attachment_count; i++) {
        if (!entries[i].wanted || entries[i].location == IN_INBOX)
            continue;
        if (quota_check_file(quota, &used, store->attachments[i].ref, entries[i].size, refusal) < 0)
            return -EDQUOT;
        usage_add(&added, entries[i].size);
    }
    *total = (struct box_usage){used.files + added.files, used.size + added.size};
    return quota_check_total(quota, &used, &added, "inbox", refusal);
}

static int move_in(struct run_store *store, int inbox, const struct import_item *entries,
                   const char *shown_as, json_t *items, struct error *err)
{
    bool moved = false;
    for (size_t i = 0; i < store->attachment_count; i++) {
        const struct attachment *item = &store->attachments[i];
        if (!entries[i].wanted)
            continue;
        if (entries[i].location == IN_RUN_STORE) {
            int result =
                file_rename_new(store->fd, item->ref, inbox, item->file, RENAME_AFTER_CHECK);
            if (result < 0)
                return error_system(err, result, "cannot put %s in the inbox", item->ref);
            moved = true;
        }
        autofree char *path = path_join(shown_as, item->file);
        json_t *entry = json_pack("{s:s, s:s, s:I, s:s}", "ref", item->ref, "name", item->file,
                                  "size", (json_int_t)entries[i].size, "path", path);
        if (json_array_append_new(items, entry) < 0)
            return error_system(err, ENOMEM, "cannot list the inbox");
    }
    return moved && fsync(inbox) < 0 ? error_system(err, errno, "cannot write the inbox") : 0;
}

int inbox_import(struct run_store *store, const struct import *import, json_t **items,
                 struct inbox_download *download, struct refusal *refusal)
{
    struct error *err = &refusal->error;
    autoclose int inbox = open(import->inbox, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    autofree struct import_item *entries = calloc(store->attachment_count + 1, sizeof *entries);
    if (inbox < 0 || !entries)
        return error_system(err, errno, "cannot open the run's inbox");
    for (size_t i = 0; i < store->attachment_count; i++)
        entries[i] = locate(store, inbox, &store->attachments[i]);
    int result = select_refs(store, import->refs, entries, err)
                     ?: check_quota(store, entries, &import->quota, &download->used, refusal);
    if (result < 0)
        return result;
    for (size_t i = 0; i < store->attachment_count; i++) {
        if (!entries[i].wanted || entries[i].location != NOT_FETCHED)
            continue;
        download->attachment = &store->attachments[i];
        if (!download->attachment->url)
            return error_set(err, ENOENT, "%s was removed from the inbox on the host",
                             download->attachment->ref);
        download->fd = create_readable(store->fd, DOWNLOAD);
        return download->fd < 0 ? error_system(err, download->fd, "cannot store a download")
                                : INBOX_DOWNLOAD;
    }
    *items = json_array();
    return move_in(store, inbox, entries, import->shown_as, *items, err);
}

int inbox_adopt(struct run_store *store, struct inbox_download *download, struct error *err)
{
    autoclose int fd = steal_fd(&download->fd);
    if (fsync(fd) < 0 || renameat(store->fd, DOWNLOAD, store->fd, download->attachment->ref) < 0)
        return error_system(err, errno, "cannot store %s", download->attachment->ref);
    return 0;
}
