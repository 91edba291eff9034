/* Makes up steps, or reads them, and compares their outcomes. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "random-ops.h"

static const char usage[] =
    "usage: random-ops [-s SEED] [-n STEPS] [-x PREFIX]... [-m] [-v] [-r] REFERENCE TESTED\n"
    "Applies the same random steps to two equal directories, and compares results and trees.\n"
    "  -n 0  only compares the trees\n"
    "  -x    leaves out the operations whose names start with PREFIX\n"
    "  -m    makes up no mode that keeps the owner from reading or writing\n"
    "  -v    prints every step\n"
    "  -r    reads such steps from stdin instead of making them up\n";

enum {
    MAX_OPERATIONS = 128,
    STEPS_SHOWN = 25,
    STEPS_PER_TREE_CHECK = 100,
};

static const struct operation *operations[MAX_OPERATIONS];
static int weights[MAX_OPERATIONS];
static size_t operation_count;
static unsigned least_mode;

static long below(long limit)
{
    return lrand48() % limit;
}

static void gather(const struct operation *table)
{
    for (; table->name; table++) {
        weights[operation_count] = table->weight;
        operations[operation_count++] = table;
    }
}

static void leave_out(const char *prefix)
{
    for (size_t i = 0; i < operation_count; i++)
        if (text_starts_with(operations[i]->name, prefix))
            weights[i] = 0;
}

static const struct operation *pick_operation(void)
{
    for (;;) {
        size_t i = (size_t)below((long)operation_count);
        if (below(16) < weights[i])
            return operations[i];
    }
}

/* Few names, so that steps meet each other's files; and no "..", so that none leaves the tree. */
static void pick_path(int base, enum aim aim, char *path)
{
    for (int tries = below(10) ? 12 : 1; tries > 0; tries--) {
        struct stat status;
        size_t length = 0;
        bool exists;
        do {
            length +=
                (size_t)sprintf(path + length, "%s%c", length ? "/" : "", 'a' + (int)below(5));
            exists = fstatat(base, path, &status, AT_SYMLINK_NOFOLLOW) == 0;
        } while (exists && length < 8 && (S_ISDIR(status.st_mode) ? below(4) : !below(16)));
        if (!exists ? aim == AIM_NEW
                    : aim == AIM_ANY || (aim == AIM_FILE && S_ISREG(status.st_mode)) ||
                          (aim == AIM_DIRECTORY && S_ISDIR(status.st_mode)))
            return;
    }
}

/* Mostly small, often at the edge of a page, sometimes longer than one request carries. */
static long pick_size(void)
{
    long sizes[] = {below(64), below(9000), 4096 * (1 + below(4)) + below(3) - 1};
    return below(12) ? sizes[below(3)] : below(MAX_LENGTH);
}

static void make_up(const struct side *reference, struct step *step)
{
    static const unsigned modes[] = {0700, 0755, 0777, 02775, 01777, 0750, 0644, 0555, 0311, 0};
    *step = (struct step){.operation = pick_operation(), .at = (int)below(HANDLES)};
    struct stat status;
    if (fstat(reference->handles[step->at].fd, &status) != 0 || !S_ISDIR(status.st_mode))
        step->at = NO_HANDLE;
    pick_path(step->at == NO_HANDLE ? reference->root : reference->handles[step->at].fd,
              step->operation->aim, step->path);
    pick_path(reference->root, below(2) ? AIM_NEW : AIM_ANY, step->other_path);
    step->handle = (int)below(HANDLES);
    step->other_handle = (int)below(HANDLES);
    step->offset = below(4) ? pick_size() : 0;
    step->length = pick_size();
    step->mode = modes[below(below(4) ? 6 : ARRAY_SIZE(modes))] | least_mode;
}

static void print_step(const struct step *step)
{
    printf("%s at=%d %s %s handle=%d,%d offset=%ld length=%ld mode=%o\n", step->operation->name,
           step->at, step->path, step->other_path, step->handle, step->other_handle, step->offset,
           step->length, step->mode);
}

static bool read_step(struct step *step)
{
    char name[32];
    if (scanf("%31s at=%d %63s %63s handle=%d,%d offset=%ld length=%ld mode=%o", name, &step->at,
              step->path, step->other_path, &step->handle, &step->other_handle, &step->offset,
              &step->length, &step->mode) != 9)
        return false;
    for (size_t i = 0; i < operation_count; i++) {
        step->operation = operations[i];
        if (strcmp(operations[i]->name, name) == 0)
            return true;
    }
    fprintf(stderr, "random-ops: unknown operation %s\n", name);
    exit(2);
}

