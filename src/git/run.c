#include "git/run.h"

#include <grp.h>
#include <pwd.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/program.h"
#include "base/spawn.h"
#include "base/text.h"

enum {
    WORDS_MAX = GIT_WORDS_MAX + 6,
    OUTPUT_MAX = 1 << 30,
};

/* In these lists, NAME=VALUE sets a variable and NAME alone removes it. */
static const char *const always[] = {
    /* What a caller that git itself started would pass on about its own repository. */
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_SHALLOW_FILE",
    "GIT_QUARANTINE_PATH",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_GLOB_PATHSPECS",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_LITERAL_PATHSPECS",
    "GIT_ICASE_PATHSPECS",
    /* A partial clone would fetch what a draft names. Unlike a setting, this beats any config. */
    "GIT_ALLOW_PROTOCOL=none",
    "GIT_NO_LAZY_FETCH=1",
    "GIT_NO_REPLACE_OBJECTS=1",
    /* Merging a reftable removes tables that drafts still list. No setting stops it. */
    "GIT_TEST_REFTABLE_AUTOCOMPACTION=false",
    NULL,
};

/* The user's and the system's config define filters, which a draft's attributes could choose. */
static const char *const in_scratch[] = {
    "GIT_DIR=.",
    "GIT_CONFIG_PARAMETERS",
    "GIT_CONFIG_COUNT",
    "GIT_CONFIG_NOSYSTEM=1",
    "GIT_CONFIG_GLOBAL=/dev/null",
    /* Git before 2.32 does not know the last, and finds that config through these. */
    "HOME=/dev/null",
    "XDG_CONFIG_HOME",
    NULL,
};

/* `env` ends with NULL, and has room for the additions. */
static void change_environment(const char **env, const char *const *changes)
{
    for (; *changes; changes++) {
        size_t length = strcspn(*changes, "=");
        const char **kept = env;
        for (const char **at = env; *at; at++)
            if (strncmp(*at, *changes, length) != 0 || (*at)[length] != '=')
                *kept++ = *at;
        if ((*changes)[length])
            *kept++ = *changes;
        *kept = NULL;
    }
}

/* Root must not run what another user has configured, nor leave its own files in their .git. */
static int become_owner(void *context, struct error *err)
{
    const struct git_command *command = context;
    if (setgroups(0, NULL) < 0 || setgid(command->gid) < 0 || setuid(command->uid) < 0)
        return error_system(err, errno, "cannot become user %u", (unsigned)command->uid);
    return 0;
}

static pid_t start(const struct git_command *command, const char *const *words, const int fds[3])
{
    autofree char *found = command->program ? NULL : program_find_on_path("git");
    if (!command->program && !found)
        return -ENOENT;
    const char *argv[WORDS_MAX] = {command->program ?: found, "-c", "core.hooksPath=/dev/null",
                                   "-c", "core.fsmonitor=false"};
    for (size_t at = 5; *words; argv[at++] = *words++)
        if (at == WORDS_MAX - 1)
            return -E2BIG;
    bool as_owner = geteuid() == 0 && command->uid != 0;
    const struct passwd *owner = as_owner ? getpwuid(command->uid) : NULL;
    autofree char *home = text_format("HOME=%s", owner ? owner->pw_dir : "/");
    size_t count = 0;
    while (environ[count])
        count++;
    autofree const char **env =
        calloc(count + ARRAY_SIZE(always) + ARRAY_SIZE(in_scratch) + 1, sizeof *env);
    if (!env || !home)
        return -ENOMEM;
    memcpy(env, environ, count * sizeof *env);
    change_environment(env, always);
    if (as_owner)
        change_environment(env, (const char *[]){home, "XDG_CONFIG_HOME", NULL});
    if (command->is_scratch)
        change_environment(env, in_scratch);
    return spawn_start(&(struct spawn){
        .argv = (char *const *)argv,
        .env = (char *const *)env,
        .dir = command->dir,
        .fds = fds,
        .fd_count = 3,
        .death_signal = command->timeout_ms ? 0 : SIGTERM,
        .prepare = as_owner ? become_owner : NULL,
        .context = (void *)command,
    });
}

int git_run(const struct git_command *command, const char *const *words, struct error *err)
{
    const struct buffer empty = {0};
    autoclose int input = file_in_memory(command->input ?: &empty);
    autoclose int output = file_in_memory(&empty), errors = file_in_memory(&empty);
    int result = input < 0 ? input : output < 0 ? output : errors < 0 ? errors : 0;
    int fds[] = {command->input_fd ?: input, command->output_fd ?: output, errors};
    int status = result ?: spawn_wait(start(command, words, fds), command->timeout_ms);
    if (status < 0)
        return error_system(err, status, "cannot run git");
    if (command->output && (result = file_read_from_start(output, OUTPUT_MAX, command->output)) < 0)
        return error_system(err, result, "cannot read what git %s prints", words[0]);
    if (WIFEXITED(status) && WEXITSTATUS(status) <= (command->must_succeed ? 0 : 1))
        return WEXITSTATUS(status);
    autobuffer struct buffer text = {0};
    const char *cause = file_read_from_start(errors, OUTPUT_MAX, &text) == 0 && text.length
                            ? text.data
                        : WIFEXITED(status) ? "it gave no reason"
                                            : "it was killed";
    return error_set(err, EIO, "git %s failed for %s: %.*s", words[0],
                     command->label ?: command->dir, (int)strcspn(cause, "\n"), cause);
}
