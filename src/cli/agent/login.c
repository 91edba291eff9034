/*
 * An agent's login, whose token a session needs and may refresh. Most are shared as a --write file.
 * One with `login-fields` can also hold keys, or make the host's agent run code. So the session
 * is lent the entries that have those fields, and only those fields come back.
 */
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#include "base/file.h"
#include "base/path.h"
#include "cli/agent/agent.h"
#include "cli/agent/fields.h"

static bool may_hold_key(const struct agent *self, const char *path)
{
    autobuffer struct buffer content = {0};
    return self->secrets.count && (file_read(AT_FDCWD, path, FIELDS_JOB_SIZE_MAX, &content) < 0 ||
                                   agent_holds_key(self, content.data, content.length));
}

void agent_find_login(struct agent *self)
{
    const char *login = self->how->login;
    bool is_lent = self->how->login_fields.count;
    if (!login || (self->key_count && !is_lent))
        return;
    mode_t type;
    const char *path = agent_host_path(self, login), *real = agent_trust(self, path, &type);
    if (type != S_IFREG)
        return;
    const char *problem = NULL;
    if (!self->workspace->builtin)
        problem = "that would widen the policy file";
    else if (!real)
        problem = "it lies where a job can read and write it anyway";
    else if (!is_lent && !text_ends_with(path, agent_session_path(self, login)))
        problem = "it lies outside your home directory";
    else if (!is_lent && may_hold_key(self, path))
        problem = "the file also holds a key";
    if (problem)
        report("the login in %s is not shared: %s", path, problem);
    else
        self->login = path;
}

bool agent_shares_login(const struct agent *self)
{
    return self->login && !self->how->login_fields.count;
}

static json_t *read_host_login(const struct agent *self, struct error *err)
{
    autobuffer struct buffer content = {0};
    int result = file_read(AT_FDCWD, self->login, FIELDS_SIZE_MAX, &content);
    if (result == 0)
        return fields_parse_json(self->login, &content, err);
    error_system(err, result, "cannot read %s", self->login);
    return NULL;
}

static bool is_login(const struct agent *self, const json_t *entry)
{
    for (size_t i = 0; i < self->how->login_fields.count; i++)
        if (json_object_get(entry, self->how->login_fields.items[i]))
            return true;
    return false;
}

static int lend_entries(struct agent *self, struct error *err)
{
    if (!(self->lent = read_host_login(self, err)))
        return -EIO;
    const char *name, *path = agent_session_path(self, self->how->login);
    json_t *entry;
    void *next;
    json_object_foreach_safe (self->lent, next, name, entry)
        if (!is_login(self, entry))
            json_object_del(self->lent, name);
    if (!json_object_size(self->lent)) {
        self->login = NULL;
        return 0;
    }
    autojson json_t *own = agent_home_read_json(self, path) ?: json_object();
    int result =
        json_object_update(own, self->lent) < 0 ? -ENOMEM : agent_home_write_json(self, path, own);
    return result < 0 ? error_system(err, result, "cannot write the session's ~/%s", path) : 0;
}

int agent_lend_login(struct agent *self, struct error *err)
{
    int result = self->login && !agent_shares_login(self) ? lend_entries(self, err) : 0;
    if (result == 0 && self->login)
        report("the token of your login in %s is inside the sandbox, where the agent's commands "
               "can read it",
               self->login);
    return result;
}

/* The entry that was lent, with the fields that the session has refreshed. */
static json_t *refreshed(const struct agent *self, json_t *lent, const json_t *now)
{
    json_t *entry = json_copy(lent);
    for (size_t i = 0; i < self->how->login_fields.count; i++) {
        const char *field = self->how->login_fields.items[i];
        json_t *before = json_object_get(lent, field), *after = json_object_get(now, field);
        if (before && after && json_typeof(before) == json_typeof(after) && !json_is_array(after) &&
            !json_is_object(after))
            json_object_set(entry, field, after);
    }
    return entry;
}

/* If the host's tokens are not those that were lent, a later login or refresh has made them. */
static bool take_entry(const struct agent *self, json_t *host, json_t *lent, const json_t *now)
{
    autojson json_t *theirs = refreshed(self, lent, host);
    autojson json_t *ours = refreshed(self, lent, now);
    if (!is_login(self, host) || !json_equal(theirs, lent) || !ours || json_equal(ours, lent))
        return false;
    for (size_t i = 0; i < self->how->login_fields.count; i++) {
        const char *field = self->how->login_fields.items[i];
        json_object_set(host, field, json_object_get(ours, field));
    }
    return true;
}

static int take_back(struct agent *self, json_t *own, struct error *err)
{
    /* Sessions end at the same moment when their terminal closes. */
    autoclose int lock = open(loader_parent(&self->loader, self->login), O_RDONLY | O_CLOEXEC);
    if (lock >= 0)
        flock(lock, LOCK_EX);
    autojson json_t *host = read_host_login(self, err);
    if (!host)
        return -EIO;
    bool has_changed = false;
    const char *name;
    json_t *lent;
    json_object_foreach (self->lent, name, lent) {
        has_changed |=
            take_entry(self, json_object_get(host, name), lent, json_object_get(own, name));
        json_object_del(own, name);
    }
    if (!has_changed)
        return 0;
    autofree char *text = json_dumps(host, JSON_INDENT(2)), *real = realpath(self->login, NULL);
    int result = text && real ? file_replace(real, text, strlen(text), 0600, true) : -errno;
    return result < 0 ? error_system(err, result, "cannot write %s", self->login) : 0;
}

bool agent_return_login(struct agent *self)
{
    if (!self->how->login || agent_shares_login(self))
        return false;
    const char *path = agent_session_path(self, self->how->login);
    if (!self->how->login_fields.count)
        return agent_home_has(self->home, path);
    autojson json_t *own = agent_home_read_json(self, path);
    struct error err;
    if (own && self->login && take_back(self, own, &err) < 0)
        report("a refreshed token stays in the session: %s", err.message);
    else if (own && self->login && agent_home_write_json(self, path, own) < 0)
        report("cannot take your login out of the session's ~/%s", path);
    return json_object_size(own) > 0;
}
