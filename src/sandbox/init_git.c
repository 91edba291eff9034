/*
 * Has the session's ~/.gitconfig include the owner's settings. The rest of that file is the
 * session's, and comes later, so it wins. This runs in the sandbox with the command's rights.
 */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "sandbox/protocol.h"

#define NAME ".gitconfig"
#define LOCK NAME ".lock" /* git's own */

static const char include[] = "[include]\n\tpath = " INSIDE_GIT_CONFIG "\n";
static const char byte_order_mark[] = "\xef\xbb\xbf";

static bool add_include(int home)
{
    autobuffer struct buffer text = {0};
    autoclose int old = openat(home, NAME, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat st = {.st_mode = 0644};
    if (old < 0
            ? errno != ENOENT
            : fstat(old, &st) < 0 || !S_ISREG(st.st_mode) || file_read_all(old, 1 << 20, &text) < 0)
        return false;
    /* An empty one may be another run's mount point, which a rename would take from it. */
    if (old >= 0 && !text.length)
        return false;
    if (text.length && strstr(text.data, INSIDE_GIT_CONFIG))
        return true;
    if (text.length && strncmp(text.data, byte_order_mark, strlen(byte_order_mark)) == 0)
        buffer_consume(&text, strlen(byte_order_mark));
    autoclose int fd =
        openat(home, LOCK, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, st.st_mode & 0777);
    if (fd < 0)
        return false;
    /* Another run may have written it before the lock was taken. */
    struct stat now = {0};
    fstatat(home, NAME, &now, AT_SYMLINK_NOFOLLOW);
    bool done = now.st_ino == st.st_ino && file_write_all(fd, include, strlen(include)) == 0 &&
                file_write_all(fd, text.data, text.length) == 0 &&
                renameat(home, LOCK, home, NAME) == 0;
    if (!done)
        unlinkat(home, LOCK, 0);
    return done;
}

void init_git_settings(bool has_own_gitconfig)
{
    autoclose int home = open(getenv("HOME") ?: "", O_PATH | O_DIRECTORY | O_CLOEXEC);
    const char *global = getenv("GIT_CONFIG_GLOBAL");
    if (global && strcmp(global, "/dev/null") == 0)
        return;
    if (!has_own_gitconfig || global || !add_include(home))
        setenv("GIT_CONFIG_SYSTEM", INSIDE_GIT_FALLBACK, 0);
}
