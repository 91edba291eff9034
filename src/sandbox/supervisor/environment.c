/* The command's environment: some of the starter's variables, the presets', profile's and run's. */
#include <fnmatch.h>
#include <string.h>

#include "policy/parse/network.h"
#include "sandbox/supervisor/network.h"

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

static const char *const always_passed[] = {
    "TERM",
    "COLORTERM",
    "LANG",
    "LC_*",
    "TZ",
    "GIT_AUTHOR_NAME",
    "GIT_AUTHOR_EMAIL",
    "GIT_COMMITTER_NAME",
    "GIT_COMMITTER_EMAIL",
};

static char **find(const struct sandbox *box, const char *entry)
{
    size_t length = strcspn(entry, "=");
    for (size_t i = 0; i < box->env.count; i++)
        if (strncmp(box->env.items[i], entry, length) == 0 && box->env.items[i][length] == '=')
            return &box->env.items[i];
    return NULL;
}

/* NAME=VALUE replaces an earlier value of the name. */
printf_like(2, 3) static void set(struct sandbox *box, const char *format, ...)
{
    autofree char *entry = text_format_rest(format);
    char **earlier = entry ? find(box, entry) : NULL;
    if (earlier) {
        free(*earlier);
        *earlier = steal_pointer(&entry);
    } else {
        launch_spec_add(&box->spec, &box->env, entry);
    }
}

const char *sandbox_getenv(const struct sandbox *box, const char *name)
{
    char **entry = find(box, name);
    return entry ? *entry + strlen(name) + 1 : NULL;
}

void sandbox_setenv(struct sandbox *box, const char *entry)
{
    set(box, "%s", entry);
}

static void inherit(struct sandbox *box, const char *const *patterns, size_t count)
{
    for (char **entry = environ; *entry; entry++) {
        autofree char *name = strndup(*entry, strcspn(*entry, "="));
        for (size_t i = 0; name && strchr(*entry, '=') && i < count; i++)
            if (fnmatch(patterns[i], name, 0) == 0)
                set(box, "%s", *entry);
    }
}

static bool lists_every_port(const struct launch_spec *spec, const char *host)
{
    for (size_t i = 0; i < spec->hosts.count; i++) {
        struct host_pattern pattern;
        if (host_pattern_parse(spec->hosts.items[i], &pattern, NULL) == 0 && !pattern.port &&
            host_pattern_matches(&pattern, host, 0))
            return true;
    }
    return false;
}

static bool is_from_preset(const struct sandbox *box, const char *entry)
{
    for (size_t i = 0; i < box->presets.count; i++)
        if (box->presets.items[i].kind == PRESET_HOST &&
            strcmp(box->presets.items[i].text, entry) == 0)
            return true;
    return false;
}

/* Whether the name server's way reaches all of the list. A preset's names serve only the web. */
static bool lists_only_web_ports(const struct sandbox *box)
{
    for (size_t i = 0; i < box->spec.hosts.count; i++) {
        const char *entry = box->spec.hosts.items[i];
        struct host_pattern pattern;
        if (host_pattern_parse(entry, &pattern, NULL) < 0 || pattern.is_address ||
            strcmp(pattern.host, "localhost") == 0 ||
            (pattern.port ? pattern.port != 80 && pattern.port != 443
                          : !is_from_preset(box, entry)))
            return false;
    }
    return true;
}

/* A listed port of the host's loopback has a listener. Only the proxy can stand for them all. */
static void name_proxy(struct sandbox *box)
{
    static const char *const variables[] = {"http_proxy",  "HTTP_PROXY", "https_proxy",
                                            "HTTPS_PROXY", "all_proxy",  "ALL_PROXY"};
    static const char *const loopback[] = {"localhost", "127.0.0.1", "::1"};
    for (size_t i = 0; i < ARRAY_SIZE(variables); i++)
        set(box, "%s=http://127.0.0.1:%d", variables[i], network_proxy_port(box));
    autobuffer struct buffer own = {0};
    for (size_t i = 0; i < ARRAY_SIZE(loopback); i++)
        if (!lists_every_port(&box->spec, loopback[i]))
            buffer_printf(&own, "%s%s", own.length ? "," : "", loopback[i]);
    set(box, "no_proxy=%s", own.data ?: "");
    set(box, "NO_PROXY=%s", own.data ?: "");
    /* With this, each process of Node 22 prints a warning. */
    if (!lists_only_web_ports(box))
        set(box, "NODE_USE_ENV_PROXY=1");
}

static void name_run(struct sandbox *box)
{
    static const char *const aliases[] = {"TMP", "TEMP", "TEMPDIR"};
    set(box, "TMPDIR=%s", box->tmp);
    for (size_t i = 0; i < ARRAY_SIZE(aliases); i++)
        if (find(box, aliases[i]))
            set(box, "%s=%s", aliases[i], box->tmp);
    set(box, "XDG_RUNTIME_DIR=%s/" RUNTIME_DIR, box->tmp);
    set(box, "SBXFS_SESSION=%s", box->spec.session);
    set(box, "SBXFS_RUN=%s", box->spec.run);
    set(box, "SBXFS_INBOX=/.sbx/inbox/%s", box->spec.run);
    set(box, "SBXFS_OUTBOX=/.sbx/outbox/%s", box->spec.run);
}

static void add_from_presets(struct sandbox *box)
{
    bool has_proxy = box->spec.network == NETWORK_LIST;
    for (size_t i = 0; i < box->presets.count; i++) {
        const struct preset_item *item = &box->presets.items[i];
        if (item->kind == PRESET_SET || (item->kind == PRESET_SET_WITH_PROXY && has_proxy))
            set(box, "%s=%s", item->text, item->detail);
        else if (item->kind == PRESET_PASS)
            inherit(box, &item->text, 1);
    }
}

void sandbox_environment(struct sandbox *box, const char *cwd)
{
    struct launch_spec *spec = &box->spec;
    inherit(box, always_passed, ARRAY_SIZE(always_passed));
    add_from_presets(box);
    inherit(box, (const char *const *)spec->pass.items, spec->pass.count);
    const char *path = getenv("PATH");
    set(box, "PATH=" INSIDE_BIN ":%s", path && *path ? path : DEFAULT_PATH);
    set(box, "USER=%s", box->user);
    set(box, "HOME=%s", box->home);
    set(box, "PWD=%s", cwd);
    set(box, "XDG_CACHE_HOME=%s/.cache", box->home);
    if (spec->network == NETWORK_LIST)
        name_proxy(box);
    for (size_t i = 0; i < spec->env.count; i++)
        set(box, "%s", spec->env.items[i]);
    if (spec->workspace)
        name_run(box);
}
