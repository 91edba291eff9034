/* Why a command did not start. */
#include <string.h>
#include <sys/stat.h>

#include "base/path.h"
#include "sandbox/supervisor/sandbox.h"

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

/* Most programs need what was installed beside them, so PREFIX/bin stands for PREFIX. */
static char *installation_of(const char *program)
{
    autofree char *dir = path_parent(program);
    autofree char *prefix = dir ? path_parent(dir) : NULL;
    if (!prefix)
        return NULL;
    const char *home = getenv("HOME") ?: "/";
    bool whole = (strcmp(path_name(dir), "bin") == 0 || strcmp(path_name(dir), "shims") == 0) &&
                 !path_below(home, prefix) && strcmp(path_name(prefix), ".local") != 0;
    return steal_pointer(whole ? &prefix : &dir);
}

static void advise(const struct sandbox *box, const char *program, struct buffer *out)
{
    autofree char *real = realpath(program, NULL);
    autofree char *named = installation_of(program), *target = real ? installation_of(real) : NULL;
    if (!named || !target)
        return;
    const char *dirs[] = {path_below(named, "/usr") ? NULL : named,
                          path_below(target, "/usr") || path_below(target, named) ? NULL : target};
    if (!dirs[0] && !dirs[1])
        return;
    buffer_printf(out, " in the sandbox; the host has it at %s: add", program);
    for (size_t i = 0; i < ARRAY_SIZE(dirs); i++)
        if (dirs[i])
            buffer_printf(out, "%s%s",
                          box->spec.builtin ? " --read "
                          : i && dirs[0]    ? " and "
                                            : " ",
                          dirs[i]);
    if (!box->spec.builtin)
        buffer_puts(out, " to `system` in the policy");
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
    autofree char *program =
        box->for_owner ? find_on_host(box, *report->text ? report->text : name) : NULL;
    if (program)
        advise(box, program, &text);
    snprintf(message, size, "%s", text.data ?: "");
    return EXIT_NOT_FOUND;
}
