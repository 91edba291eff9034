#include "policy/match/fold.h"

#include <limits.h>
#include <locale.h>
#include <pthread.h>
#include <string.h>
#include <wctype.h>

#include "base/text.h"

static const struct {
    uint32_t first, last;
    const char *plain;
} simpler[] = {
    {0x00ad, 0x00ad, ""},    {0x00df, 0x00df, "ss"}, {0x017f, 0x017f, "s"},
    {0x034f, 0x034f, ""},    {0x061c, 0x061c, ""},   {0x115f, 0x1160, ""},
    {0x17b4, 0x17b5, ""},    {0x180b, 0x180f, ""},   {0x1e9e, 0x1e9e, "ss"},
    {0x200b, 0x200f, ""},    {0x202a, 0x202e, ""},   {0x2060, 0x206f, ""},
    {0x212a, 0x212a, "k"},   {0x3164, 0x3164, ""},   {0xfb00, 0xfb00, "ff"},
    {0xfb01, 0xfb01, "fi"},  {0xfb02, 0xfb02, "fl"}, {0xfb03, 0xfb03, "ffi"},
    {0xfb04, 0xfb04, "ffl"}, {0xfb05, 0xfb06, "st"}, {0xfe00, 0xfe0f, ""},
    {0xfeff, 0xfeff, ""},    {0xffa0, 0xffa0, ""},   {0xfff0, 0xfff8, ""},
    {0x1bca0, 0x1bca3, ""},  {0x1d173, 0x1d17a, ""}, {0xe0000, 0xe0fff, ""},
};

static locale_t unicode;

static void open_unicode(void)
{
    unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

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
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (character < 0x80) {
        bool letter = (character | 0x20) >= 'a' && (character | 0x20) <= 'z';
        return !letter ? character : upper ? character & ~0x20U : character | 0x20;
    }
    pthread_once(&once, open_unicode);
    if (!unicode)
        return character;
    return upper ? towupper_l(character, unicode) : towlower_l(character, unicode);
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

bool fold_simplify(const char *name, char *out)
{
    const char *first = out;
    bool differs = false;
    while (*name) {
        const char *start = name, *plain = NULL;
        uint32_t character = character_next(&name);
        for (size_t i = 0; i < ARRAY_SIZE(simpler) && simpler[i].first <= character; i++)
            if (character <= simpler[i].last)
                plain = simpler[i].plain;
        out = mempcpy(out, plain ? plain : start, plain ? strlen(plain) : (size_t)(name - start));
        differs |= plain != NULL;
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
