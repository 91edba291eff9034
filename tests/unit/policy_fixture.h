/* What the policy tests share: a scratch directory, and verdicts as short words. */
#pragma once

#include "policy/match/verdict.h"
#include "unit/unit.h"

/* Each test then starts in a directory of its own, which holds a, b and HOME. */
void use_scratch(TCase *tests);
/* Runs a shell command there, which must succeed. */
void shell(const char *command);
/* The absolute path of `name` there. It lasts for the next few calls. */
const char *scratch(const char *name);

/* Writes policy.yaml and loads it, with the state in ./state. */
struct policy *try_policy(const char *text, struct error *err);
/* These make the policy and the judge that the checks below use; the fixture frees them. */
struct policy *use_policy(const char *text);
struct policy *use_builtin(const char *dir);
struct judge *use_judge(struct judge_settings settings);

/*
 * "write", "hide", ...; a path that ends with / is a directory, and a relative one is in the
 * scratch directory. It also checks that stepping name by name agrees.
 */
const char *level_at(const char *path, unsigned flags);
struct verdict verdict_at(const char *path);
const struct judge_state *state_at(const char *path);
const char *reason_at(const char *path, bool write);

#define expect(path, level) ck_assert_str_eq(level_at(path, 0), level)
#define expect_text(text, part)                                                                    \
    ck_assert_msg(strstr(text, part), "expected \"%s\" in \"%s\"", part, text)
