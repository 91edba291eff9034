/* sbxfs put and sbxfs export: handing files back from inside a run. */
#include "cli/commands.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file_copy.h"
#include "base/path.h"
#include "cli/box/progress.h"
#include "cli/box/roundtrip.h"
#include "cli/workspace/output.h"
#include "ipc/inside.h"
#include "sidecar/box/names.h"

static int refuse_outside(const struct arguments *args)
{
    report("%s works inside a run; try: sbxfs run --out DIR -- sbxfs %s ...", args->command->name,
           args->command->name);
    return EXIT_REFUSED;
}

static int explain_failure(const char *path, const char *file, int failure, struct error *err)
{
    autofree char *denial = failure == -EDQUOT && file ? inside_last_denial(file) : NULL;
    if (denial)
        return error_set(err, failure, "cannot put %s in the outbox: %s", path, denial);
    return error_system(err, failure, "cannot put %s in the outbox", path);
}

static int put_file(int outbox, const char *path, const char *name, struct error *err)
{
    struct stat st;
    autoclose int from =
        strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (from < 0 || fstat(from, &st) < 0)
        return error_system(err, errno, "cannot read %s", path);
    if (S_ISDIR(st.st_mode))
        return error_set(err, EISDIR, "%s is a directory; copy it with cp -r into $SBXFS_OUTBOX",
                         path);
    autofree char *file = NULL;
    int to = name_create(outbox, name, 0666, &file);
    if (to < 0)
        return explain_failure(path, file, to, err);
    int64_t copied = file_copy_stream(from, to, UINT64_MAX, NULL, NULL);
    int result = copied < 0 ? (int)copied : 0;
    if (close(to) < 0 && result == 0)
        result = -errno;
    if (result < 0) {
        unlinkat(outbox, file, 0);
        return explain_failure(path, file, result, err);
    }
    if (strcmp(file, name) != 0)
        report("the outbox has a %s already, so this one is %s", name, file);
    return 0;
}

static int put_main(const struct arguments *args)
{
    const char *name = arguments_get(args, "name"), *path = getenv("SBXFS_OUTBOX");
    if (name && (args->operand_count > 1 || !*name || strchr(name, '/') || path_is_dot(name)))
        return command_usage_error(args, "--name takes a name without slashes, for one file");
    for (int i = 0; !name && i < args->operand_count; i++)
        if (strcmp(args->operands[i], "-") == 0)
            return command_usage_error(args, "standard input needs a --name");
    if (!path || !*path)
        return refuse_outside(args);
    struct error err;
    autoclose int outbox = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (outbox < 0) {
        error_system(&err, errno, "cannot open the outbox %s", path);
        return command_fail(&err);
    }
    int code = 0;
    for (char **file = args->operands; *file; file++)
        if (put_file(outbox, *file, name ? name : path_name(*file), &err) < 0)
            code = command_fail(&err);
    return code;
}

static json_t *export_request(const struct arguments *args, struct error *err)
{
    autojson json_t *paths = args->operand_count ? json_array() : NULL;
    for (char **each = args->operands; *each; each++) {
        autofree char *path = path_absolute(*each);
        if (json_array_append_new(paths, json_string(path)) < 0) {
            error_set(err, EILSEQ, "cannot name %s in a request; copy it with sbxfs put", *each);
            return NULL;
        }
    }
    json_t *request = json_pack("{s:s, s:O*}", "op", "outbox.export", "paths", paths);
    if (!request)
        error_system(err, ENOMEM, "cannot export");
    return request;
}

static void print_artifacts(const json_t *result)
{
    roundtrip_report_skipped(result);
    size_t i;
    json_t *item;
    json_array_foreach (json_object_get(result, "items"), i, item)
        output_line("%s  %10s  %s", output_text(item, "id"),
                    progress_size((uint64_t)json_get_integer(item, "size")).text,
                    output_text(item, "name"));
}

static int export_main(const struct arguments *args)
{
    if (!inside_sandbox())
        return refuse_outside(args);
    struct error err;
    autojson json_t *request = export_request(args, &err);
    autojson json_t *result = request ? inside_request(request, &err) : NULL;
    if (!result)
        return command_fail(&err);
    if (arguments_get(args, "json"))
        output_json(result);
    else
        print_artifacts(result);
    return 0;
}

static const struct command put_command = {
    .name = "put",
    .operands = "FILE...",
    .summary = "copy files to the run's outbox",
    .details = "Nothing is overwritten: a name that is in use gets a number. A FILE of - is\n"
               "standard input. See sbxfs-boxes(7).",
    .flags = (const struct flag[]){{"name", 0, "NAME", "the file's name in the outbox"}, {NULL}},
    .min_operands = 1,
    .max_operands = -1,
    .main = put_main,
};

static const struct command export_command = {
    .name = "export",
    .operands = "[PATH]...",
    .summary = "offer the outbox, or the named files, to whoever started the run",
    .details = "It takes a snapshot of each file, and lists all that has not been taken yet.\n"
               "A PATH may lie in the outbox or in the workspace. See sbxfs-boxes(7).",
    .flags = (const struct flag[]){FLAG_JSON, {NULL}},
    .max_operands = -1,
    .main = export_main,
};

const struct command *const box_commands[] = {&put_command, &export_command, NULL};
