/* waiting-readers COUNT FILE: that many threads each open FILE, read it once and print that. */
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

static void *read_once(void *path)
{
    char text[4096];
    int fd = open(path, O_RDONLY);
    ssize_t got = fd < 0 ? -1 : read(fd, text, sizeof text);
    if (got < 0)
        err(1, "%s", (const char *)path);
    fwrite(text, 1, (size_t)got, stdout);
    close(fd);
    return NULL;
}

int main(int argc, char **argv)
{
    static pthread_t threads[4096];
    size_t count = argc == 3 ? strtoul(argv[1], NULL, 10) : 0;
    if (count == 0 || count > sizeof threads / sizeof *threads)
        errx(2, "usage: waiting-readers COUNT FILE");
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 256 << 10);
    for (size_t i = 0; i < count; i++)
        if (pthread_create(&threads[i], &small, read_once, argv[2]) != 0)
            errx(1, "cannot start reader %zu", i);
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
