#include "ipc/mount_options.h"

#include <string.h>
#include <sys/mount.h>

#include "base/text.h"

enum {
    ATIME_FLAGS = MS_NOATIME | MS_RELATIME | MS_STRICTATIME,
    TEXT_BYTES_MAX = 1 << 20,
};

struct option {
    const char *name;
    const char *value; /* what it looks like; NULL if the option takes none */
    int (*take)(struct mount_options *options, const char *value, struct error *err);
    unsigned long set, clear;
    bool ignored; /* with or without a value */
};

static int keep(char **field, const char *value, struct error *err)
{
    free(*field);
    *field = strdup(value);
    return *field ? 0 : error_system(err, ENOMEM, "cannot read the options");
}

static int keep_name(char **field, const char *what, const char *value, struct error *err)
{
    if (!text_is_name(value))
        return error_set(err, EINVAL, "a %s's name is " NAME_RULE ", unlike \"%.80s\"", what,
                         value);
    return keep(field, value, err);
}

static int take_session(struct mount_options *options, const char *value, struct error *err)
{
    return keep_name(&options->session, "session", value, err);
}

static int take_profile(struct mount_options *options, const char *value, struct error *err)
{
    return keep_name(&options->profile, "profile", value, err);
}

static int take_state(struct mount_options *options, const char *value, struct error *err)
{
    if (!*value)
        return error_set(err, EINVAL, "the option state needs a value: state=DIR");
    return keep(&options->state, value, err);
}

static int take_allow(struct mount_options *options, const char *value, struct error *err)
{
    options->narrowed = true;
    return allow_list_add_joined(&options->allow, value, err);
}

static int take_draft(struct mount_options *options, const char *value UNUSED,
                      struct error *err UNUSED)
{
    options->draft = true;
    return 0;
}

static int take_pin(struct mount_options *options, const char *value UNUSED,
                    struct error *err UNUSED)
{
    options->draft = options->pin = true;
    return 0;
}

static int take_allow_other(struct mount_options *options, const char *value UNUSED,
                            struct error *err UNUSED)
{
    options->allow_other = true;
    return 0;
}

static int take_no_git(struct mount_options *options, const char *value UNUSED,
                       struct error *err UNUSED)
{
    options->no_git = true;
    return 0;
}

static const struct option table[] = {
    {"session", "NAME", take_session},
    {"profile", "NAME", take_profile},
    {"allow", "PATH[=read]:...", take_allow},
    {"state", "DIR", take_state},
    {"draft", NULL, take_draft},
    {"pin", NULL, take_pin},
    {"allow_other", NULL, take_allow_other},
    {"nogit", NULL, take_no_git},

    {"ro", .set = MS_RDONLY},
    {"rw", .clear = MS_RDONLY},
    {"noexec", .set = MS_NOEXEC},
    {"exec", .clear = MS_NOEXEC},
    {"sync", .set = MS_SYNCHRONOUS},
    {"async", .clear = MS_SYNCHRONOUS},
    {"dirsync", .set = MS_DIRSYNC},
    {"nosymfollow", .set = MS_NOSYMFOLLOW},
    {"symfollow", .clear = MS_NOSYMFOLLOW},
    {"noatime", .set = MS_NOATIME, .clear = ATIME_FLAGS},
    {"relatime", .set = MS_RELATIME, .clear = ATIME_FLAGS},
    {"strictatime", .set = MS_STRICTATIME, .clear = ATIME_FLAGS},
    {"atime", .clear = MS_NOATIME},
    {"norelatime", .clear = MS_RELATIME},
    {"nostrictatime", .clear = MS_STRICTATIME},
    {"nodiratime", .set = MS_NODIRATIME},
    {"diratime", .clear = MS_NODIRATIME},
    {"lazytime", .set = MS_LAZYTIME},
    {"nolazytime", .clear = MS_LAZYTIME},
    {"remount", .set = MS_REMOUNT},

    /* mount.fuse3 adds `dev` and `suid` unasked; a mount is nosuid and nodev all the same. */
    {"dev"},
    {"nodev"},
    {"suid"},
    {"nosuid"},

    /* For mount(8) and systemd. */
    {"defaults"},
    {"auto"},
    {"noauto"},
    {"nofail"},
    {"_netdev"},
    {"users"},
    {"nouser"},
    {"owner"},
    {"group"},
    {"silent"},
    {"loud"},
    {"user", .ignored = true},
    {"comment", .ignored = true},
    {"helper", .ignored = true},
    {"uhelper", .ignored = true},

    /* From the mount table, which mount(8) repeats for a remount. */
    {"default_permissions"},
    {"user_id", .ignored = true},
    {"group_id", .ignored = true},
    {"subtype", .ignored = true},
};

static int refuse_unknown(const char *name, struct error *err)
{
    const char *nearest = NULL;
    size_t least = strlen(name) > 4 ? 3 : 2;
    for (size_t i = 0; i < ARRAY_SIZE(table) && strlen(name) <= NAME_LIMIT; i++) {
        size_t distance = text_distance(name, table[i].name);
        if (distance < least) {
            least = distance;
            nearest = table[i].name;
        }
    }
    if (*name == '/')
        return error_set(err, EINVAL,
                         "unknown option \"%.64s\"; join the paths of allow with \":\"", name);
    if (nearest)
        return error_set(err, EINVAL, "unknown option \"%s\"; did you mean \"%s\"?", name, nearest);
    return error_set(err, EINVAL, "unknown option \"%.64s\"; see mount.fuse.sbxfs(8)", name);
}

/* `word` is NAME or NAME=VALUE, and is cut in two. */
static int take(struct mount_options *options, char *word, bool sloppy, struct error *err)
{
    char *value = word;
    const char *name = strsep(&value, "=");
    const struct option *option = table;
    while (option < table + ARRAY_SIZE(table) && strcmp(option->name, name) != 0)
        option++;
    if (option == table + ARRAY_SIZE(table)) {
        bool passes = sloppy || (!*name && !value) || strncasecmp(name, "x-", 2) == 0;
        return passes ? 0 : refuse_unknown(name, err);
    }
    if (option->value && !value)
        return error_set(err, EINVAL, "the option %s needs a value: %s=%s", name, name,
                         option->value);
    if (!option->value && value && !option->ignored)
        return error_set(err, EINVAL, "the option %s takes no value", name);
    options->flags = (options->flags & ~option->clear) | option->set;
    return option->take ? option->take(options, value, err) : 0;
}

int mount_options_parse(struct mount_options *options, const char *text, bool sloppy,
                        struct error *err)
{
    size_t length = strnlen(text, TEXT_BYTES_MAX + 1), used = 0;
    if (length > TEXT_BYTES_MAX)
        return error_set(err, E2BIG, "the options are longer than %d bytes", TEXT_BYTES_MAX);
    autofree char *word = malloc(length + 1);
    if (!word)
        return error_system(err, ENOMEM, "cannot read the options");
    /* As in mount(8), double quotes protect commas. */
    bool quoted = false;
    int result = 0;
    for (size_t at = 0; at <= length && result == 0; at++) {
        if (text[at] == '"') {
            quoted = !quoted;
        } else if (text[at] && (quoted || text[at] != ',')) {
            word[used++] = text[at];
        } else if (quoted) {
            return error_set(err, EINVAL, "a quote in the options is not closed");
        } else {
            word[used] = '\0';
            used = 0;
            result = take(options, word, sloppy, err);
        }
    }
    return result;
}

void mount_options_free(struct mount_options *options)
{
    free(options->session);
    free(options->profile);
    free(options->state);
    allow_list_free(&options->allow);
    *options = (struct mount_options){0};
}
