#include "cli/commands.h"

static const char starter[] =
    "# A policy for sbxfs. The reference is sbxfs-policy(5).\n"
    "#   sbxfs check FILE          validates it\n"
    "#   sbxfs why -p FILE PATH    explains what it says about a path\n"
    "#   sbxfs run -p FILE -- CMD  runs a command under it\n"
    "version: 1\n"
    "\n"
    "# Presets add toolchains, or hide more secrets; `sbxfs presets` lists them.\n"
    "# extends: [secrets]\n"
    "\n"
    "# What sessions see. A source is relative to this file, and ~ works.\n"
    "mounts:\n"
    "  # `protect` hides .env and the like, and keeps sessions from making your git run their "
    "code.\n"
    "  /project: {source: ., access: write, protect: [secrets, git]}\n"
    "  # /data:    {source: /srv/data}                        # read-only by default\n"
    "  # /scratch: {type: memory, size: 256M, access: write}  # shared, kept until stop\n"
    "  # /box:     {type: private, size: 1G, access: write}   # one for each session\n"
    "\n"
    "# For every session. Patterns are gitignore's; a leading / starts a workspace path.\n"
    "rules:\n"
    "  # hide: [\"*.pem\"]              # not listed, and not found\n"
    "  # read-only: [/project/docs/]  # readable, and never changed\n"
    "  # deny: [/project/secrets/]    # listed, but cannot be opened\n"
    "  # ask: [/project/deploy/]      # a change waits for `sbxfs approve`\n"
    "\n"
    "# More read-only host directories for the sandbox, at their own paths.\n"
    "# system: [/opt/toolchain]\n"
    "\n"
    "# Without profiles, a session has every mount and no network. With them, it has only what\n"
    "# its profile gives: sbxfs run --profile NAME. The one called \"default\" needs no flag.\n"
    "# profiles:\n"
    "#   default:\n"
    "#     network: [registry.npmjs.org, pypi.org, files.pythonhosted.org]\n"
    "#     limits: {timeout: 1h}\n"
    "#     # pin: true   # always work in a draft, over a snapshot of the sources\n"
    "#   reviewer:\n"
    "#     allow: {/project: read}\n";

static int init_main(const struct arguments *args UNUSED)
{
    fputs(starter, stdout);
    return 0;
}

const struct command init_command = {
    .name = "init",
    .summary = "print a commented starter policy",
    .details = "Save it in a project, and name it with -p or $SBXFS_POLICY:\n"
               "  sbxfs init >sbxfs.yaml && sbxfs run -p sbxfs.yaml",
    .main = init_main,
};
