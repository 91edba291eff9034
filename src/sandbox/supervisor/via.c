#include "sandbox/supervisor/via.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <strings.h>
#include <sys/random.h>

#include "base/file.h"
#include "base/program.h"
#include "base/spawn.h"
#include "policy/credential.h"
#include "sandbox/credentials.h"

#define UNSERVED_PLACEHOLDER "sbxfs" CREDENTIAL_PLACEHOLDER_END

enum {
    STOP_MS = 1000
};

static struct via {
    struct launch_credential given;
    char placeholder[80];
    uint16_t port;
    pid_t pid;
} vias[CREDENTIAL_VIA_MAX];
static size_t via_count;

static bool is_served(const struct launch_list *list, size_t index)
{
    const struct launch_credential each = launch_credential_at(list, index);
    return each.value && each.credential.via.url && !launch_credential_is_replaced(list, index);
}

size_t via_port_count(const struct launch_spec *spec)
{
    size_t count = 0;
    for (size_t i = 0; i < launch_credential_count(&spec->credentials); i++)
        count += is_served(&spec->credentials, i);
    return spec->network == NETWORK_HOST ? 0 : count;
}

/* The key goes in a file, because arguments and environments show in process lists. */
static int spawn(struct via *via, const struct sandbox *box, int listener, struct error *err)
{
    autofree char *program = program_find("sbxfs-via", err);
    if (!program)
        return error_value(err->number);
    const struct policy_credential *credential = &via->given.credential;
    const char *texts[] = {credential->name, credential->via.url, credential->via.header,
                           via->given.value, via->placeholder};
    autobuffer struct buffer text = {0};
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        wire_put_text(&text, texts[i]);
    wire_put_number(&text, box->spec.network == NETWORK_HOST);
    wire_put_number(&text, (uint64_t)getpid());
    autoclose int settings = file_in_memory(&text);
    pid_t pid = spawn_start(&(struct spawn){
        (char *[]){program, NULL},
        SPAWN_FDS(SPAWN_NULL, SPAWN_NULL, SPAWN_NULL, SUPERVISOR_CONTROL, listener, settings),
        .detached = true,
    });
    if (pid < 0)
        return error_system(err, pid, "cannot start %s", program);
    via->pid = pid;
    return 0;
}

static int start_on_host(struct via *via, const struct sandbox *box, struct error *err)
{
    /* The name has two addresses, and most servers take only one of them. */
    static const char by_name[] = "http://localhost";
    if (strncasecmp(via->given.credential.via.url, by_name, strlen(by_name)) == 0)
        return error_set(err, EINVAL,
                         "credential %s: with the host's network, the command could listen at "
                         "localhost and get the key; put the server's address in the url, "
                         "127.0.0.1 or [::1]",
                         via->given.credential.name);
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    autoclose int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}) < 0)
        return error_system(err, errno, "cannot open a port for credential %s",
                            via->given.credential.name);
    via->port = ntohs(address.sin_port);
    return spawn(via, box, fd, err);
}

int via_start(const struct sandbox_network *network, const struct sandbox *box, struct error *err)
{
    int result = 0;
    for (struct via *via = vias; result == 0 && via < vias + via_count; via++) {
        autoclose int listener = via->pid ? -1 : network_listen(network, box, via->port, err);
        if (!via->pid)
            result = listener < 0 ? listener : spawn(via, box, listener, err);
    }
    return result;
}

printf_like(2, 3) static void set(struct sandbox *box, const char *format, ...)
{
    autofree char *entry = text_format_rest(format);
    box->spec.failed |= !entry;
    if (entry)
        sandbox_setenv(box, entry);
}

/* Drops the variable if it has the starter's value, whichever setting has passed that on. */
static void withhold(struct sandbox *box, const char *name)
{
    const char *outside = name ? getenv(name) : NULL;
    const char *inside = outside ? sandbox_getenv(box, name) : NULL;
    if (!inside || strcmp(inside, outside) != 0)
        return;
    char **entry = box->env.items, *text = (char *)inside - strlen(name) - 1;
    while (*entry != text)
        entry++;
    free(text);
    memmove(entry, entry + 1, (size_t)(box->env.items + box->env.count-- - entry) * sizeof *entry);
}

/* The caller may keep the key under other names too. */
static void replace_key(struct sandbox *box, const char *key, const char *placeholder)
{
    for (size_t i = 0; strlen(key) >= CREDENTIAL_MASKED_MIN && i < box->env.count; i++) {
        const char *rest = box->env.items[i], *value = strchr(rest, '=');
        autobuffer struct buffer entry = {0};
        for (const char *at; value && (at = strstr(value, key)); value = rest = at + strlen(key))
            buffer_printf(&entry, "%.*s%s", (int)(at - rest), rest, placeholder);
        box->spec.failed |= entry.failed;
        if (entry.length)
            set(box, "%s%s", entry.data, rest);
    }
}

/* The starter may have a key that this command does not get, or another than the one it gets. */
static void replace_starters_key(struct sandbox *box, const char *name)
{
    const char *value = getenv(name) ?: "";
    size_t length = launch_credential_trim(&value);
    autofree char *key = strndup(value, length);
    box->spec.failed |= !key;
    if (key)
        replace_key(box, key, UNSERVED_PLACEHOLDER);
}

