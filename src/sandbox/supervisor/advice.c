/* Why a command did not start. */
#include <string.h>
#include <sys/stat.h>

#include "base/dir.h"
#include "base/path.h"
#include "sandbox/supervisor/sandbox.h"
#include "sandbox/toolchain.h"

/* A program in a source is absent because of a rule, and a hidden name must stay unconfirmed. */
static char *find_on_host(const struct sandbox *box, const char *name)
{
    autofree char *dirs = strdup(strchr(name, '/') ? "" : getenv("PATH") ?: "");
    for (char *rest = dirs, *dir; (dir = strsep(&rest, ":"));) {
        autofree char *path = *dir ? path_join(dir, name) : strdup(name);
        autofree char *real = path && *path == '/' ? realpath(path, NULL) : NULL;
        struct stat st;
        if (real && stat(real, &st) == 0 && S_ISREG(st.st_mode) && access(real, X_OK) == 0 &&
            !sandbox_masks(box, real) && !sandbox_masks(box, path))
            return steal_pointer(&path);
    }
    return NULL;
}

static const char *const usual_parts[] = {"bin",     "sbin",    "shims", "lib", "lib64",
                                          "libexec", "include", "share", "man"};

static bool has_only_usual_parts(const char *prefix)
{
    autodir struct dir listing = dir_open(AT_FDCWD, prefix);
    size_t entries = 0, usual = 0;
    EACH_DIR_ENTRY (entry, &listing) {
        entries++;
        for (size_t i = 0; i < ARRAY_SIZE(usual_parts); i++)
            usual += strcmp(entry->d_name, usual_parts[i]) == 0;
    }
    return entries == usual;
}

/* A tool keeps its user's tokens in that user's own directories, often beside its bin. */
static bool may_hold_tokens(const char *dir)
{
    struct stat st;
    if (preset_path_is_too_wide(dir) || stat(dir, &st) < 0)
        return true;
    return st.st_uid == geteuid() && !strstr(dir, "/node_modules/") && !has_only_usual_parts(dir);
}

static void suggest(struct launch_spec *advice, const char *path)
{
    for (size_t i = 0; path && i < advice->system.count; i++)
        if (path_below(path, advice->system.items[i]))
            return;
    if (path && !preset_path_is_system(path))
        launch_spec_add(advice, &advice->system, path);
}

/* Most programs need what was installed beside them, so PREFIX/bin stands for PREFIX. */
static void suggest_installation(struct launch_spec *advice, const char *program)
{
    autofree char *dir = path_parent(program);
    autofree char *prefix = dir ? path_parent(dir) : NULL;
    if (!prefix)
        return;
    if (strcmp(path_name(dir), "bin") != 0 && strcmp(path_name(dir), "shims") != 0) {
        suggest(advice, may_hold_tokens(dir) ? program : dir);
    } else if (preset_path_is_too_wide(prefix)) {
        suggest(advice, dir);
    } else if (!may_hold_tokens(prefix)) {
        suggest(advice, prefix);
    } else {
        for (size_t i = 0; i < ARRAY_SIZE(usual_parts); i++) {
            autofree char *part = path_join(prefix, usual_parts[i]);
            struct stat st;
            if (part && lstat(part, &st) == 0 && S_ISDIR(st.st_mode))
                suggest(advice, part);
        }
    }
}

static void advise(const struct sandbox *box, const char *program, struct buffer *out)
{
    autofree char *preset = toolchain_find_preset(&box->spec, program);
    autofree char *named = path_normalize(program), *real = realpath(program, NULL);
    autospec struct launch_spec advice = {0};
    if (named && real) {
        suggest_installation(&advice, named);
        suggest_installation(&advice, real);
    }
    if (!advice.system.count)
        return;
    buffer_printf(out, " in the sandbox; the host has it at %s: ", program);
    if (preset) {
        toolchain_advise(&box->spec, preset, out);
        return;
    }
    buffer_puts(out, "add");
    for (size_t i = 0; i < advice.system.count; i++)
        buffer_printf(out, "%s%s",
                      box->spec.builtin ? " --read "
                      : i               ? " and "
                                        : " ",
                      advice.system.items[i]);
    if (!box->spec.builtin)
        buffer_puts(out, " to `system` in the policy");
}

/*
 * For a path such as .venv/bin/python, a symlink to the host's interpreter. The advice rests on the
 * name alone, and so confirms no file.
 */
static void advise_by_name(const struct sandbox *box, const char *path, struct buffer *out)
{
    autofree char *preset = strchr(path, '/') && !preset_path_is_system(path)
                                ? toolchain_find_preset_by_name(&box->spec, path_name(path))
                                : NULL;
    if (!preset)
        return;
    buffer_puts(out, "; if it is a link to a toolchain on the host: ");
    toolchain_advise(&box->spec, preset, out);
}

int sandbox_explain_exec(const struct sandbox *box, const struct init_report *report, char *message,
                         size_t size)
{
    const char *name = box->spec.argv.items[0];
    if (report->value != ENOENT) {
        snprintf(message, size, "%s: cannot run it: %s", name, strerror(report->value));
        return report->value == ENOTDIR ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE;
    }
    autobuffer struct buffer text = {0};
    if (*report->text)
        buffer_printf(&text, "%s: its interpreter %s was not found", name, report->text);
    else
        buffer_printf(&text, "%s: command not found", name);
    const char *missing = *report->text ? report->text : name;
    autofree char *program = box->for_owner ? find_on_host(box, missing) : NULL;
    if (program)
        advise(box, program, &text);
    else if (box->for_owner)
        advise_by_name(box, missing, &text);
    snprintf(message, size, "%s", text.data ?: "");
    return EXIT_NOT_FOUND;
}
