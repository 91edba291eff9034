#include "policy/match/hidden.h"

#include <string.h>

ssize_t hidden_part(const struct automaton *automaton, const char *path, size_t exempt,
                    unsigned flags)
{
    autofree char *copy = strdup(path);
    if (!copy)
        return -ENOMEM;
    autonodes struct node_set even, odd;
    node_set_init(&even);
    node_set_init(&odd);
    struct node_set *from = &even;
    automaton_start(automaton, 0, from);
    for (char *rest = copy, *name; (name = strsep(&rest, "/"));) {
        if (!*name)
            continue;
        struct node_set *below = from == &even ? &odd : &even;
        struct rule_match match;
        if (automaton_step(automaton, from->items, from->count, name,
                           rest ? flags | JUDGE_DIR : flags, &match, below) < 0)
            return -ENOMEM;
        size_t length = (size_t)(name - copy) + strlen(name);
        if (match.rule && match.rule->level == VERDICT_HIDE && length > exempt)
            return (ssize_t)length;
        node_set_sort(below);
        from = below;
    }
    return 0;
}
