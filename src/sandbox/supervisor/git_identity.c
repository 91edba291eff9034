/* The owner's name and address, from the part of git's configuration that a sandbox lacks. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/path.h"
#include "base/program.h"
#include "git/format.h"
#include "git/run.h"
#include "sandbox/supervisor/sandbox.h"

enum {
    CONFIG_MAX = 1 << 20,
    TIMEOUT_MS = 5000, /* a session can leave a named pipe where git reads, as .git/HEAD */
};

struct git_identity {
    struct buffer *out;
    bool includes;
};

static void on_setting(void *context, const char *section, const char *key, const char *value)
{
    struct git_identity *identity = context;
    identity->includes |= text_starts_with(section, "include");
    bool is_person = strcmp(section, "user") == 0 || strcmp(section, "author") == 0 ||
                     strcmp(section, "committer") == 0;
    if (!is_person || (strcmp(key, "name") != 0 && strcmp(key, "email") != 0))
        return;
    buffer_printf(identity->out, "[%s]\n\t%s = \"", section, key);
    for (; *value; value++)
        buffer_printf(identity->out, "%s%c", strchr("\"\\\n", *value) ? "\\" : "",
                      *value == '\n' ? 'n' : *value);
    buffer_puts(identity->out, "\"\n");
}

static void read_config(struct git_identity *identity, const char *dir, const char *name)
{
    autofree char *path = dir && *dir ? path_join(dir, name) : NULL;
    autobuffer struct buffer text = {0};
    if (path && file_read(AT_FDCWD, path, CONFIG_MAX, &text) == 0 && text.length)
        git_config_each(text.data, text.length, on_setting, identity);
}

/*
 * Conditional includes take git itself. It starts in the built-in policy's directory, whose git
 * settings no session can change, and else in none that a session could have made.
 */
static void ask_git(const struct sandbox *box, struct git_identity *identity)
{
    const struct launch_spec *spec = &box->spec;
    autofree char *git = program_find_host("git");
    autobuffer struct buffer text = {0};
    struct git_command command = {
        .dir = spec->builtin && spec->mounts.count ? spec->mounts.items[0] : "/",
        .program = git,
        .output = &text,
        .timeout_ms = TIMEOUT_MS,
    };
    const char *words[] = {"config", "--global", "--includes", "--null", "--list", NULL};
    /* What git has listed before it fails still counts. */
    if (!git || (git_run(&command, words, NULL) < 0 && !text.length))
        return;
    for (size_t at = 0; at < text.length;) {
        char *value = text.data + at;
        at += strlen(value) + 1;
        char *key = strsep(&value, "\n");
        const char *section = strsep(&key, ".");
        if (key && value)
            on_setting(identity, section, key, value);
    }
}

static void add_identity(const struct sandbox *box, struct buffer *out)
{
    struct git_identity identity = {out};
    const char *only = getenv("GIT_CONFIG_GLOBAL"), *xdg = getenv("XDG_CONFIG_HOME");
    if (only) {
        read_config(&identity, only, "");
    } else {
        if (xdg && *xdg)
            read_config(&identity, xdg, "git/config");
        else
            read_config(&identity, getenv("HOME"), ".config/git/config");
        read_config(&identity, getenv("HOME"), ".gitconfig");
    }
    if (identity.includes)
        ask_git(box, &identity);
}

/*
 * The system's level is git's lowest, so a repository's own identity still wins. Git's distrust of
 * other users' repositories protects nothing in here, and would stop a profile's `user`.
 */
void sandbox_add_git_config(struct sandbox *box)
{
    static const char path[] = "/etc/gitconfig";
    autobuffer struct buffer text = {0};
    struct stat st;
    if (stat(path, &st) == 0 && st.st_mode & S_IROTH && !sandbox_masks(box, path) &&
        file_read(AT_FDCWD, path, CONFIG_MAX, &text) < 0)
        buffer_free(&text);
    buffer_puts(&text, "\n[safe]\n\tdirectory = *\n");
    if (box->spec.workspace)
        add_identity(box, &text);
    sandbox_add(box, "--perms", "0644", "--file", sandbox_pass_data(box, &text).text, path);
}