/* Prints the first line in which two descriptions differ. */
static bool agree(const char *what, const struct buffer seen[2])
{
    const char *a = seen[0].data;
    const char *b = seen[1].data;
    if (strcmp(a, b) == 0)
        return true;
    for (size_t length; length = strcspn(a, "\n") + 1, strncmp(a, b, length) == 0;) {
        a += length;
        b += length;
    }
    printf("DIFFERENT: %s\n  reference: %.*s\n     tested: %.*s\n", what, (int)strcspn(a, "\n"), a,
           (int)strcspn(b, "\n"), b);
    return false;
}

/* The kernel finds these faults in a call before FUSE gets to find that permission is lacking. */
static bool fails_earlier(const int errors[2])
{
    return errors[0] == EACCES && (errors[1] == EPERM || errors[1] == ENOENT ||
                                   errors[1] == EISDIR || errors[1] == ENOTDIR);
}

/* Compares the outcome of a step; or, without one, the trees. Counts in *succeeded. */
static bool compare(struct side sides[2], const struct step *step, long *succeeded)
{
    struct buffer seen[2] = {0};
    int errors[2] = {0};
    for (int i = 0; i < 2; i++) {
        buffer_puts(&seen[i], "");
        if (!step) {
            describe_tree(sides[i].root, &seen[i]);
            continue;
        }
        long result = step->operation->apply(&sides[i], step, &seen[i]);
        errors[i] = result < 0 ? errno : 0;
        buffer_printf(&seen[i], " = %ld %s", result, errors[i] ? strerrorname_np(errors[i]) : "");
        *succeeded += i == 0 && result >= 0;
    }
    bool same = fails_earlier(errors) || agree(step ? step->operation->name : "tree", seen);
    buffer_free(&seen[0]);
    buffer_free(&seen[1]);
    return same;
}

struct options {
    long seed;
    long steps;
    bool verbose;
    bool replay;
};

static int run(struct side sides[2], const struct options *options)
{
    struct step recent[STEPS_SHOWN];
    long done = 0;
    long succeeded = 0;
    bool same = true;
    while (same && (options->replay || done < options->steps)) {
        struct step *step = &recent[done % STEPS_SHOWN];
        if (!options->replay)
            make_up(&sides[0], step);
        else if (!read_step(step))
            break;
        if (options->verbose)
            print_step(step);
        same = compare(sides, step, &succeeded);
        drop_nameless_paths(sides);
        if (++done % STEPS_PER_TREE_CHECK == 0 && same)
            same = compare(sides, NULL, &succeeded);
    }
    if (same && compare(sides, NULL, &succeeded)) {
        printf("seed %ld: the same after %ld steps, of which %ld succeeded\n", options->seed, done,
               succeeded);
        return 0;
    }
    printf("seed %ld, after %ld steps\n", options->seed, done);
    for (long i = done < STEPS_SHOWN ? 0 : done - STEPS_SHOWN; i < done && !options->verbose; i++)
        print_step(&recent[i % STEPS_SHOWN]);
    return 1;
}

int main(int argc, char **argv)
{
    gather(name_operations);
    gather(data_operations);
    struct options options = {.seed = 1, .steps = 1000};
    for (int letter; (letter = getopt(argc, argv, "s:n:x:mvr")) != -1;) {
        if (letter == 's' || letter == 'n')
            *(letter == 's' ? &options.seed : &options.steps) = strtol(optarg, NULL, 10);
        else if (letter == 'v' || letter == 'r')
            *(letter == 'v' ? &options.verbose : &options.replay) = true;
        else if (letter == 'm')
            least_mode = S_IRUSR | S_IWUSR;
        else if (letter == 'x')
            leave_out(optarg);
        else
            optind = argc;
    }
    if (argc - optind != 2) {
        fputs(usage, stderr);
        return 2;
    }

    struct side sides[2] = {0};
    for (int i = 0; i < 2; i++) {
        sides[i].root = open(argv[optind + i], O_PATH | O_DIRECTORY);
        if (sides[i].root < 0) {
            perror(argv[optind + i]);
            return 2;
        }
        for (int handle = 0; handle < HANDLES; handle++)
            sides[i].handles[handle].fd = -1;
    }
    setlinebuf(stdout);
    signal(SIGPIPE, SIG_IGN);
    srand48(options.seed);
    umask(options.seed % 2 ? 022 : 0);
    return run(sides, &options);
}
