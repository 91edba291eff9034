/* The session's private copy of an agent's settings, without keys and tokens. */
#include <fnmatch.h>
#include <regex.h>
#include <string.h>

#include "base/dir.h"
#include "base/file.h"
#include "base/path.h"
#include "cli/agent/agent.h"
#include "cli/agent/fields.h"
#include "policy/parse/pattern.h"

enum {
    DEPTH_MAX = 16,
    FILES_MAX = 10000, /* for each of `settings`, as is FIELDS_SIZE_MAX */
    NOTED_MAX = 4,
};

#define SECRET_WORD "(token|secret|password|passwd|credentials?|authorization|api[-_]?key)"

enum sign {
    SECRET_NAME,
    HARMLESS_NAME,
    HARMLESS_VALUE,
    SECRET_VALUE,
    SIGN_COUNT,
};

static const char *const signs[SIGN_COUNT] = {
    [SECRET_NAME] = SECRET_WORD "[^" FIELD_STEP "]*$|[-_](key|pat|pass)$|headers($|" FIELD_STEP ")",
    [HARMLESS_NAME] = "(env_key|_env_var)$",
    [HARMLESS_VALUE] = "^([0-9]*|true|false|null|allow|ask|deny|\\{\\}|\\[\\])$",
    [SECRET_VALUE] = "(^|[^a-z0-9])(sk-|gh[pousr]_|github_pat_|glpat-|xox[abp]-|AIza|AKIA|npm_|hf_)"
                     "[-_a-z0-9]{16}"
                     "|bearer [-_.a-z0-9]{8}"
                     "|://[^/@: ]+:[^/@ ]+@"
                     "|(" SECRET_WORD "|_key)[\"' ]*[=:][\"' ]*[-_a-z0-9]{8}"
                     "|-" SECRET_WORD "[\"', ]+[a-z0-9][-_a-z0-9]{7}",
};

struct copier {
    struct agent *agent;
    const char *project;
    regex_t signs[SIGN_COUNT];
    size_t sign_count;
    const struct agent_setting *setting;
    const char *setting_dir; /* the real directory in which the agent looks for it */
    size_t files, bytes;     /* of this setting */
    size_t copied;
    struct buffer left_out;
    size_t left_out_count;
};

static void copier_free(struct copier *self)
{
    while (self->sign_count)
        regfree(&self->signs[--self->sign_count]);
    buffer_free(&self->left_out);
}

static bool shows(const struct copier *self, enum sign sign, const char *text)
{
    return regexec(&self->signs[sign], text, 0, NULL, 0) == 0;
}

static void leave_out(struct copier *self, const char *what)
{
    if (self->left_out_count++ >= NOTED_MAX)
        return;
    buffer_puts(&self->left_out, self->left_out.length ? ", " : "");
    for (const char *at = what; *at; at++)
        buffer_append(&self->left_out, *at == *FIELD_STEP ? "." : at, 1);
}

/* A pattern matches a field and all below it. One that cannot be made matches as `otherwise`. */
static bool matches(const struct copier *self, const char *pattern, const char *name,
                    bool otherwise)
{
    static const char project[] = "{project}";
    autobuffer struct buffer glob = {0};
    for (const char *at = pattern; *at; at++) {
        if (text_starts_with(at, project)) {
            pattern_quote(&glob, self->project);
            at += strlen(project) - 1;
        } else {
            buffer_append(&glob, *at == '.' ? FIELD_STEP : at, 1);
        }
    }
    buffer_puts(&glob, "?(" FIELD_STEP "*)");
    return glob.failed ? otherwise : fnmatch(glob.data, name, FNM_EXTMATCH) == 0;
}

