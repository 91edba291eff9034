#include "daemon/gate/places.h"

#include <stdio.h>
#include <string.h>

#include "base/path.h"

typedef void end_fn(void *context, const char *place, struct volume *volume);

static void visit_run(const struct run *run, end_fn *each, void *context)
{
    char place[2 * NAME_LIMIT + 64];
    const struct {
        const char *name;
        struct volume *volume;
    } boxes[] = {{"inbox", run->inbox}, {"outbox", run->outbox}};
    for (size_t i = 0; i < ARRAY_SIZE(boxes); i++) {
        int own = snprintf(place, sizeof place, "/runs/%s", run->name);
        snprintf(place + own, sizeof place - (size_t)own, PLACE_CONTROL "/%s/%s", boxes[i].name,
                 run->name);
        each(context, place, boxes[i].volume);
        each(context, place + own, boxes[i].volume);
    }
    snprintf(place, sizeof place, "/runs/%s/tmp", run->name);
    if (run->tmp)
        each(context, place, run->tmp);
    for (size_t i = 0; i < run->extra_count; i++) {
        snprintf(place, sizeof place, "/runs/%s/extra/%zu", run->name, i);
        each(context, place, run->extras[i]);
    }
}

/* Calls `each` for the ends of the frame. Those in the workspace come without PLACE_FILES. */
static void visit(const struct session *session, bool workspace, end_fn *each, void *context)
{
    if (workspace) {
        for (size_t i = 0; i < session->rules->policy->mount_count; i++)
            each(context, session->rules->volumes[i]->path, session->rules->volumes[i]);
        return;
    }
    static const char *const fixed[] = {PLACE_FILES, "/runs", PLACE_CONTROL "/inbox",
                                        PLACE_CONTROL "/outbox"};
    for (size_t i = 0; i < ARRAY_SIZE(fixed); i++)
        each(context, fixed[i], NULL);
    if (session->home)
        each(context, "/home", session->home);
    for (const struct run *run = session->runs; run; run = run->next)
        visit_run(run, each, context);
}

const char *place_in_workspace(const char *place)
{
    const char *rest = path_below(place, PLACE_FILES);
    return !rest ? NULL : *rest ? rest - 1 : "/";
}

const char *place_in_control(const char *place, char run[static NAME_LIMIT + 1])
{
    const char *name = path_below(place, "/runs");
    int length = name ? (int)strcspn(name, "/") : 0;
    snprintf(run, NAME_LIMIT + 1, "%.*s", length, name ? name : "");
    return path_below(name ? name + length : place, PLACE_CONTROL);
}

char *places_root(const struct session *session, enum daemon_view view)
{
    if (view == DAEMON_VIEW_SANDBOX)
        return strdup("/");
    const char *origin = view == DAEMON_VIEW_ORIGIN ? session->rules->policy->origin : "";
    return text_format(PLACE_FILES "%s", origin);
}

struct search {
    const char *place;
    struct place_facts facts;
    struct buffer *names;
    size_t first_name;
};

static void match(void *context, const char *place, struct volume *volume)
{
    struct search *search = context;
    const char *rest = path_below(place, search->place);
    search->facts.exists |= rest != NULL;
    if (rest && !*rest)
        search->facts.volume = volume;
}

struct place_facts places_find(const struct session *session, const char *place)
{
    const char *path = place_in_workspace(place);
    struct search search = {path ? path : place, {.exists = path && !path[1]}};
    visit(session, path != NULL, match, &search);
    return search.facts;
}

static void add_name(void *context, const char *place, struct volume *volume)
{
    (void)volume;
    struct search *search = context;
    struct buffer *names = search->names;
    const char *name = path_below(place, search->place);
    size_t length = name ? strcspn(name, "/") : 0;
    if (length == 0)
        return;
    for (size_t at = search->first_name; at < names->length; at += strlen(names->data + at) + 1)
        if (strncmp(names->data + at, name, length) == 0 && !names->data[at + length])
            return;
    autofree char *copy = strndup(name, length);
    names->failed |= !copy;
    buffer_append(names, copy, length + 1);
}

void places_list(const struct session *session, const char *place, struct buffer *names)
{
    const char *path = place_in_workspace(place);
    struct search search = {path ? path : place, .names = names, .first_name = names->length};
    visit(session, path != NULL, add_name, &search);
}
