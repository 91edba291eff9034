#include "draft/snapshot/builder.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/random.h>
#include <sys/xattr.h>

#include "base/file.h"
#include "base/file_copy.h"
#include "base/lock.h"
#include "base/tree.h"
#include "draft/content.h"

struct plain_dir {
    mode_t mode;
    uid_t uid;
    gid_t gid;
    struct batch_ref copy;
};

struct new_file *new_dir_add(struct new_dir *dir, const char *name,
                             const struct stored_file *stored)
{
    struct new_file file = {stored ? *stored : (struct stored_file){0}};
    file.stored.name = (uint32_t)dir->names.length;
    buffer_append(&dir->names, name, strlen(name) + 1);
    if (!dir->names.failed)
        buffer_append(&dir->files, &file, sizeof file);
    return dir->names.failed || dir->files.failed ? NULL
                                                  : new_dir_file(dir, new_dir_count(dir) - 1);
}

void new_file_free(struct new_file *file)
{
    autofree struct new_dir *dir = steal_pointer(&file->dir);
    if (!dir)
        return;
    for (size_t i = 0; i < new_dir_count(dir); i++)
        new_file_free(new_dir_file(dir, i));
    buffer_free(&dir->files);
    buffer_free(&dir->names);
}

void new_file_make_live(struct new_file *file)
{
    new_file_free(file);
    file->stored = (struct stored_file){.name = file->stored.name, .flags = STORED_LIVE};
}