static bool keeps(void *context, const char *name, const char *value)
{
    struct copier *self = context;
    const struct agent *agent = self->agent;
    bool is_kept = true;
    for (size_t i = 0; i < self->setting->drop.count; i++) {
        const char *pattern = self->setting->drop.items[i];
        bool is_exception = *pattern == '!';
        if (is_kept != is_exception && matches(self, pattern + is_exception, name, !is_exception))
            is_kept = is_exception;
    }
    /* The agent would prefer that URL to the address of the process that holds the key. */
    for (size_t i = 0; i < agent->key_count; i++)
        is_kept &= !agent->keys[i].url || strcmp(agent->keys[i].url, value) != 0;
    if (!is_kept || agent_holds_key(agent, value, strlen(value)) ||
        agent_holds_key(agent, name, strlen(name)))
        return false;
    if (shows(self, HARMLESS_VALUE, value) ||
        !(shows(self, SECRET_VALUE, value) ||
          (shows(self, SECRET_NAME, name) && !shows(self, HARMLESS_NAME, name))))
        return true;
    leave_out(self, name);
    return false;
}

static int copy_file(struct copier *self, const char *from, const char *to, bool has_fields,
                     struct error *err)
{
    autobuffer struct buffer content = {0}, filtered = {0};
    int result = file_read(AT_FDCWD, from, FIELDS_SIZE_MAX - self->bytes, &content);
    if (result < 0)
        return error_system(err, result, "%s", from);
    self->bytes += content.length;
    if (has_fields && (result = fields_filter(from, &content, keeps, self, &filtered, err)) < 0)
        return result;
    const struct buffer *copy = has_fields ? &filtered : &content;
    if (agent_holds_key(self->agent, copy->data, copy->length)) {
        leave_out(self, from);
        return 0;
    }
    result = agent_home_write(self->agent, to, copy, access(from, X_OK) == 0 ? 0700 : 0600, false);
    self->copied += result == 0;
    return result == 0 || result == -EEXIST ? 0
                                            : error_system(err, result, "cannot write ~/%s", to);
}

static bool is_private(const char *name)
{
    return text_starts_with(name, ".env") || strcmp(name, ".git") == 0 ||
           text_starts_with(name, ".git/");
}

/*
 * A repository's author, or a job in it, may have made its symlinks, so they must stay in it. The
 * exception is the one that holds the agent's directory, whose files can run code anyway.
 */
static bool leaves_repository(struct copier *self, const char *path)
{
    struct loader *loader = &self->agent->loader;
    struct resolution resolved;
    loader_resolve(loader, path, false, &resolved);
    for (size_t i = 0; i < resolved.link_count; i++) {
        const char *dir = loader_parent(loader, resolved.links[i]);
        const char *top = loader_format(loader, "%.*s", (int)file_project_length(dir), dir);
        if (!*top || path_below(self->setting_dir, top))
            continue;
        const char *rest = path_below(resolved.end, top);
        if (!rest)
            return true;
        for (; *rest; rest += *rest == '/') {
            if (is_private(rest))
                return true;
            rest = strchrnul(rest, '/');
        }
    }
    return false;
}

/* The owner's symlinks are followed, as the agent would follow them. */
static int copy_path(struct copier *self, const char *from, const char *to, int depth,
                     struct error *err)
{
    mode_t type;
    const char *real = agent_trust(self->agent, from, &type);
    if (type != S_IFREG && type != S_IFDIR)
        return 0;
    if (!real) {
        report("%s is not copied: it leads to where a job can write", from);
        return 0;
    }
    if (leaves_repository(self, from)) {
        report("%s is not copied: a repository's symlink leads to %s", from, real);
        return 0;
    }
    if (++self->files > FILES_MAX || depth > DEPTH_MAX)
        return error_set(err, E2BIG, "it has more than %d files or %d levels", FILES_MAX,
                         DEPTH_MAX);
    if (type == S_IFREG)
        return copy_file(self, from, to,
                         depth == 0 && (self->setting->drop.count || fields_have_format(from)),
                         err);
    autodir struct dir dir = dir_open(AT_FDCWD, real);
    EACH_DIR_ENTRY (entry, &dir) {
        const char *name = entry->d_name;
        if (is_private(name))
            continue;
        autofree char *next_from = path_join(from, name), *next_to = path_join(to, name);
        int result = next_from && next_to ? copy_path(self, next_from, next_to, depth + 1, err)
                                          : error_system(err, ENOMEM, "%s", from);
        if (result < 0)
            return result;
    }
    return dir.error ? error_system(err, dir.error, "%s", from) : 0;
}

