#include "policy/match/fold.h"

#include <limits.h>
#include <string.h>
#include <utf8proc.h>

#include "base/text.h"

uint32_t character_next(const char **text)
{
    uint32_t point = (unsigned char)**text;
    size_t size = point < 0x80 ? 1 : text_decode_utf8(*text, strnlen(*text, 4), &point);
    if (size == 0)
        point = 0x110000 + (unsigned char)**text;
    *text += size ? size : 1;
    return point;
}

static uint32_t change_case(uint32_t character, bool upper)
{
    if (character >= 0x80)
        return (uint32_t)(upper ? utf8proc_toupper : utf8proc_tolower)((int32_t)character);
    bool letter = (character | 0x20) >= 'a' && (character | 0x20) <= 'z';
    return !letter ? character : upper ? character & ~0x20U : character | 0x20;
}

static uint32_t folded(uint32_t character)
{
    return change_case(change_case(character, true), false);
}

size_t fold_spellings(uint32_t character, uint32_t out[FOLD_SPELLINGS_MAX])
{
    const uint32_t all[] = {character, change_case(character, true), change_case(character, false),
                            folded(character)};
    size_t count = 0;
    for (size_t i = 0; i < ARRAY_SIZE(all); i++) {
        size_t seen = 0;
        while (seen < count && out[seen] != all[i])
            seen++;
        if (seen == count)
            out[count++] = all[i];
    }
    return count;
}

/*
 * If full case folding turns `character` into at most `room` ASCII letters, or into nothing, writes
 * those and returns how many. Otherwise -1.
 */
static int fold_to_ascii(uint32_t character, char *out, size_t room)
{
    /* Unicode reserves these for invisible characters, but utf8proc knows only assigned ones. */
    if (character == 0x2065 || (character >= 0xfff0 && character <= 0xfff8) ||
        (character >= 0xe0000 && character <= 0xe0fff))
        return 0;
    int32_t letters[4];
    ssize_t count = utf8proc_decompose_char((int32_t)character, letters, ARRAY_SIZE(letters),
                                            UTF8PROC_CASEFOLD | UTF8PROC_IGNORE, NULL);
    if (count < 0 || (size_t)count > room)
        return -1;
    for (ssize_t i = 0; i < count; i++) {
        if (letters[i] >= 0x80)
            return -1;
        out[i] = (char)letters[i];
    }
    return (int)count;
}

bool fold_simplify(const char *name, char *out)
{
    const char *first = out;
    bool differs = false;
    while (*name) {
        const char *start = name;
        uint32_t character = character_next(&name);
        size_t size = (size_t)(name - start);
        int count = character < 0x80 ? -1 : fold_to_ascii(character, out, size);
        out = count < 0 ? mempcpy(out, start, size) : out + count;
        differs |= count >= 0;
    }
    for (; out > first + 1 && (out[-1] == '.' || out[-1] == ' '); out--)
        differs = true;
    *out = '\0';
    return differs;
}

bool fold_equal(const char *a, const char *b)
{
    char simple_a[PATH_MAX], simple_b[PATH_MAX];
    if (strlen(a) >= PATH_MAX || strlen(b) >= PATH_MAX)
        return false;
    fold_simplify(a, simple_a);
    fold_simplify(b, simple_b);
    for (a = simple_a, b = simple_b; *a && *b;)
        if (folded(character_next(&a)) != folded(character_next(&b)))
            return false;
    return !*a && !*b;
}
