/*
 * Git's settings in a sandbox: the host's, written anew without credentials.
 *
 * Each level stays what it is, so a repository's own setting wins as it does outside. The system's
 * becomes /etc/gitconfig. The owner's becomes INSIDE_GIT_CONFIG, which sbxfs-init has the session's
 * own ~/.gitconfig include, as that is the one file that every git reads. Conditional includes stay
 * conditional, so no git runs here, and no file of a repository is read.
 */
#include <string.h>
#include <sys/stat.h>

#include "base/number.h"
#include "base/path.h"
#include "sandbox/supervisor/git_internal.h"

#define SYSTEM_CONFIG "/etc/gitconfig"

enum {
    FILES_MAX = 32, /* that are added for includes and settings; each takes a descriptor */
    VARIABLES_MAX = 1000,
};

void git_put(struct buffer *out, const char *section, const char *subsection, const char *key,
             const char *value)
{
    git_config_append(out, &(struct git_entry){section, subsection, key, value});
}

static void add_file(struct sandbox *box, const char *path, const struct buffer *text)
{
    sandbox_add(box, "--perms", "0644", "--file", sandbox_pass_data(box, text).text, path);
}

int git_add_copy(struct translation *all, const struct buffer *text, struct copy_path *path)
{
    if (all->files == FILES_MAX)
        return -EMFILE;
    snprintf(path->text, sizeof path->text, INSIDE_GIT "/%u", ++all->files);
    add_file(all->box, path->text, text);
    return 0;
}

void git_note_unusable(const struct config_file *file, const char *path, int result)
{
    autofree char *advice =
        result == -EFBIG || result == -EXDEV ? host_file_advice(file->all->box, path) : NULL;
    const char *why = result == -EXDEV    ? "settings that a session can change name it"
                      : result == -EFBIG  ? "it is larger than 1 MiB"
                      : result == -EMFILE ? "your settings name too many files"
                                          : host_file_problem(result);
    NOTE(file->all->box, always, "git in the sandbox goes without %s: %s%s%s", path, why,
         advice ? "; if the job may see it, " : "", advice ?: "");
}

static void read_config_at(struct config_file file, const char *dir, const char *name)
{
    autofree char *path = dir && *dir == '/' ? path_join(dir, name) : NULL;
    if (path)
        git_read_config(file, path);
}

static void read_system(struct config_file file)
{
    const char *skips = getenv("GIT_CONFIG_NOSYSTEM"), *named = getenv("GIT_CONFIG_SYSTEM");
    struct stat st;
    file.is_system = true;
    if (skips && git_is_true(skips))
        return;
    if (named)
        read_config_at(file, named, "");
    else if (stat(SYSTEM_CONFIG, &st) == 0 && st.st_mode & S_IROTH)
        git_read_config(file, SYSTEM_CONFIG);
}

/* The lists that git reads where no setting names one. */
static void add_default_list(struct config_file file, const char *dir, const char *name,
                             const char *key)
{
    autofree char *path = dir && *dir == '/' ? path_join(dir, name) : NULL;
    if (path && access(path, F_OK) == 0)
        git_take_path(&file, &(struct git_entry){"core", NULL, key, path}, GIT_LIST);
}

static void read_personal(struct config_file file)
{
    const char *only = getenv("GIT_CONFIG_GLOBAL"), *xdg = getenv("XDG_CONFIG_HOME");
    autofree char *dir = xdg && *xdg ? path_join(xdg, "git") : host_file_expand("~/.config/git");
    autobuffer struct buffer text = {0};
    struct config_file body = file;
    body.out = &text;
    if (only) {
        read_config_at(body, only, "");
    } else {
        read_config_at(body, dir, "config");
        read_config_at(body, getenv("HOME"), ".gitconfig");
    }
    if (!file.all->has_ignore)
        add_default_list(file, dir, "ignore", "excludesFile");
    if (!file.all->has_attributes)
        add_default_list(file, dir, "attributes", "attributesFile");
    buffer_append(file.out, text.data, text.length);
    file.out->failed |= text.failed;
}

