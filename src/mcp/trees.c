/* The tools that walk a tree: list and search. Neither follows a symlink below its start. */
#include <fcntl.h>
#include <fnmatch.h>
#include <fts.h>
#include <locale.h>
#include <regex.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "mcp/mcp.h"

enum {
    LINE_SHOWN = 400,   /* bytes of a matching line */
    BEFORE_MATCH = 100, /* of those, in a line that is longer */
};

struct tree_listing {
    struct mcp_call *call;
    size_t depth, limit;
    void (*visit)(struct tree_listing *walk, const FTSENT *entry);
    regex_t pattern;
    size_t found, shown, skipped;
    size_t length, size; /* of the answer's finished lines */
    bool cut_short;
};

/* Starts a line of the answer with the entry's path, if the entry is among those asked for. */
static bool begin_line(struct tree_listing *walk, const FTSENT *entry)
{
    if (++walk->found < mcp_count(walk->call, "offset", 1))
        return false;
    walk->cut_short = walk->shown == walk->limit;
    if (walk->cut_short)
        return false;
    const char *path = entry->fts_path;
    autofree char *escaped = text_escape(path + (text_starts_with(path, "./") ? 2 : 0));
    buffer_puts(&walk->call->text, escaped ? escaped : "?");
    return true;
}

/* Takes the line back if it does not fit. The first one stays, so that every call gets on. */
static void end_line(struct tree_listing *walk)
{
    struct buffer *text = &walk->call->text;
    buffer_puts(text, "\n");
    if (text->failed)
        return;
    walk->size += mcp_text_size(text->data + walk->length, text->length - walk->length);
    walk->cut_short = walk->shown > 0 && walk->size > MCP_TEXT_ROOM;
    if (walk->cut_short)
        buffer_truncate(text, walk->length);
    else
        walk->shown++;
    walk->length = text->length;
}

static int by_name(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

static int walk_tree(struct tree_listing *walk, struct error *err)
{
    char *roots[] = {(char *)mcp_string(walk->call, "path", "."), NULL};
    const char *glob = mcp_string(walk->call, "glob", NULL);
    FTS *tree = fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, by_name);
    if (!tree)
        return mcp_file_error(err, errno, "read", roots[0]);
    int result = 0;
    for (FTSENT *entry; result == 0 && !walk->cut_short && (entry = fts_read(tree));) {
        int info = entry->fts_info;
        bool is_root = entry->fts_level == 0;
        if (info == FTS_DNR || info == FTS_NS || info == FTS_ERR) {
            walk->skipped++;
            if (is_root)
                result = mcp_file_error(err, entry->fts_errno, "read", roots[0]);
        } else if (info != FTS_DP && !(is_root && info == FTS_D)) {
            if (!glob || fnmatch(glob, entry->fts_name, 0) == 0)
                walk->visit(walk, entry);
            if ((size_t)entry->fts_level >= walk->depth || strcmp(entry->fts_name, ".git") == 0)
                fts_set(tree, entry, FTS_SKIP);
        }
    }
    fts_close(tree);
    struct buffer *text = &walk->call->text;
    if (walk->shown == 0 && walk->found > 0)
        buffer_printf(text, "[there are only %zu]\n", walk->found);
    else if (walk->shown == 0)
        buffer_puts(text, "[nothing found]\n");
    if (walk->cut_short)
        buffer_printf(text, "[stopped after %zu; go on with offset %zu, or narrow the path]\n",
                      walk->shown, walk->found);
    if (walk->skipped)
        buffer_printf(text, "[%zu left out as unreadable or too large; see the explain tool]\n",
                      walk->skipped);
    return result;
}

static void list_entry(struct tree_listing *walk, const FTSENT *entry)
{
    if (!begin_line(walk, entry))
        return;
    mode_t mode = entry->fts_statp->st_mode;
    if (S_ISREG(mode))
        buffer_printf(&walk->call->text, "\t%lld", (long long)entry->fts_statp->st_size);
    else
        buffer_puts(&walk->call->text, S_ISDIR(mode) ? "/" : S_ISLNK(mode) ? "@" : "");
    end_line(walk);
}

static int call_list(struct mcp_call *call, struct error *err)
{
    struct tree_listing walk = {
        .call = call,
        .depth = mcp_count(call, "depth", mcp_string(call, "glob", NULL) ? SIZE_MAX : 1),
        .limit = mcp_count(call, "limit", 1000),
        .visit = list_entry,
    };
    return walk_tree(&walk, err);
}

