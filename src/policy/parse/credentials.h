/* Reads `credentials`, which a policy file, the config and a preset spell alike. */
#pragma once

#include "policy/credential.h"
#include "policy/parse/reader.h"

/* Into a struct credential_list. A relative `file` starts at the directory of the YAML file. */
value_reader read_credentials;

/*
 * Adds copies to the policy, each in place of an earlier one of its name. With `listed`, the
 * policy's first profile lists them.
 */
void credentials_add(struct loader *loader, struct credential_list list, bool listed);
/* Only hides their files, as credentials_add() does too. */
void credentials_protect(struct loader *loader, struct credential_list list);
