/* What the spec's presets add to the sandbox, apart from their mounts and variables. */
#include "sandbox/supervisor/sandbox.h"
#include "sandbox/toolchain.h"

int sandbox_use_presets(struct sandbox *box, struct error *err)
{
    struct launch_spec *spec = &box->spec;
    if (!spec->presets.count || !spec->workspace)
        return 0;
    int result = toolchain_resolve(spec, launch_list_strings(&spec->presets), &box->presets, err);
    for (size_t i = 0; result == 0 && i < box->presets.count; i++) {
        const struct preset_item *item = &box->presets.items[i];
        /* No preset shows it, but a system directory may. */
        if (item->kind == PRESET_HIDE)
            launch_spec_add(spec, &spec->masked, item->text);
        if (item->kind == PRESET_HOST && spec->network == NETWORK_LIST)
            launch_spec_add(spec, &spec->hosts, item->text);
    }
    return result;
}
