/*
 * The input is a name, and then patterns, a line each. All of them at once must match just if one
 * of them does alone, folding may only add matches, and a quoted name must match itself.
 */
#include "policy/parse/pattern.h"

#include <limits.h>
#include <string.h>

#include "base/path.h"
#include "policy/match/automaton.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Whether the rules take the last component of `path`. */
static bool matches(const struct policy_rule *rules, size_t count, const char *path, unsigned flags)
{
    struct automaton *automaton = automaton_new(rules, count, 1);
    autofree char *copy = strdup(path);
    autonodes struct node_set even, odd;
    node_set_init(&even);
    node_set_init(&odd);
    struct node_set *from = &even;
    struct rule_match match = {0};
    automaton_start(automaton, 0, from);
    for (char *rest, *name = strtok_r(copy, "/", &rest); name; name = strtok_r(NULL, "/", &rest)) {
        struct node_set *below = from == &even ? &odd : &even;
        if (automaton_step(automaton, from->items, from->count, name, flags, &match, below) < 0)
            abort();
        node_set_sort(below);
        from = below;
    }
    automaton_free(automaton);
    return match.rule != NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    autofree char *text = strndup((const char *)data, size < 512 ? size : 512);
    char *rest = text;
    const char *path = strsep(&rest, "\n");
    struct policy_rule rules[16];
    size_t count = 0;
    bool any = false;
    for (const char *line; count < ARRAY_SIZE(rules) && (line = strsep(&rest, "\n"));) {
        if (pattern_problem(line) || *line == '!')
            continue;
        autobuffer struct buffer start = {0};
        if (*line == '/')
            pattern_literal_start(line, &start);
        rules[count] = (struct policy_rule){line, .level = VERDICT_HIDE};
        any |= matches(&rules[count++], 1, path, JUDGE_DIR);
    }
    if (matches(rules, count, path, JUDGE_DIR) != any ||
        matches(rules, count, path, JUDGE_DIR | JUDGE_FOLD) < any)
        abort();

    autofree char *normal = path_normalize(path);
    autobuffer struct buffer quoted = {0};
    pattern_quote(&quoted, normal);
    if (normal[1] &&
        !matches(&(struct policy_rule){quoted.data, .level = VERDICT_HIDE}, 1, normal, 0))
        abort();
    return 0;
}
