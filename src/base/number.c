#include "base/number.h"

#include <limits.h>
#include <string.h>

/* More than any base, if `letter` is no digit. */
static unsigned digit_value(char letter)
{
    if (letter >= '0' && letter <= '9')
        return (unsigned)(letter - '0');
    letter |= 'a' ^ 'A';
    return letter >= 'a' && letter <= 'f' ? (unsigned)(letter - 'a' + 10) : UINT_MAX;
}

int number_scan(const char **text, unsigned base, uint64_t max, uint64_t *number)
{
    const char *at = *text;
    if (!at || digit_value(*at) >= base)
        return -EINVAL;
    uint64_t sum = 0;
    for (unsigned digit; (digit = digit_value(*at)) < base; at++) {
        if (digit > max || sum > (max - digit) / base)
            return -ERANGE;
        sum = sum * base + digit;
    }
    *text = at;
    *number = sum;
    return 0;
}

int number_parse(const char *text, unsigned base, uint64_t max, uint64_t *number)
{
    for (const char *at = text; at && *at; at++)
        if (digit_value(*at) >= base)
            return -EINVAL;
    return number_scan(&text, base, max, number);
}

int number_parse_int(const char *text)
{
    uint64_t number = 0;
    return number_parse(text, 10, INT_MAX, &number) ?: (int)number;
}

int number_after(const char *text, const char *label, unsigned base, uint64_t *number)
{
    const char *at = text ? strstr(text, label) : NULL;
    if (!at)
        return -EINVAL;
    at += strlen(label);
    at += strspn(at, " \t");
    return number_scan(&at, base, UINT64_MAX, number);
}
