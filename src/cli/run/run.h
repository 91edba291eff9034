/* The commands of this directory. */
#pragma once

#include "base/command.h"

extern const struct command run_command, doctor_command;

/* The flags of `run` that choose a session and its sandbox. `mcp` passes them on to `run`. */
/* clang-format off */
#define SESSION_FLAGS \
    FLAG_POLICY, \
    {"session", 's', "SESSION", "the session to open or reopen"}, \
    {"profile", 0, "NAME", "the profile of a new session"}, \
    {"allow", 0, "PATH[=read|write]", "narrow a new session to these workspace paths"}, \
    {"draft", 0, NULL, "keep changes in a draft, and leave the sources as they are"}, \
    {"pin", 0, NULL, "lay the draft over a snapshot, which only sbxfs update moves"}, \
    {"io", 0, "direct|cached", "cached opens the files of a draft or read-only mount faster"}, \
    {"with", 0, "PRESET", "add a toolchain, or more rules; see sbxfs presets"}, \
    {"hide", 0, "PATTERN", "also hide the files that match"}, \
    {"show", 0, "PATTERN", "show these files although a built-in secret rule hides them"}, \
    {"save", 0, NULL, "make the session remember these flags, in place of earlier ones"}, \
    {"read", 0, "PATH", "also show this host path, read-only (built-in policy)"}, \
    {"write", 0, "PATH", "also show this host path, writable (built-in policy)"}, \
    {"net", 0, "none|host|HOST[:PORT]", "no network, the host's, or only these hosts"}, \
    {"ask-net", 0, NULL, "make each host that is not listed a question for the owner"}, \
    {"publish", 0, "[HOSTPORT:]PORT", "let the host's loopback reach this port of the sandbox"}, \
    {"socket", 0, "PATH", "let the command connect to this Unix socket of the host"}, \
    {"ssh-agent", 0, NULL, "let the command use the keys of your SSH agent"}, \
    {"directory", 'C', "DIR", "start in this directory of the sandbox"}
/* clang-format on */
