/*
 * Linked into every program of a sanitized build, for when it runs inside a sandbox, where the
 * environment is cleared. The leak check needs ptrace, so only ASAN_OPTIONS turns it on; and a
 * report must not exit with 1, which a test would take for a refusal.
 */
const char *__asan_default_options(void);
const char *__ubsan_default_options(void);

const char *__asan_default_options(void)
{
    return "detect_leaks=0:exitcode=99";
}

const char *__ubsan_default_options(void)
{
    return "print_stacktrace=1:exitcode=99";
}