/* A proxy would take the address for its own. Programs differ in which spelling they read. */
static void bypass_proxies(struct sandbox *box)
{
    static const char *const proxies[] = {"http_proxy",  "HTTP_PROXY", "https_proxy",
                                          "HTTPS_PROXY", "all_proxy",  "ALL_PROXY"};
    static const char *const lists[] = {"no_proxy", "NO_PROXY"};
    bool has_proxy = false;
    for (size_t i = 0; i < ARRAY_SIZE(proxies); i++)
        has_proxy |= sandbox_getenv(box, proxies[i]) != NULL;
    for (size_t i = 0; has_proxy && i < ARRAY_SIZE(lists); i++) {
        const char *list = sandbox_getenv(box, lists[i]) ?: sandbox_getenv(box, lists[!i]) ?: "";
        bool has_it = strcmp(list, "*") == 0 || text_has_word(list, "127.0.0.1");
        set(box, "%s=%s%s", lists[i], list, has_it ? "" : *list ? ",127.0.0.1" : "127.0.0.1");
    }
}

static int add(struct sandbox *box, struct launch_credential given, struct error *err)
{
    if (via_count == ARRAY_SIZE(vias))
        return error_set(err, E2BIG, "a command can have at most %d credentials with via",
                         CREDENTIAL_VIA_MAX);
    uint64_t random[2];
    if (getrandom(random, sizeof random, 0) != sizeof random)
        return error_system(err, errno, "cannot make a placeholder");
    struct via *via = &vias[via_count];
    uint64_t first_port = VIA_FIRST_PORT + box->spec.network_slot * CREDENTIAL_VIA_MAX;
    *via = (struct via){given, .port = (uint16_t)(first_port + via_count++)};
    snprintf(via->placeholder, sizeof via->placeholder,
             "sbxfs-%016" PRIx64 "%016" PRIx64 CREDENTIAL_PLACEHOLDER_END, random[0], random[1]);
    replace_key(box, given.value, via->placeholder);
    return box->spec.network == NETWORK_HOST ? start_on_host(via, box, err) : 0;
}

/* Whether the owner has also given the command that variable's value, as a plain credential. */
static bool is_given_plainly(const struct launch_list *list, const char *name)
{
    for (size_t i = 0; name && i < launch_credential_count(list); i++) {
        const struct launch_credential each = launch_credential_at(list, i);
        if (each.value && !each.credential.via.url && strcmp(each.credential.env, name) == 0)
            return true;
    }
    return false;
}

/* Whether the command has a plain credential that is in that variable, or comes from it. */
static bool is_read_plainly(const struct launch_list *list, const char *name)
{
    for (size_t i = 0; i < launch_credential_count(list); i++) {
        const struct launch_credential each = launch_credential_at(list, i);
        if (each.value && !each.credential.via.url &&
            strcmp(each.credential.from_env ?: "", name) == 0)
            return true;
    }
    return is_given_plainly(list, name);
}

int via_prepare(struct sandbox *box, struct error *err)
{
    const struct launch_list *list = &box->spec.credentials;
    for (size_t i = 0; i < launch_credential_count(list); i++) {
        const struct launch_credential each = launch_credential_at(list, i);
        const char *names[] = {each.credential.from_env, each.credential.env};
        for (size_t j = 0; each.credential.via.url && j < ARRAY_SIZE(names); j++)
            if (!is_given_plainly(list, names[j]))
                withhold(box, names[j]);
        int result = is_served(list, i) ? add(box, each, err) : 0;
        if (result < 0)
            return result;
    }
    for (size_t i = 0; i < launch_credential_count(list); i++) {
        const struct launch_credential each = launch_credential_at(list, i);
        if (each.value && each.credential.via.url && !is_served(list, i))
            replace_key(box, each.value, UNSERVED_PLACEHOLDER);
        const char *from_env = each.credential.via.url ? each.credential.from_env : NULL;
        if (from_env && !is_read_plainly(list, from_env))
            replace_starters_key(box, from_env);
    }
    for (const struct via *via = vias; via < vias + via_count; via++) {
        const struct policy_credential *credential = &via->given.credential;
        size_t length;
        const char *path = credential_url_path(credential->via.url, &length);
        set(box, "%s=%s", credential->env, via->placeholder);
        set(box, "%s=http://127.0.0.1:%u%s", credential->via.url_env, via->port, path);
    }
    if (via_count)
        bypass_proxies(box);
    return 0;
}

const char *via_child_ended(pid_t pid)
{
    for (struct via *via = vias; via < vias + via_count; via++) {
        if (via->pid == pid) {
            via->pid = 0;
            return "sbxfs-via, which holds a key outside the sandbox, has died";
        }
    }
    return NULL;
}

void via_stop(void)
{
    for (size_t i = 0; i < via_count; i++)
        if (vias[i].pid)
            kill(vias[i].pid, SIGTERM);
    for (size_t i = 0; i < via_count; i++)
        if (vias[i].pid)
            spawn_wait(vias[i].pid, STOP_MS);
}
