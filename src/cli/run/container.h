/* For sbxfs doctor: what a container withholds, and the settings that give it. */
#pragma once

#include "cli/run/finding.h"

/* By the marks that Kubernetes, docker, podman and systemd-nspawn leave. */
bool container_is_around(void);

extern const struct container_setting setting_device, setting_entry_point, setting_capabilities,
    setting_limits, setting_volume;

struct finding container_check_seccomp(void);
/* These name likely causes, and so have nothing to report if a sandbox works in spite of them. */
struct finding container_check_proc(bool sandbox_works);
struct finding container_check_profile(bool sandbox_works);
struct finding container_check_capabilities(bool sandbox_works);
