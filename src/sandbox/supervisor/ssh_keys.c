#include "sandbox/supervisor/ssh_keys.h"

#include <string.h>

#include "sandbox/supervisor/host_files.h"

#define BLANKS " \t\r"

enum {
    FILE_MAX = 16 << 20
};

static bool is_key_type(const char *word)
{
    return text_starts_with(word, "ssh-") || text_starts_with(word, "ecdsa-") ||
           text_starts_with(word, "sk-");
}

size_t ssh_keys_line_length(const char *line)
{
    const char *word = line + strspn(line, BLANKS);
    for (bool follows_type = false; *word && *word != '#'; word += strspn(word, BLANKS)) {
        /* A key starts with the length of its type's name, in four bytes. */
        bool is_key = follows_type && text_starts_with(word, "AAAA");
        follows_type = is_key_type(word);
        word += strcspn(word, BLANKS);
        if (is_key)
            return (size_t)(word - line);
    }
    return 0;
}

int ssh_keys_read(const struct sandbox *box, const char *path, struct buffer *out)
{
    autohostfile struct host_file file = {0};
    autobuffer struct buffer text = {0};
    int result =
        host_file_find_warily(box, path, &file) ?: host_file_read(box, &file, FILE_MAX, &text);
    for (char *rest = text.data, *line; result == 0 && (line = strsep(&rest, "\n"));) {
        size_t length = ssh_keys_line_length(line);
        if (length)
            buffer_printf(out, "%.*s\n", (int)length, line);
    }
    return result;
}
