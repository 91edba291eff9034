/* A session writes the new version of git's config. The input has the old one, a NUL, and that. */
#include <stdint.h>
#include <string.h>

#include "base/text.h"
#include "git/config_check.h"
#include "git/format.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static enum git_remote_use no_remote(void *context UNUSED, const char *name UNUSED)
{
    return GIT_REMOTE_UNUSED;
}

static bool no_path(void *context UNUSED, const char *path UNUSED)
{
    return false;
}

/* The other reader of the config, and a list that owes nothing to the check's. */
static void take_fixed(void *out, const char *section, const char *key, const char *value)
{
    bool is_free = text_has_word("branch lfs", section) ||
                   (strcmp(section, "remote") == 0 && text_has_word("url fetch tagopt", key)) ||
                   (strcmp(section, "submodule") == 0 && text_has_word("url active update", key));
    if (!is_free)
        buffer_printf(out, "%s.%s=%s\n", section, key, value);
}

static void list_fixed(const struct buffer *text, struct buffer *out)
{
    buffer_puts(out, "");
    if (git_config_each(text->data, text->length, take_fixed, out) < 0)
        abort();
}

static void expect_same_addresses(const struct gitconfig *before, const struct gitconfig *after)
{
    for (const struct gitconfig_entry *old = before->entries;
         old && old < before->entries + before->count; old++)
        if (strcmp(old->section, "remote") == 0 && strcmp(old->key, "url") == 0 &&
            !gitconfig_agree(before, after, old))
            abort();
}

static int expect_agreement(void *both, const struct gitconfig_change *change)
{
    const struct gitconfig *const *configs = both;
    if (!gitconfig_agree(configs[0], configs[1], change->name))
        abort();
    return 0;
}

/* Over an unchanged file, a merge gives the other side's settings. */
static void expect_merge(const struct gitconfig *before, const struct gitconfig *after)
{
    autobuffer struct buffer text = {0};
    autogitconfig struct gitconfig merged = {0};
    if (gitconfig_merge(before, before, after, &text, NULL) < 0)
        abort();
    const struct gitconfig *both[] = {&merged, after};
    if (gitconfig_parse(&text, &merged, NULL) == 0)
        gitconfig_compare(&merged, after, expect_agreement, both);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    size_t first = strnlen((const char *)data, size), rest = first + (first < size);
    autobuffer struct buffer old = {0}, new = {0}, old_fixed = {0}, new_fixed = {0};
    buffer_append(&old, data, first);
    buffer_append(&new, data + rest, size - rest);
    autogitconfig struct gitconfig before = {0}, after = {0};
    if (gitconfig_parse(&old, &before, NULL) < 0 || gitconfig_parse(&new, &after, NULL) < 0)
        return 0;
    const struct gitconfig_place place = {
        .remote_use = no_remote, .is_read_only = no_path, .is_own_worktree = no_path};
    if (gitconfig_check(&after, &after, &place, NULL) < 0)
        abort();
    if (gitconfig_check(&before, &after, &place, NULL) < 0)
        return 0;
    list_fixed(&old, &old_fixed);
    list_fixed(&new, &new_fixed);
    if (strcmp(old_fixed.data, new_fixed.data) != 0)
        abort();
    expect_same_addresses(&before, &after);
    expect_merge(&before, &after);
    return 0;
}
