/* mount.fuse.sbxfs: its command line, which is the one that mount(8) gives every helper. */
#include <getopt.h>
#include <stdio.h>
#include <sys/mount.h>

#include "helper.h"

static const char help[] =
    "usage: mount.fuse.sbxfs POLICY|SOURCEDIR DIR [-sfnvrw] [-N NAMESPACE] [-o OPTIONS]\n"
    "\n"
    "Mounts a session's view of a workspace on DIR. Unmount it with umount, or as an\n"
    "ordinary user with fusermount3 -u.\n"
    "\n"
    "  -o OPTIONS    session=NAME, profile=NAME, allow=/a:/b=read, draft, pin,\n"
    "                state=DIR, ro, noexec, nogit, allow_other, and the generic\n"
    "                options of mount(8)\n"
    "  -r, -w        the same as -o ro and -o rw\n"
    "  -f            check everything, and mount nothing\n"
    "  -s            pass over unknown options\n"
    "  -v            say what was mounted\n"
    "  -N NAMESPACE  mount in the mount namespace of this process id or file\n"
    "\n"
    "The manual is mount.fuse.sbxfs(8).\n";

enum {
    PRINTED = -1 /* help or the version */
};

static int usage_error(const char *problem, const char *word)
{
    report("%s%s; see mount.fuse.sbxfs --help", problem, word);
    return MOUNT_USAGE;
}

/* Collects the text of the options, because -s may come after them. */
static int read_flags(int argc, char **argv, struct mount_arguments *args, struct buffer *options,
                      bool *sloppy)
{
    static const struct option long_flags[] = {
        {"help", no_argument, NULL, 'h'}, {"version", no_argument, NULL, 'V'}, {0}};
    /* The dash keeps the words in order, whatever POSIXLY_CORRECT says. */
    const char *operands[3] = {NULL};
    size_t count = 0;
    for (int flag; (flag = getopt_long(argc, argv, "-:o:rwfsnvt:N:hV", long_flags, NULL)) != -1;) {
        if (flag == 1 && count < ARRAY_SIZE(operands))
            operands[count++] = optarg;
        if (flag == 'o' || flag == 'r' || flag == 'w')
            buffer_printf(options, ",%s", flag == 'o' ? optarg : flag == 'r' ? "ro" : "rw");
        if (flag == 'N')
            args->namespace = optarg;
        args->dry_run |= flag == 'f';
        args->verbose |= flag == 'v';
        *sloppy |= flag == 's';
        if (flag == 'h' || flag == 'V') {
            fputs(flag == 'h' ? help : PACKAGE_STRING "\n", stdout);
            return PRINTED;
        }
        if (flag == '?' || flag == ':')
            return usage_error(flag == '?' ? "unknown option " : "a value must follow ",
                               optopt ? (char[]){'-', (char)optopt, '\0'} : argv[optind - 1]);
    }
    while (optind < argc && count < ARRAY_SIZE(operands))
        operands[count++] = argv[optind++];
    if (count > 2)
        return usage_error("unexpected argument ", operands[2]);
    args->source = operands[0];
    args->dir = operands[1];
    return count == 2 ? 0 : usage_error("name a policy or directory, and where to mount it", "");
}

int main(int argc, char **argv)
{
    struct mount_arguments args = {0};
    autobuffer struct buffer options = {0};
    bool sloppy = false;
    int code = read_flags(argc, argv, &args, &options, &sloppy);
    if (code != 0)
        return code == PRINTED ? 0 : code;
    struct error err;
    if (options.failed) {
        error_system(&err, ENOMEM, "cannot read the options");
        code = MOUNT_SYSTEM_ERROR;
    } else if (mount_options_parse(&args.options, options.length ? options.data : "", sloppy,
                                   &err) < 0) {
        code = MOUNT_USAGE;
    } else {
        code = args.options.flags & MS_REMOUNT ? helper_remount(&args, &err)
                                               : helper_mount(&args, &err);
    }
    if (code != 0 && err.code[0])
        report("%s (%s)", err.message, err.code);
    else if (code != 0)
        report("%s", err.message);
    mount_options_free(&args.options);
    return code;
}
