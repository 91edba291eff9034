/* sbxfs open: a bare mount of a draft, made safer for the host's programs. */
#include <string.h>
#include <sys/stat.h>

#include "base/dir.h"
#include "base/file.h"
#include "base/mountinfo.h"
#include "base/path.h"
#include "base/program.h"
#include "base/shell.h"
#include "base/spawn.h"
#include "cli/draft/commands.h"
#include "draft/review/show/entry.h"
#include "ipc/client.h"
#include "ipc/daemon_client.h"
#include "ipc/layout.h"

enum {
    DESCRIPTION_MAX = 64 << 20
};

struct opening {
    const struct workspace *workspace;
    const char *session;
    bool trust;
    char *dir;     /* a real path */
    bool made_dir; /* by this command */
};

static int check_has_draft(struct client *client, const char *session, struct error *err)
{
    json_t *request = json_pack("{ss ss}", "op", "session.list", "session", session);
    autojson json_t *list = client_call_afresh(client, request, err);
    if (!list)
        return error_value(err->number);
    if (json_get_bool(json_array_get(json_object_get(list, "items"), 0), "draft"))
        return 0;
    return error_set(err, EINVAL, "session %s has no draft: its changes are in the source itself",
                     session);
}

static int make_dir(struct opening *opening, const char *given, struct error *err)
{
    autofree char *own =
        given ? NULL
              : text_format("%s/" LAYOUT_OPEN "/%s", opening->workspace->dir, opening->session);
    const char *dir = given ?: own;
    if (!dir)
        return error_system(err, ENOMEM, "cannot open the draft");
    opening->made_dir = access(dir, F_OK) < 0;
    int result = opening->made_dir && *dir ? file_make_dirs(dir, 0700) : 0;
    if (result < 0 || !(opening->dir = realpath(dir, NULL)))
        return error_system(err, result ?: errno, "cannot mount on %s", dir);
    return 0;
}

static int is_workspace_mount(void *context, const struct mount_entry *entry)
{
    const struct opening *opening = context;
    return strcmp(entry->point, opening->dir) == 0 && strcmp(entry->type, SBXFS_MOUNT_TYPE) == 0 &&
           strcmp(entry->source, opening->workspace->origin) == 0;
}

/* 1 if the directory shows the draft already, as it was asked for; 0 if it is free. */
static int check_dir(struct opening *opening, struct error *err)
{
    const char *dir = opening->dir;
    if (mountinfo_each(is_workspace_mount, opening) <= 0)
        return dir_has_entries(AT_FDCWD, dir)
                   ? error_set(err, ENOTEMPTY, "cannot mount on %s: it is not empty", dir)
                   : 0;
    autofree char *path = path_join(dir, ".sbx/session");
    autobuffer struct buffer text = {0};
    struct stat st;
    int result = path ? file_read(AT_FDCWD, path, DESCRIPTION_MAX, &text) : -ENOMEM;
    if (result < 0 || stat(dir, &st) < 0)
        return error_system(err, result ?: errno, "cannot read the mount on %s", dir);
    autojson json_t *shown = json_loadb(text.data, text.length, 0, NULL);
    const char *name = json_get_string(shown, "name") ?: "";
    if (strcmp(name, opening->session) != 0)
        return error_set(err, EBUSY, "%s shows session %s; unmount it, or name another directory",
                         dir, name);
    if ((st.st_uid != DAEMON_FOREIGN_UID) != opening->trust)
        return error_set(
            err, EBUSY, "the draft is open at %s %s --trust; unmount it, or name another directory",
            dir, opening->trust ? "without" : "with");
    return 1;
}

/* The helper says itself why it fails. */
static int mount_draft(const struct opening *opening, struct error *err)
{
    autofree char *helper = program_find("mount.fuse.sbxfs", err);
    if (!helper)
        return -ENOENT;
    char options[NAME_LIMIT + 64];
    snprintf(options, sizeof options, "session=%s,draft%s", opening->session,
             opening->trust ? "" : ",noexec,nogit");
    char *argv[] = {helper, opening->workspace->given, opening->dir, "-o", options, NULL};
    int status = spawn_wait(spawn_start(&(struct spawn){argv, .may_mount = true}), 0);
    if (status < 0)
        return error_system(err, status, "cannot run %s", helper);
    return status ? error_set(err, EIO, "the draft of session %s was not opened", opening->session)
                  : 0;
}

static void announce(const struct opening *opening, bool json)
{
    autobuffer struct buffer unmount = {0};
    buffer_puts(&unmount, geteuid() == 0 ? "umount " : "fusermount3 -u ");
    shell_quote(&unmount, opening->dir);
    if (json) {
        autojson json_t *top =
            json_pack("{ss so sb so}", "session", opening->session, "dir", json_text(opening->dir),
                      "trust", opening->trust, "unmount", json_text(unmount.data));
        output_print_json(stdout, top);
        return;
    }
    autofree char *dir = text_escape(opening->dir);
    puts(dir ?: "");
    fflush(stdout);
    report(opening->trust ? "git and other programs can run what the job wrote there"
                          : "a job wrote these files, so do not let your editor trust the folder");
    report("to unmount it, run: %s", unmount.data ?: "umount");
}

int open_main(const struct arguments *args)
{
    struct opening opening = {.session = args->operands[0], .trust = arguments_get(args, "trust")};
    if (!text_is_name(opening.session))
        return command_usage_error(args, "a session's name is " NAME_RULE ", unlike \"%s\"",
                                   opening.session);
    struct error err;
    autoclient struct client *client = client_open_policy(arguments_get(args, "policy"), &err);
    if (!client)
        return command_fail(&err);
    opening.workspace = client_workspace(client);
    int result = check_has_draft(client, opening.session, &err);
    result = result ?: make_dir(&opening, args->operands[1], &err);
    result = result ?: check_dir(&opening, &err) ?: mount_draft(&opening, &err);
    if (result >= 0)
        announce(&opening, arguments_get(args, "json"));
    else if (opening.made_dir && opening.dir)
        rmdir(opening.dir);
    free(opening.dir);
    return result < 0 ? command_fail(&err) : 0;
}
