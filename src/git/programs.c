#include "git/programs.h"

#include <ctype.h>
#include <fnmatch.h>
#include <limits.h>
#include <string.h>

#include "base/buffer.h"
#include "base/path.h"

enum {
    NESTING_MAX = 8,
    UNKNOWN = 1, /* in a word, it stands for an expansion */
};

/* What the next word of a command is, options aside. */
enum expect {
    EXPECT_PROGRAM,
    EXPECT_SCRIPT,
    EXPECT_SHELL_SCRIPT,
    EXPECT_LINE,        /* after sh -c */
    EXPECT_FILE_OPTION, /* a script only follows -f */
    EXPECT_DIRECTORY,
    EXPECT_NOTHING,
};

/* Patterns for the names of programs, and for words of the shell, that run their arguments. */
static const char *const runners[] = {
    [EXPECT_PROGRAM] = "@(env|exec|command|nice|nohup|time|timeout|xargs|npx|uv|poetry|run|if|then|"
                       "elif|else|while|until|do|\\!|{|+([0-9.])?([smh]))",
    [EXPECT_SCRIPT] = "@(python*([0-9.])|pypy*([0-9.])|perl|ruby|node|nodejs|deno|bun|tsx|php|lua|"
                      "pwsh|Rscript|tclsh|source|.)",
    [EXPECT_SHELL_SCRIPT] = "@(sh|ash|bash|dash|ksh|zsh|fish)",
    [EXPECT_FILE_OPTION] = "@(awk|gawk|mawk|sed|jq)",
    [EXPECT_DIRECTORY] = "cd",
};

struct program_search {
    program_fn *each;
    void *context;
    unsigned depth;
    bool is_over, failed;
};

/* One list of commands. */
struct command_list {
    struct program_search *search;
    const char *at;
    enum expect expect;
    bool skips_word;   /* the target of a redirection, or an option's value */
    struct buffer dir; /* where cd has led, with a slash at its end */
};

static const char *read_list(struct program_search *search, const char *text, char closer);

/* Reads what follows a "$" or a backquote. */
static void read_expansion(struct command_list *list, char opener, struct buffer *word)
{
    const char *name = list->at + (*list->at == '{');
    size_t length = 0;
    if (opener == '`' || *list->at == '(') {
        list->at = read_list(list->search, list->at + (opener == '$'), opener == '`' ? '`' : ')');
    } else if (*list->at == '{') {
        length = strcspn(name, "}");
        list->at = name + length + (name[length] != '\0');
    } else {
        while (isalnum((unsigned char)name[length]) || name[length] == '_')
            length++;
        list->at += length;
    }
    bool is_home = word->length == 0 && length == 4 && strncmp(name, "HOME", 4) == 0;
    buffer_append(word, &(char){is_home ? '~' : UNKNOWN}, 1);
}

static void read_word(struct command_list *list, char closer, struct buffer *word)
{
    buffer_truncate(word, 0);
    buffer_puts(word, "");
    for (char quote = 0, c;
         (c = *list->at) && (quote || (c != closer && !strchr(" \t\n;&|()<>", c)));) {
        list->at++;
        if (quote ? c == quote : c == '"' || c == '\'')
            quote = quote ? '\0' : c;
        else if (quote != '\'' && (c == '$' || c == '`'))
            read_expansion(list, c, word);
        else if (quote != '\'' && c == '\\' && *list->at)
            buffer_append(word, list->at++, 1);
        else
            buffer_append(word, &c, 1);
    }
}

/* Appends the path that a word names, or returns false if the text does not tell. */
static bool resolve(const struct command_list *list, const char *word, struct buffer *path)
{
    bool from_start = word[0] == UNKNOWN && (word[1] == '/' || !word[1]);
    if (!*word || strchr(word + from_start, UNKNOWN) || list->dir.length + strlen(word) >= PATH_MAX)
        return false;
    if (!from_start && *word != '/' && *word != '~')
        buffer_append(path, list->dir.data, list->dir.length);
    buffer_printf(path, "%s%s", from_start ? "." : "", word + from_start);
    list->search->failed |= path->failed;
    return !path->failed;
}