static const char *numbered_variable(const char *prefix, int number)
{
    char name[40];
    snprintf(name, sizeof name, "%s%d", prefix, number);
    return getenv(name);
}

/* GIT_CONFIG_COUNT and its pairs, which rank above a repository's settings. */
static void read_variables(struct config_file file)
{
    int count = number_parse_int(getenv("GIT_CONFIG_COUNT") ?: "0");
    for (int i = 0; i < count && i < VARIABLES_MAX; i++) {
        const char *value = numbered_variable("GIT_CONFIG_VALUE_", i);
        autofree char *name = strdup(numbered_variable("GIT_CONFIG_KEY_", i) ?: "");
        char *first = name ? strchr(name, '.') : NULL, *last = name ? strrchr(name, '.') : NULL;
        if (!value || !first || strchr(name, '\n'))
            continue;
        /* Reading it back as a file would have it checks the name, and lowers its case. */
        autobuffer struct buffer text = {0};
        *first = *last = '\0';
        git_put(&text, name, first == last ? NULL : first + 1, last + 1, value);
        file.out->failed |=
            text.failed || git_config_entries(text.data, text.length, git_take_entry, &file) < 0;
    }
}

static void add_variables(struct translation *all)
{
    struct sandbox *box = all->box;
    autobuffer struct buffer text = {0};
    if (!sandbox_getenv(box, "GIT_CONFIG_COUNT"))
        read_variables((struct config_file){all, &text});
    if (!text.length && !text.failed)
        return;
    git_end_signing(all, &text);
    add_file(box, INSIDE_GIT "/environment", &text);
    sandbox_setenv(box, "GIT_CONFIG_COUNT=1");
    sandbox_setenv(box, "GIT_CONFIG_KEY_0=include.path");
    sandbox_setenv(box, "GIT_CONFIG_VALUE_0=" INSIDE_GIT "/environment");
}

static void add_personal(struct translation *all)
{
    autobuffer struct buffer text = {0};
    struct config_file file = {all, &text};
    /* A git from another prefix does not read /etc/gitconfig. */
    git_put(&text, "safe", NULL, "directory", "*");
    read_personal(file);
    git_end_signing(all, &text);
    add_file(all->box, INSIDE_GIT_CONFIG, &text);
    add_variables(all);
}

static void add_system_attributes(struct sandbox *box)
{
    static const char path[] = "/etc/gitattributes";
    autobuffer struct buffer text = {0};
    struct stat st;
    if (stat(path, &st) == 0 && st.st_mode & S_IROTH && !sandbox_masks(box, path) &&
        host_file_read_unchecked(path, FILE_SIZE_MAX, &text) == 0)
        add_file(box, path, &text);
}

void sandbox_add_git_config(struct sandbox *box)
{
    struct translation all = {box};
    autobuffer struct buffer text = {0}, both = {0};
    sandbox_add(box, "--dir", INSIDE_DIR, "--dir", INSIDE_GIT);
    read_system((struct config_file){&all, &text});
    add_system_attributes(box);
    /* Distrust of other users' repositories protects nothing here, and stops a profile's `user`. */
    git_put(&text, "safe", NULL, "directory", "*");
    if (box->spec.workspace) {
        add_personal(&all);
        git_put(&both, "include", NULL, "path", SYSTEM_CONFIG);
        git_put(&both, "include", NULL, "path", INSIDE_GIT_CONFIG);
        add_file(box, INSIDE_GIT_FALLBACK, &both);
    }
    /* So a job that runs git with another HOME can still commit. */
    buffer_append(&text, all.identity.data, all.identity.length);
    add_file(box, SYSTEM_CONFIG, &text);
    box->spec.failed |= all.identity.failed || all.smudging.failed || all.required.failed;
    buffer_free(&all.identity);
    buffer_free(&all.smudging);
    buffer_free(&all.required);
}