/* Of a long line it shows the part with the match, and the column at which read finds that. */
static void show_match(struct tree_listing *walk, const char *line, size_t length, size_t column)
{
    struct buffer *text = &walk->call->text;
    size_t start = 0;
    regmatch_t match;
    if (mcp_fit_head(line, length, LINE_SHOWN) < length &&
        regexec(&walk->pattern, line, 1, &match, 0) == 0)
        start = (size_t)match.rm_so - mcp_fit_tail(line, (size_t)match.rm_so, BEFORE_MATCH);
    if (start > 0)
        buffer_printf(text, "[from column %zu]", column + start);
    size_t fit = mcp_fit_head(line + start, length - start, LINE_SHOWN);
    buffer_printf(text, "%.*s%s", (int)fit, line + start, start + fit < length ? "[...]" : "");
}

static void search_file(struct tree_listing *walk, const FTSENT *entry)
{
    if (entry->fts_info != FTS_F)
        return;
    autoclose int fd = mcp_open(entry->fts_path, O_RDONLY, NULL);
    autobuffer struct buffer content = {0};
    if (fd < 0 || entry->fts_statp->st_size > MCP_FILE_LIMIT ||
        file_read_all(fd, MCP_FILE_LIMIT, &content) < 0) {
        walk->skipped++;
        return;
    }
    if (content.length == 0 || memchr(content.data, '\0', content.length))
        return;
    char *rest = content.data + (text_starts_with(content.data, "\xef\xbb\xbf") ? 3 : 0);
    for (size_t number = 1; rest && *rest && !walk->cut_short; number++) {
        char *line = strsep(&rest, "\n");
        size_t length = strlen(line);
        if (length > 0 && line[length - 1] == '\r')
            line[--length] = '\0';
        if (regexec(&walk->pattern, line, 0, NULL, 0) != 0 || !begin_line(walk, entry))
            continue;
        buffer_printf(&walk->call->text, ":%zu:", number);
        show_match(walk, line, length, number == 1 ? (size_t)(line - content.data) + 1 : 1);
        end_line(walk);
    }
}

static int call_search(struct mcp_call *call, struct error *err)
{
    struct tree_listing walk = {
        .call = call,
        .depth = SIZE_MAX,
        .limit = mcp_count(call, "limit", 200),
        .visit = search_file,
    };
    const char *pattern = mcp_string(call, "pattern", "");
    /* regcomp() would take \d for a plain "d", and find the wrong lines without a word. */
    for (const char *at = pattern; (at = strchr(at, '\\')) && at[1]; at += 2)
        if (at[1] == 'd' || at[1] == 'D')
            return error_set(err, EINVAL, "bad pattern: POSIX has no \\d; write [0-9]");
    setlocale(LC_CTYPE, "C.UTF-8");
    int flags = REG_EXTENDED | (json_get_bool(call->arguments, "ignore_case") ? REG_ICASE : 0);
    int problem = regcomp(&walk.pattern, pattern, flags);
    if (problem) {
        char cause[128];
        regerror(problem, &walk.pattern, cause, sizeof cause);
        return error_set(err, EINVAL, "bad pattern: %s", cause);
    }
    int result = walk_tree(&walk, err);
    regfree(&walk.pattern);
    return result;
}

#define START_HELP "Where to start. Default: the working directory."
#define GLOB_HELP "Only names that match, such as *.c; no slashes."

const struct mcp_tool mcp_list = {
    .name = "list",
    .description = "List a directory, or find files by name. A directory ends in /, a symlink in "
                   "@, and a file has its size in bytes. It does not descend into .git.",
    .parameters =
        (const struct mcp_parameter[]){
            {"path", MCP_STRING, false, START_HELP},
            {"glob", MCP_STRING, false, GLOB_HELP},
            {"depth", MCP_COUNT, false, "Levels to descend. Default: 1, or all with glob."},
            {"offset", MCP_COUNT, false, "The first entry to show. Default: 1."},
            {"limit", MCP_COUNT, false, "The most entries to show. Default: 1000."},
            {0},
        },
    .call = call_list,
    .effect = MCP_READS,
    .slow = true,
};

const struct mcp_tool mcp_search = {
    .name = "search",
    .description = "Find lines in the text files of a tree, outside .git. Prints PATH:LINE:TEXT.",
    .parameters =
        (const struct mcp_parameter[]){
            {"pattern", MCP_STRING, true, "A POSIX extended regular expression, as for grep -E."},
            {"path", MCP_STRING, false, START_HELP},
            {"glob", MCP_STRING, false, GLOB_HELP},
            {"ignore_case", MCP_BOOLEAN, false, "Match in any letter case."},
            {"offset", MCP_COUNT, false, "The first match to show. Default: 1."},
            {"limit", MCP_COUNT, false, "The most lines to show. Default: 200."},
            {0},
        },
    .call = call_search,
    .effect = MCP_READS,
    .slow = true,
};
