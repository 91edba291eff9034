/* Telling a credential in a git setting by its looks. In doubt, it is one. */
#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "git/personal.h"

#define ALPHANUMERIC "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
#define EMPTY_TREE "4b825dc642cb6eb9a060e54bf8d69288fbee4904"

enum {
    LOGIN_MAX = 15,     /* a longer user in a web address is taken for a token */
    TOKEN_TAIL_MIN = 8, /* after a well-known prefix */
    MIXED_RUN_MIN = 20, /* digits and letters of both cases */
    RUN_MIN = 32,       /* digits and letters */
};

static const char *const secret_words[] = {
    "token",   "password", "passwd", "passphrase", "secret",    "apikey",       "api-key",
    "api_key", "cookie",   "bearer", "access_key", "accesskey", "authorization"};

static const char *const token_prefixes[] = {"ghp_",        "gho_",   "ghu_",  "ghs_",  "ghr_",
                                             "github_pat_", "glpat-", "xoxb-", "xoxp-", "npm_",
                                             "pypi-",       "sk-",    "hf_",   "AKIA",  "ATBB"};

static bool names_secret(const char *key)
{
    for (size_t i = 0; i < ARRAY_SIZE(secret_words); i++)
        if (strstr(key, secret_words[i]))
            return true;
    return text_ends_with(key, "pass") || text_has_word("extraheader sslkey proxysslkey", key);
}

/* USER:PASSWORD@HOST, with or without a scheme, or a token in place of the user. */
static bool has_login(const char *text)
{
    /* No shell reads a bare address, so a quote or a dollar sign is part of its password. */
    bool is_command = strpbrk(text, " \t");
    for (const char *at = text; (at = strchr(at, '@')); at++) {
        const char *start = at;
        while (start > text && !strchr(is_command ? "/ \t\"'" : "/", start[-1]))
            start--;
        const char *colon = memchr(start, ':', (size_t)(at - start));
        bool in_url = start - text >= 3 && strncmp(start - 3, "://", 3) == 0;
        /* Not a refspec such as HEAD:@{u}, nor a password that a variable supplies. */
        if (colon && !(is_command && colon[1] == '$') &&
            (in_url || (colon > start && isalnum((unsigned char)at[1]))))
            return true;
        if (in_url && at - start > LOGIN_MAX && !memchr(start, '$', (size_t)(at - start)))
            return true;
    }
    return false;
}

/* As in TOKEN=abc, "Authorization: abc", "Bearer abc" and "--password abc", but not TOKEN=$abc. */
static bool has_labelled_secret(const char *text, const char *word)
{
    for (const char *at = text; (at = strcasestr(at, word)); at++) {
        const char *start = at, *end = at + strlen(word);
        while (start > text && (isalnum((unsigned char)start[-1]) || start[-1] == '-'))
            start--;
        end += strspn(end, "\"'");
        bool takes_next_word = *start == '-' || strcmp(word, "bearer") == 0;
        if (*end != '=' && *end != ':' && !(*end == ' ' && takes_next_word))
            continue;
        end += strspn(end, "=: \"'");
        if (strncasecmp(end, "bearer ", 7) == 0 || strncasecmp(end, "token ", 6) == 0)
            end += strcspn(end, " ") + 1;
        if (*end && !strchr("$`%", *end))
            return true;
    }
    return false;
}

/* As in curl -u USER:PASSWORD. */
static bool has_user_option(const char *text)
{
    for (const char *at = strstr(text, "curl "); at && (at = strstr(at, " -")); at++) {
        if (!text_starts_with(at, " -u") && !text_starts_with(at, " --user"))
            continue;
        const char *word = at + (at[2] == 'u' ? 3 : 7);
        word += strspn(word, " =");
        word += strcspn(word, ": ");
        if (*word == ':' && word[1] != '$')
            return true;
    }
    return false;
}

static bool is_random(const char *word, size_t length)
{
    bool digit = false, lower = false, upper = false;
    for (size_t i = 0; i < length; i++) {
        digit |= isdigit((unsigned char)word[i]) != 0;
        lower |= islower((unsigned char)word[i]) != 0;
        upper |= isupper((unsigned char)word[i]) != 0;
    }
    return digit && (length >= RUN_MIN || (lower && upper && length >= MIXED_RUN_MIN));
}

static bool has_token(const char *text)
{
    for (const char *at = text; *(at += strcspn(at, ALPHANUMERIC));) {
        size_t length = strspn(at, ALPHANUMERIC);
        bool in_store = at - text >= 7 && text_starts_with(at - 7, "/store/"); /* Nix's or Guix's */
        if (is_random(at, length) && !in_store && !text_starts_with(at, EMPTY_TREE))
            return true;
        for (size_t i = 0; i < ARRAY_SIZE(token_prefixes); i++)
            if (text_starts_with(at, token_prefixes[i]) &&
                strspn(at + strlen(token_prefixes[i]), ALPHANUMERIC "-") >= TOKEN_TAIL_MIN)
                return true;
        at += length;
    }
    return false;
}

static bool looks_secret(const char *text)
{
    for (size_t i = 0; i < ARRAY_SIZE(secret_words); i++)
        if (has_labelled_secret(text, secret_words[i]))
            return true;
    return has_login(text) || has_user_option(text) || has_token(text) ||
           strcasestr(text, "extraheader=");
}

bool git_holds_credential(const struct git_entry *entry)
{
    /* In these sections the person chooses the keys. */
    if (!text_has_word("alias pager pretty remotes", entry->section) && names_secret(entry->key))
        return true;
    return (entry->subsection && looks_secret(entry->subsection)) ||
           (entry->value && looks_secret(entry->value));
}
