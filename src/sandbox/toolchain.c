#include "sandbox/toolchain.h"

#include <string.h>

#include "base/path.h"

int toolchain_resolve(const struct launch_spec *spec, struct policy_strings names,
                      struct preset_items *out, struct error *err)
{
    autospec struct launch_spec own = {0};
    launch_spec_add_all(&own, &own.masked, launch_list_strings(&spec->masked));
    launch_spec_add_all(&own, &own.masked, launch_list_strings(&spec->writable));
    if (own.failed)
        return error_system(err, ENOMEM, "cannot use the presets");
    return preset_resolve(names, launch_list_strings(&own.masked), out, err);
}

/* NULL if the spec has it already, or if it is broken. */
static struct preset *load_unused(const struct launch_spec *spec, const char *name)
{
    for (size_t i = 0; i < spec->presets.count; i++)
        if (strcmp(spec->presets.items[i], name) == 0)
            return NULL;
    struct error ignored;
    return preset_load(name, &ignored);
}

static bool would_show(const struct launch_spec *spec, const char *name, const char *program)
{
    struct error ignored;
    autoitems struct preset_items items = {0};
    autofree char *named = path_normalize(program), *real = realpath(program, NULL);
    if (!named || !real ||
        toolchain_resolve(spec, (struct policy_strings){&name, 1}, &items, &ignored) < 0)
        return false;
    bool has_named = preset_items_cover(&items, named), has_real = preset_items_cover(&items, real);
    return (has_named || has_real) && (has_named || preset_path_is_system(named)) &&
           (has_real || preset_path_is_system(real));
}

char *toolchain_find_preset(const struct launch_spec *spec, const char *program)
{
    AUTO(arena_free) struct arena arena = {0};
    struct policy_strings names = preset_names(&arena);
    for (int listed = 1; listed >= 0; listed--)
        for (size_t i = 0; i < names.count; i++) {
            autopreset struct preset *preset = load_unused(spec, names.items[i]);
            if (preset && preset_has_program(preset, path_name(program)) == listed &&
                (listed || !preset->agent) && would_show(spec, preset->name, program))
                return strdup(preset->name);
        }
    return NULL;
}

char *toolchain_find_preset_by_name(const struct launch_spec *spec, const char *name)
{
    AUTO(arena_free) struct arena arena = {0};
    struct policy_strings names = preset_names(&arena);
    for (size_t i = 0; i < names.count; i++) {
        autopreset struct preset *preset = load_unused(spec, names.items[i]);
        if (preset && preset_has_program(preset, name))
            return strdup(preset->name);
    }
    return NULL;
}

void toolchain_advise(const struct launch_spec *spec, const char *preset, struct buffer *out)
{
    buffer_printf(out, spec->builtin ? "add --with %s" : "add %s to `extends` in the policy",
                  preset);
}
