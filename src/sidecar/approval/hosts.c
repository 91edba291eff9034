#include "sidecar/approval/hosts.h"

#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "proxy/route.h"

enum {
    HOSTS_FILE_MAX = 16 << 20
};

/* The address of a line of /etc/hosts, if the line has the name. */
static const char *address_in_line(char *line, const char *name)
{
    line[strcspn(line, "#")] = '\0';
    char *rest;
    const char *address = strtok_r(line, " \t\r", &rest);
    for (const char *word; address && (word = strtok_r(NULL, " \t\r", &rest));)
        if (strcasecmp(word, name) == 0)
            return address;
    return NULL;
}

void hosts_add_known_address(struct host_request *request)
{
    autobuffer struct buffer text = {0};
    if (*request->address || request->to.is_address || strcmp(request->to.host, "localhost") == 0 ||
        file_read(AT_FDCWD, "/etc/hosts", HOSTS_FILE_MAX, &text) < 0 || !text.length ||
        !strcasestr(text.data, request->to.host))
        return;
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
        const char *found = address_in_line(line, request->to.host);
        struct host_pattern address;
        if (!found || host_pattern_parse(found, &address, NULL) < 0 || !address.is_address)
            continue;
        if (route_scope(address.host))
            snprintf(request->address, sizeof request->address, "%.45s", address.host);
        return;
    }
}

struct question *hosts_find_question(const struct session *session,
                                     const struct host_request *request)
{
    struct question *exact = question_about(session, host_request_text(request).text);
    struct question *by_address = NULL;
    struct host_request asked;
    if (exact && exact->state != QUESTION_APPROVED)
        return exact;
    for (struct question *each = session->questions.first; each; each = each->next) {
        if (!question_host(each, &asked) || asked.to.port != request->to.port)
            continue;
        bool has_address = strcmp(asked.address, request->to.host) == 0;
        if (each->state == QUESTION_PENDING &&
            (has_address || strcmp(asked.to.host, request->to.host) == 0))
            return each;
        if (has_address)
            by_address = each;
    }
    return exact ?: by_address;
}

/* Whether rejecting `wide` means rejecting `narrow`. */
static bool includes(const struct host_request *wide, const struct host_request *narrow)
{
    return host_pattern_matches(&wide->to, narrow->to.host, narrow->to.port) &&
           (!*wide->address || strcmp(wide->address, narrow->address) == 0);
}

const struct question *hosts_approved_wider(const struct question *question)
{
    struct host_request own, other;
    if (!question_host(question, &own))
        return NULL;
    for (const struct question *each = question->session->questions.first; each; each = each->next)
        if (each->state == QUESTION_APPROVED && question_host(each, &other) &&
            !includes(&own, &other) && host_pattern_matches(&other.to, own.to.host, own.to.port) &&
            (!*own.address || strcmp(own.address, other.address) == 0))
            return each;
    return NULL;
}

int hosts_reject_narrower(const struct question *question, struct error *err)
{
    struct host_request own, other;
    int result = 0;
    if (!question_host(question, &own))
        return 0;
    for (struct question *each = question->session->questions.first; each && result == 0;
         each = each->next)
        if (each != question && each->state == QUESTION_APPROVED && question_host(each, &other) &&
            includes(&own, &other))
            result = question_set_state(each, QUESTION_REJECTED, err);
    return result;
}
