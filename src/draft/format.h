/*
 * What a draft stores for one mount; sbxfs-drafts(7) describes it. The layer writes it, and
 * `diff`, `apply` and `discard` read and prune it. Failure is a negative errno value.
 */
#pragma once

#include <sys/stat.h>

#include "base/buffer.h"
#include "base/error.h"
#include "draft/checksum.h"

#define FORMAT_MANIFEST "draft"  /* the version, and what this is a draft of */
#define FORMAT_TREE "tree"       /* what the session made or changed, under the names it sees */
#define FORMAT_BASE "base"       /* an origin for each host path that it touched */
#define FORMAT_LINKS "links"     /* the state of host files that have several names */
#define FORMAT_WORK "work"       /* copies that are not in place yet */
#define FORMAT_INTENT "intent"   /* how to complete a change of several steps */
#define FORMAT_CHANGED "changed" /* exists from a change until all is applied or discarded */
#define FORMAT_HELD "held"       /* exists while `apply` or `discard` is under way */
#define FORMAT_PIN "pin"         /* names the snapshot that the layer lies over, if there is one */
#define FORMAT_PIN_NEXT "pin.next" /* waits until the session's other layers have theirs */
#define FORMAT_SAVED "saved"     /* exists while the layer is as the last checkpoint has seen it */
#define FORMAT_PACKS "packs"     /* in a fork: what fills its deferred directories */
#define FORMAT_LINKS_COPY "copy" /* in a folder of `links`: the copy that all the names share */
#define FORMAT_XATTR_PREFIX "user.sbxfs."

enum {
    FORMAT_VERSION = 2,
    FORMAT_VERSION_PINS = 2,      /* an older layer is never pinned */
    FORMAT_CONTENT_MAX = 4 << 20, /* an origin keeps no more content than this */
    ORIGIN_REMOVED = 0,           /* a serial that no tag has */
};

/* A removed name. No session can make a set-id file, so none can forge or collide with one. */
#define WHITEOUT_MODE (S_IFIFO | S_ISUID)

static inline bool format_is_whiteout(mode_t mode)
{
    return (mode & (S_IFMT | S_ISUID)) == WHITEOUT_MODE;
}

/* The folders of one layer. */
struct folders {
    int top, tree, base, links, work;
};

/* Takes over `top`. With `make`, that is empty and the folders are made in it. */
must_check int folders_open(int top, struct folders *folders, bool make);
void folders_close(struct folders *folders);

/* A full disk or a kill leaves the old content. */
must_check int format_replace_file(int dir, const char *name, const struct buffer *content);

struct manifest {
    char *mount_path;
    char *host_dir;
    uint64_t version;
};

/* -ENOENT if the layer was never completely made. `dir` names `top` in messages. */
must_check int manifest_read(int top, const char *dir, struct manifest *out, struct error *err);
must_check int manifest_write(int top, const char *mount_path, const char *host_dir);
/* For a layer that takes over from another, and so keeps its version. */
must_check int manifest_copy(int top, const struct manifest *manifest);
void manifest_free(struct manifest *manifest);

/*
 * What ties a copy in the tree to its origin. A directory without one shows the host's directory
 * that would be in its place, unless that has a record: then the session has moved or removed it.
 */
struct tag {
    uint64_t key;    /* origin_key() of the host path */
    uint64_t serial; /* tells it from a later origin of the same path */
};

struct short_name {
    char text[64];
};

/* For a file or directory. `fd` may be O_PATH; `name` is "" or an entry of it. -ENODATA if none. */
must_check int tag_read(int fd, const char *name, struct tag *tag);
must_check int tag_write(int fd, struct tag tag);
must_check int tag_remove(int fd, struct tag tag);
/*
 * Other types cannot have attributes. Their tags go by inode number, and a link in `links` keeps
 * that number from being used again: it adds one to st_nlink.
 */
must_check int tag_read_by_inode(int links, const struct stat *st, struct tag *tag);
must_check int tag_write_by_inode(int links, int dir, const char *name, struct tag tag);
/* The name of that link. */
struct short_name tag_link_name(uint64_t ino);
/* Whether this name in `links` is one that the above makes. */
bool format_is_tag_by_inode(const char *name);

/* A host file as it was when the session first changed, replaced or removed it. */
struct origin {
    uint64_t serial; /* ORIGIN_REMOVED for a directory that the session emptied and removed */
    uint64_t mode, uid, gid, nlink;
    uint64_t dev; /* 0 for the device of the source's root, whose number a reboot may change */
    uint64_t ino; /* 0 for a directory whose place the session filled with one of its own */
    uint64_t birth_ns;
    uint64_t size, mtime_ns, ctime_ns;
    uint64_t kept; /* 1 if `size` bytes of content, or of a symlink's target, are stored */
    struct checksum checksum; /* of a file's content that is not stored, if it is known */
    char *path;               /* on the host, relative to the source */
};

uint64_t origin_key(const char *path);
struct short_name origin_name(uint64_t key);
/* All but `serial`, `kept`, `checksum` and `path`, from the host's file `fd`. */
must_check int origin_stamp(struct origin *origin, int fd, dev_t root_dev);
/* With `kept`, `content` has `size` bytes. */
must_check int origin_write(int base, const struct origin *origin, const void *content);
/* The caller frees origin->path. `content` may be NULL. A damaged record is -ENOENT. */
must_check int origin_read(int base, uint64_t key, struct origin *origin, struct buffer *content);
/* The parser behind it: the offset of the content, or -EINVAL. */
must_check ssize_t origin_parse(const char *data, size_t length, struct origin *origin);
/* The folder in `links` for a host file with several names. */
struct short_name origin_links_name(const struct origin *origin);

static inline uint64_t time_ns(struct timespec time)
{
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}