static void take_file(const struct command_list *list, const char *word)
{
    struct program_search *search = list->search;
    autobuffer struct buffer path = {0};
    if (!search->is_over && resolve(list, word, &path))
        search->is_over = !search->each(search->context, path.data);
}

static void change_directory(struct command_list *list, const char *word)
{
    autobuffer struct buffer path = {0};
    if (!resolve(list, word, &path))
        return;
    buffer_truncate(&list->dir, 0);
    buffer_printf(&list->dir, "%s/", path.data);
}

static enum expect take_program(const struct command_list *list, const char *word)
{
    size_t name = strcspn(word, "=/");
    if (name > 0 && word[name] == '=')
        return EXPECT_PROGRAM;
    if (strchr(word, '/'))
        take_file(list, word);
    for (size_t i = 0; i < ARRAY_SIZE(runners); i++)
        if (runners[i] && strlen(path_name(word)) < 16 &&
            fnmatch(runners[i], path_name(word), FNM_EXTMATCH) == 0)
            return (enum expect)i;
    return EXPECT_NOTHING;
}

static enum expect take_option(struct command_list *list, const char *word)
{
    char last = word[1] == '-' ? '\0' : word[strlen(word) - 1];
    switch (list->expect) {
    case EXPECT_SHELL_SCRIPT:
        list->skips_word = last == 'o';
        return last == 'c' ? EXPECT_LINE : list->expect;
    case EXPECT_SCRIPT: /* These give the program's text or a module's name instead. */
        return last == 'c' || last == 'e' || last == 'm' ? EXPECT_NOTHING : list->expect;
    case EXPECT_FILE_OPTION:
        return last == 'f' ? EXPECT_SCRIPT : list->expect;
    default:
        return list->expect;
    }
}

static enum expect take_word(struct command_list *list, const char *word)
{
    if (*word == '-')
        return take_option(list, word);
    switch (list->expect) {
    case EXPECT_PROGRAM:
        return take_program(list, word);
    case EXPECT_SCRIPT:
    case EXPECT_SHELL_SCRIPT:
        if (strcmp(word, "run") == 0) /* deno run, bun run */
            return list->expect;
        take_file(list, word);
        break;
    case EXPECT_LINE:
        read_list(list->search, word, '\0');
        break;
    case EXPECT_DIRECTORY:
        change_directory(list, word);
        break;
    default:
        return list->expect;
    }
    return EXPECT_NOTHING;
}

/* Returns what follows `closer`. */
static const char *read_list(struct program_search *search, const char *text, char closer)
{
    struct command_list list = {search, text};
    autobuffer struct buffer word = {0};
    search->is_over |= ++search->depth > NESTING_MAX;
    for (char c; (c = *list.at) && c != closer && !search->is_over && !search->failed;) {
        if (c == '<' || c == '>') {
            list.at += strspn(list.at, "<>&|");
            list.skips_word = true;
        } else if (c == ' ' || c == '\t') {
            list.at++;
        } else if (strchr("\n;&|()", c)) {
            list.at++;
            list.expect = EXPECT_PROGRAM;
        } else {
            read_word(&list, closer, &word);
            search->failed |= word.failed || list.dir.failed;
            if (list.skips_word || word.failed)
                list.skips_word = false;
            else
                list.expect = take_word(&list, word.data);
        }
    }
    search->depth--;
    buffer_free(&list.dir);
    return list.at + (*list.at != '\0');
}

int programs_each(const char *line, program_fn *each, void *context)
{
    struct program_search search = {each, context};
    read_list(&search, line, '\0');
    return search.failed ? -ENOMEM : 0;
}
