#include "cli/run/rules.h"

#include <inttypes.h>
#include <string.h>

#include "base/base64.h"
#include "base/path.h"
#include "policy/match/verdict.h"
#include "policy/parse/pattern.h"
#include "policy/preset.h"
#include "policy/why.h"

char *run_rules_resolve(const struct workspace *workspace, const char *flag, const char *pattern,
                        struct error *err)
{
    autobuffer struct buffer text = {0};
    const char *rest = pattern;
    while (text_starts_with(rest, "./") || text_starts_with(rest, "../"))
        rest = strchr(rest, '/') + 1;
    if (rest != pattern) {
        autopolicy struct policy *policy = workspace_load_policy(workspace, err);
        if (!policy)
            return NULL;
        autofree char *given = strndup(pattern, (size_t)(rest - pattern));
        autofree char *dir = given ? policy_workspace_path(policy, given) : NULL;
        if (!dir) {
            error_fill_system(err, errno, "--%s %s", flag, pattern);
            return NULL;
        }
        pattern_quote(&text, dir[1] ? dir : "");
        buffer_puts(&text, "/");
    }
    bool negated = *pattern == '!';
    if (text_starts_with(pattern + negated, "~/")) {
        const char *given = getenv("HOME");
        autofree char *home = given && *given == '/' ? path_normalize(given) : NULL;
        if (!home) {
            error_fill(err, EINVAL, "", "--%s %s: HOME is not an absolute path", flag, pattern);
            return NULL;
        }
        buffer_puts(&text, negated ? "!" : "");
        pattern_quote(&text, home[1] ? home : "");
        rest = pattern + negated + 1;
    }
    buffer_puts(&text, rest);
    char *result = buffer_steal(&text);
    if (!result)
        error_fill_system(err, ENOMEM, "--%s %s", flag, pattern);
    return result;
}

static int check_preset(const struct policy *policy, const char *name, struct error *err)
{
    autopreset struct preset *preset = preset_load(name, err);
    if (!preset)
        return err->number == ENOENT
                   ? error_code(err, "invalid_request", "--with: %s", err->message)
                   : error_value(err->number);
    if (policy->builtin || preset->only_restricts || policy_strings_have(policy->presets, name))
        return 0;
    return error_code(err, "invalid_request",
                      "--with %s cannot widen a policy file; add it to `extends` there instead",
                      name);
}

/* A pattern that is anchored outside every mount was probably meant as in .gitignore. */
static int check_anchor(const struct policy *policy, const struct overlay_flags *flags,
                        const char *flag, const char *pattern, struct error *err)
{
    autobuffer struct buffer start = {0};
    if (pattern[*pattern == '!'] == '/')
        pattern_literal_start(pattern, &start);
    bool may_match = start.length == 0;
    for (size_t i = 0; start.length && i < policy->mount_count + flags->extras.count; i++) {
        const char *top = i < policy->mount_count ? policy->mounts[i].path
                                                  : flags->extras.items[i - policy->mount_count];
        may_match |= path_below(start.data, top) || path_below(top, start.data);
    }
    if (may_match)
        return 0;
    return error_code(err, "invalid_request",
                      "%s %s matches nothing: a pattern that starts with / is a whole path in the "
                      "sandbox; for one in this directory, write .%s",
                      flag, pattern, pattern + (*pattern == '!'));
}

/* A pattern without wildcards names a path in the project, which must then be visible. */
static int check_shown(struct policy *policy, const char *pattern, struct error *err)
{
    autofree char *anchored = text_format("%s%s", *pattern == '/' ? "" : "/", pattern);
    autobuffer struct buffer literal = {0};
    const char *rest = anchored ? pattern_literal_start(anchored, &literal) : "";
    if (!literal.length || (*rest && strcmp(rest, "/") != 0))
        return 0;
    autofree char *path = text_format("%s%s", *pattern == '/' ? "" : policy->origin, literal.data);
    struct judge *judge = judge_new(policy, &(struct judge_settings){0}, err);
    struct explanation explanation = {.verdict.level = VERDICT_WRITE};
    if (judge && path && policy_find_mount(policy, path))
        judge_explain(judge, path, *rest ? JUDGE_DIR : 0, false, &explanation);
    judge_free(judge);
    if (explanation.verdict.level != VERDICT_HIDE)
        return 0;
    return error_set(err, EACCES,
                     "--show %s: %s; --show lifts only a built-in secret rule, and reaches into a "
                     "hidden directory only if that is shown too",
                     pattern, explanation.reason);
}

int run_rules_make(const struct workspace *workspace, const struct overlay_flags *flags,
                   json_t **rules, struct error *err)
{
    *rules = NULL;
    if (!flags->presets.count && !flags->hide.count && !flags->show.count)
        return 0;
    autopolicy struct policy *policy = workspace_load_policy(workspace, err);
    int result = policy ? 0 : error_value(err->number);
    for (size_t i = 0; i < flags->presets.count && result == 0; i++)
        result = check_preset(policy, flags->presets.items[i], err);
    autobuffer struct buffer overlay = {0}, encoded = {0};
    uint64_t id = 0;
    result = result ?: overlay_make(policy, flags, &overlay, &id, err);
    for (size_t i = 0; i < flags->hide.count && result == 0; i++)
        result = check_anchor(policy, flags, "--hide", flags->hide.items[i], err);
    for (size_t i = 0; i < flags->show.count && result == 0; i++)
        result = check_anchor(policy, flags, "--show", flags->show.items[i], err)
                     ?: check_shown(policy, flags->show.items[i], err);
    if (result < 0 || overlay.length == 0)
        return result;
    base64_encode(&encoded, overlay.data, overlay.length);
    if (!encoded.failed)
        *rules = json_pack("{so ss s{so so so}}", "id", json_sprintf("%016" PRIx64, id), "overlay",
                           encoded.data, "flags", "with",
                           json_text_array(flags->presets.items, flags->presets.count), "hide",
                           json_text_array(flags->hide.items, flags->hide.count), "show",
                           json_text_array(flags->show.items, flags->show.count));
    return *rules ? 0 : error_system(err, ENOMEM, "cannot read the command line");
}