static void copy_setting(struct copier *self, const struct agent_setting *setting)
{
    struct agent *agent = self->agent;
    const char *from = agent_host_path(agent, setting->path);
    const char *to = agent_session_path(agent, setting->path);
    autoclose int existing = file_open_beneath(agent->home, to, O_PATH, 0, 0);
    if (existing >= 0)
        return;
    struct resolution dir;
    loader_resolve(&agent->loader, loader_parent(&agent->loader, from), false, &dir);
    self->setting = setting;
    self->setting_dir = dir.end;
    self->files = self->bytes = 0;
    struct error err;
    if (copy_path(self, from, to, 0, &err) < 0)
        report("the session lacks all or part of %s: %s", from, err.message);
}

/* Makes the change, or without `is_wanted` takes it back if an earlier run has made it. */
static void change_field(struct agent *self, const struct agent_change *change, bool is_wanted)
{
    const char *path = agent_session_path(self, change->file);
    autojson json_t *top = agent_home_read_json(self, path);
    autojson json_t *value = json_loads(change->json, JSON_DECODE_ANY, NULL);
    if (!value) {
        report("%s: the value for %s is not JSON; write a text as '\"text\"'", self->preset->file,
               change->field);
        return;
    }
    autofree char *keys = strdup(change->field);
    json_t *object = keys ? top : NULL;
    char *last = keys;
    while (object && strchr(last, '.')) {
        const char *key = strsep(&last, ".");
        if (is_wanted && !json_is_object(json_object_get(object, key)))
            json_object_set_new(object, key, json_object());
        object = json_object_get(object, key);
    }
    if (json_equal(json_object_get(object, last), value) == is_wanted)
        return;
    if ((is_wanted ? json_object_set(object, last, value) : json_object_del(object, last)) < 0 ||
        agent_home_write_json(self, path, top) < 0)
        report("cannot set %s in the session's ~/%s, which should be a JSON file", change->field,
               path);
}

static void change_fields(struct agent *self, struct agent_changes changes, bool is_wanted)
{
    for (size_t i = 0; i < changes.count; i++)
        change_field(self, &changes.items[i], is_wanted);
}

int agent_copy_settings(struct agent *self, const char *project, struct error *err)
{
    const struct agent_preset *how = self->how;
    AUTO(copier_free) struct copier copier = {self, project};
    for (; copier.sign_count < SIGN_COUNT; copier.sign_count++)
        if (regcomp(&copier.signs[copier.sign_count], signs[copier.sign_count],
                    REG_EXTENDED | REG_ICASE | REG_NOSUB) != 0)
            return error_system(err, ENOMEM, "cannot copy the agent's settings");
    for (size_t i = 0; i < how->settings.count; i++)
        copy_setting(&copier, &how->settings.items[i]);
    if (copier.copied)
        agent_say(self, "the session has its own copy of your settings%s%s%s",
                  copier.left_out_count ? ", without what may be tokens: " : "",
                  copier.left_out.data ?: "", copier.left_out_count > NOTED_MAX ? " and more" : "");
    for (int is_wanted = 0; is_wanted <= 1; is_wanted++)
        for (size_t i = 0; i < how->keys.count; i++)
            if (agent_uses_key(self, &how->keys.items[i]) == is_wanted)
                change_fields(self, how->keys.items[i].set, is_wanted);
    change_fields(self, how->set, true);
    return 0;
}
