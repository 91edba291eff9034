#include "cli/run/saved.h"

#include <string.h>
#include <strings.h>

#include "base/shell.h"

#define REMEMBERED "with hide show read write net publish socket env timeout io"
#define REMEMBERED_SWITCHES "ask-net ssh-agent"

static bool is_mode(const char *network)
{
    return strcasecmp(network, "none") == 0 || strcasecmp(network, "host") == 0;
}

static int parse(const struct arguments *args, const char *word, struct given_flag *out,
                 struct error *err)
{
    const char *value = word && text_starts_with(word, "--") ? strchrnul(word, '=') : NULL;
    for (const struct flag *flag = args->command->flags; value && flag->name; flag++) {
        if (strlen(flag->name) == (size_t)(value - word) - 2 &&
            text_starts_with(word + 2, flag->name)) {
            *out = (struct given_flag){flag, *value ? value + 1 : value};
            return 0;
        }
    }
    return error_set(err, ENOTSUP,
                     "the session has saved the flag %.200s, which needs a newer sbxfs",
                     word ?: "");
}

int saved_merge(const struct arguments *args, const json_t *defaults, struct arguments *merged,
                struct error *err)
{
    *merged = *args;
    merged->flag_count = 0;
    merged->flags = calloc(json_array_size(defaults) + args->flag_count + 1, sizeof *merged->flags);
    if (!merged->flags)
        return error_system(err, ENOMEM, "cannot read the command line");
    const char *network = arguments_get(args, "net") ?: arguments_get(args, "ask-net");
    for (size_t i = 0; i < json_array_size(defaults); i++) {
        struct given_flag each;
        int result = parse(args, json_string_value(json_array_get(defaults, i)), &each, err);
        if (result < 0)
            return result;
        /* Hosts add to saved hosts. Any other network replaces the saved one. */
        if (!network || !text_has_word("net ask-net", each.flag->name) ||
            !(is_mode(network) || is_mode(each.value)))
            merged->flags[merged->flag_count++] = each;
    }
    for (size_t i = 0; i < args->flag_count; i++)
        merged->flags[merged->flag_count++] = args->flags[i];
    return 0;
}

static bool may_hold_secret(const char *name, const char *value)
{
    return strcmp(name, "env") == 0 && strchr(value, '=');
}

int saved_add(json_t *saved, const char *name, const char *value, struct error *err)
{
    bool is_switch = text_has_word(REMEMBERED_SWITCHES, name);
    if (!(is_switch || text_has_word(REMEMBERED, name)) || may_hold_secret(name, value))
        return 0;
    if (!text_is_utf8(value, strlen(value)))
        return error_code(err, "invalid_request", "--save: --%s %s is not UTF-8", name, value);
    if (json_array_append_new(saved, json_sprintf("--%s%s%s", name, is_switch ? "" : "=", value)) <
        0)
        return error_system(err, ENOMEM, "cannot read the command line");
    return 0;
}

void saved_report(const struct arguments *args, const json_t *saved, const char *session)
{
    autobuffer struct buffer words = {0};
    for (size_t i = 0; i < json_array_size(saved); i++) {
        buffer_puts(&words, " ");
        shell_quote(&words, json_string_value(json_array_get(saved, i)));
    }
    if (!arguments_get(args, "quiet"))
        report("session %s now remembers%s", session, words.length ? words.data : " no flags");
    size_t cursor = 0;
    for (const char *value; (value = arguments_next(args, "env", &cursor));)
        if (may_hold_secret("env", value))
            report("--env %.*s=... is not saved, since its value may be a secret; give only the "
                   "name, or use env.set in the config",
                   (int)strcspn(value, "="), value);
}