bool new_dir_has(const struct new_dir *dir, size_t count, const char *name)
{
    for (size_t low = 0, high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        int order = strcmp(name, new_dir_name(dir, new_dir_file(dir, middle)));
        if (order == 0)
            return true;
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return false;
}

void builder_free(struct builder *builder)
{
    if (builder->batch && !builder->is_stored)
        tree_remove(builder->batches->dir, batch_path(builder->batch, "").text);
    buffer_free(&builder->listings);
    buffer_free(&builder->plain_dirs);
}

static int make_batch(struct builder *builder)
{
    while (!builder->batch) {
        uint32_t id;
        if (getrandom(&id, sizeof id, 0) < 0)
            return -errno;
        if (id && mkdirat(builder->batches->dir, batch_path(id, "").text, 0711) == 0)
            builder->batch = id;
        else if (id && errno != EEXIST)
            return -errno;
    }
    return 0;
}

int builder_reserve(struct builder *builder, size_t count, struct batch_ref *first)
{
    int result = count > UINT32_MAX - builder->copies ? -EFBIG : count ? make_batch(builder) : 0;
    *first = (struct batch_ref){builder->batch, builder->copies};
    size_t end = builder->copies + count;
    for (size_t folder = howmany(builder->copies, BATCH_FOLDER_FILES);
         result == 0 && folder < howmany(end, BATCH_FOLDER_FILES); folder++) {
        char name[16];
        snprintf(name, sizeof name, "%x", (unsigned)folder);
        if (mkdirat(builder->batches->dir, batch_path(builder->batch, name).text, 0711) < 0)
            result = -errno;
    }
    builder->copies = (uint32_t)end;
    return result;
}

/* `to` was made with `mode`, unless the original has extended attributes. */
static int copy_attributes(int from, int to, const struct stat *st, mode_t mode, bool has_xattrs)
{
    if (has_xattrs) {
        int copied = content_copy_xattrs(from, to, geteuid() == 0 || st->st_uid == geteuid());
        /* Without its access list, the copy could be open to a user whom the original is not. */
        if (copied < 0 && geteuid() == 0)
            return copied;
        if (chmod(file_fd_path(to).text, mode) < 0)
            return -errno;
    }
    bool is_own = st->st_uid == geteuid() && st->st_gid == getegid();
    return is_own ? 0 : content_set_owner(to, st->st_uid, st->st_gid);
}

static int copy_directory(struct builder *builder, int fd, const struct stat *st,
                          struct stored_file *stored)
{
    struct plain_dir plain = {content_mode_of_copy(fd, st), st->st_uid, st->st_gid, stored->copy};
    bool has_xattrs = flistxattr(fd, NULL, 0) > 0;
    HOLD(&builder->lock);
    const struct plain_dir *known = (struct plain_dir *)builder->plain_dirs.data;
    for (size_t i = 0; !has_xattrs && i < builder->plain_dirs.length / sizeof plain; i++) {
        if (known[i].mode == plain.mode && known[i].uid == plain.uid && known[i].gid == plain.gid) {
            stored->copy = known[i].copy;
            return 0;
        }
    }
    struct short_name path = batch_copy_path(stored->copy);
    if (mkdirat(builder->batches->dir, path.text, has_xattrs ? 0700 : plain.mode) < 0)
        return -errno;
    autoclose int copy = file_open_beneath(builder->batches->dir, path.text, O_PATH, 0, 0);
    if (!has_xattrs)
        buffer_append(&builder->plain_dirs, &plain, sizeof plain);
    return copy < 0 ? copy : copy_attributes(fd, copy, st, plain.mode, has_xattrs);
}

int builder_copy(struct builder *builder, int fd, const struct stat *st, struct stored_file *stored)
{
    if (S_ISDIR(st->st_mode))
        return copy_directory(builder, fd, st, stored);
    int dir = builder->batches->dir;
    struct short_name path = batch_copy_path(stored->copy);
    if (S_ISLNK(st->st_mode)) {
        autobuffer struct buffer target = {0};
        return content_read_link(fd, &target)
                   ?: symlinkat(target.data, dir, path.text) < 0 ? -errno
                                                                 : 0;
    }
    mode_t mode = content_mode_of_copy(fd, st);
    bool has_xattrs = flistxattr(fd, NULL, 0) > 0;
    autoclose int copy =
        openat(dir, path.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, has_xattrs ? 0600 : mode);
    int result = copy < 0 ? -errno : file_copy(fd, copy);
    /* The original may have grown or shrunk, or be one of those whose size says nothing. */
    struct stat made;
    if (result < 0 || fstat(copy, &made) < 0)
        return result ?: -errno;
    stored->size = (uint64_t)made.st_size;
    return copy_attributes(fd, copy, st, mode, has_xattrs);
}

int builder_link(const struct builder *builder, int fd, const struct stored_file *stored)
{
    return linkat(AT_FDCWD, file_fd_path(fd).text, builder->batches->dir,
                  batch_copy_path(stored->copy).text, AT_SYMLINK_FOLLOW) < 0
               ? -errno
               : 0;
}

static int by_name(const void *a, const void *b, void *dir)
{
    return strcmp(new_dir_name(dir, a), new_dir_name(dir, b));
}

static void encode(const struct new_dir *dir, struct buffer *out)
{
    struct stored_listing head = {0};
    autobuffer struct buffer names = {0};
    buffer_append(out, &head, sizeof head);
    for (size_t i = 0; i < new_dir_count(dir); i++) {
        const struct new_file *file = new_dir_file(dir, i);
        if (file->is_dropped)
            continue;
        struct stored_file stored = file->stored;
        stored.name = (uint32_t)names.length;
        buffer_append(&names, new_dir_name(dir, file), strlen(new_dir_name(dir, file)) + 1);
        buffer_append(out, &stored, sizeof stored);
        head.count++;
    }
    buffer_append(&names, (char[8]){0}, 8 - names.length % 8);
    out->failed |= names.failed || out->length + names.length > UINT32_MAX;
    buffer_append(out, names.data, names.length);
    head.size = (uint32_t)out->length;
    if (!out->failed)
        memcpy(out->data, &head, sizeof head);
}

static int add_listing(struct builder *builder, struct new_dir *dir, struct batch_ref *out)
{
    int result = 0;
    for (size_t i = 0; result == 0 && i < new_dir_count(dir); i++) {
        struct new_file *file = new_dir_file(dir, i);
        if (file->dir && !file->is_dropped && stored_is_dir(&file->stored))
            result = add_listing(builder, file->dir, &file->stored.listing);
    }
    if (new_dir_count(dir))
        qsort_r(dir->files.data, new_dir_count(dir), sizeof(struct new_file), by_name, dir);
    autobuffer struct buffer bytes = {0};
    encode(dir, &bytes);
    if (result < 0 || bytes.failed)
        return result ?: -ENOMEM;
    for (size_t i = 0; i < BUILDER_MODELS; i++) {
        const struct stored_listing *model;
        *out = dir->models[i];
        if (out->batch && batches_listing(builder->batches, *out, &model) == 0 &&
            model->size == bytes.length && memcmp(model, bytes.data, bytes.length) == 0)
            return 0;
    }
    if ((result = make_batch(builder)) < 0)
        return result;
    *out = (struct batch_ref){builder->batch, (uint32_t)(builder->listings.length / 8)};
    buffer_append(&builder->listings, bytes.data, bytes.length);
    return builder->listings.failed ? -ENOMEM : 0;
}

int builder_add_tree(struct builder *builder, struct new_file *root,
                     const struct batch_ref models[BUILDER_MODELS], struct batch_ref *out)
{
    struct new_file top = {.dir = calloc(1, sizeof *top.dir)};
    int result = root->dir ? add_listing(builder, root->dir, &root->stored.listing) : 0;
    if (result == 0 && top.dir && new_dir_add(top.dir, "", &root->stored)) {
        memcpy(top.dir->models, models, sizeof top.dir->models);
        result = add_listing(builder, top.dir, out);
    } else {
        result = result ?: -ENOMEM;
    }
    new_file_free(&top);
    return result;
}

int builder_finish(struct builder *builder)
{
    if (!builder->listings.length)
        return 0;
    autoclose int fd =
        openat(builder->batches->dir, batch_path(builder->batch, BATCH_LISTINGS).text,
               O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444);
    int result =
        fd < 0 ? -errno : file_write_all(fd, builder->listings.data, builder->listings.length);
    builder->is_stored = result == 0;
    return result;
}
