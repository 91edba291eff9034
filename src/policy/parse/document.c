#include "policy/parse/document.h"

#include <sys/param.h>
#include <yaml.h>

#include "base/buffer.h"
#include "base/table.h"
#include "base/text.h"

#define NO_BREAK_SPACE "\u00a0"

/* A node, and what it would come to with its aliases written out. */
struct sized_yaml {
    struct yaml node;
    size_t weight;
    unsigned height;
};

struct yaml_name {
    const struct sized_yaml *tree;
    UT_hash_handle hh;
};

struct document_builder {
    struct document *document;
    struct error *err;
    const char *text;
    size_t length;
    const char *last_key; /* or NULL */
    bool has_stopped;     /* after that key's value */
    yaml_parser_t parser;
    yaml_event_t event;
    struct yaml_name *anchors;
    size_t weight;
};

#define fail(builder, at, ...) document_error((builder)->document, at, (builder)->err, __VA_ARGS__)

void document_error_fill(const struct document *document, const struct yaml *at, struct error *err,
                         const char *format, ...)
{
    char message[sizeof err->message];
    text_print_rest(message, format);
    error_fill(err, EINVAL, "", "%s:%u:%u: %s", document->name, at->line, at->column, message);
}

static struct yaml position_of(yaml_mark_t mark)
{
    return (struct yaml){.line = mark.line + 1, .column = mark.column + 1, .text = ""};
}

static int out_of_memory(struct document_builder *builder)
{
    return error_system(builder->err, ENOMEM, "cannot read %s", builder->document->name);
}

static int syntax_error(struct document_builder *builder)
{
    const yaml_parser_t *parser = &builder->parser;
    if (parser->error == YAML_MEMORY_ERROR || !parser->problem)
        return out_of_memory(builder);
    struct yaml at = position_of(parser->problem_mark);
    if (parser->error == YAML_READER_ERROR) {
        at = position_of((yaml_mark_t){0});
        for (size_t i = 0; i < MIN(parser->problem_offset, builder->length); i++) {
            at.line += builder->text[i] == '\n';
            at.column = builder->text[i] == '\n' ? 1 : at.column + 1;
        }
        return fail(builder, &at, "%s; save the file as UTF-8 text", parser->problem);
    }
    const char *context = parser->context ? parser->context : "";
    const char *hint = "";
    if (strstr(context, "alias") || strstr(context, "tag"))
        hint = "; a value that starts with * or ! needs quotes";
    else if (parser->buffer.pointer && *parser->buffer.pointer == '\t')
        hint = "; indent with spaces, not tabs";
    else if (parser->buffer.pointer && *parser->buffer.pointer == '`')
        hint = "; remove the ``` lines that came with it from Markdown";
    else if (memmem(builder->text, builder->length, NO_BREAK_SPACE, strlen(NO_BREAK_SPACE)))
        hint = "; the file has no-break spaces, which YAML does not take for spaces";
    return fail(builder, &at, "%s%s%s%s", parser->problem, *context ? " " : "", context, hint);
}

static int advance(struct document_builder *builder)
{
    yaml_event_delete(&builder->event);
    return yaml_parser_parse(&builder->parser, &builder->event) ? 0 : syntax_error(builder);
}

static const struct sized_yaml *find(struct yaml_name *table, const char *name)
{
    struct yaml_name *found;
    HASH_FIND_STR(table, name, found);
    return found ? found->tree : NULL;
}

/* `name` must last as long as the table. */
static int remember(struct document_builder *builder, struct yaml_name **table, const char *name,
                    const struct sized_yaml *tree)
{
    struct yaml_name *entry;
    HASH_FIND_STR(*table, name, entry);
    if (!entry && (entry = arena_array(&builder->document->arena, 1, sizeof *entry)))
        HASH_ADD_KEYPTR(hh, *table, name, strlen(name), entry);
    if (!entry || !entry->hh.tbl)
        return out_of_memory(builder);
    entry->tree = tree;
    return 0;
}

static int charge(struct document_builder *builder, const struct yaml *at, size_t weight,
                  unsigned depth)
{
    if (depth > DOCUMENT_DEPTH_MAX)
        return fail(builder, at, "nested deeper than %d levels", DOCUMENT_DEPTH_MAX);
    builder->weight += weight;
    if (builder->weight > DOCUMENT_SIZE_MAX)
        return fail(builder, at, "larger than %d MiB with its aliases expanded",
                    DOCUMENT_SIZE_MAX >> 20);
    return 0;
}

/* Adds the pairs of `map` whose keys are not in `keys` yet. */
static int merge(struct document_builder *builder, const struct yaml *map, struct yaml_name **keys,
                 struct buffer *pairs)
{
    if (map->type != YAML_MAP)
        return fail(builder, map, "<< takes a mapping, or a list of them");
    int result = 0;
    for (size_t i = 0; i < map->count && result == 0; i += 2) {
        if (find(*keys, map->items[i]->text))
            continue;
        buffer_append(pairs, &map->items[i], 2 * sizeof(void *));
        result =
            remember(builder, keys, map->items[i]->text, (const struct sized_yaml *)map->items[i]);
    }
    return result;
}

static int collect_pairs(struct document_builder *builder, const struct yaml *const *items,
                         size_t count, struct yaml_name **keys, struct buffer *pairs)
{
    const struct yaml *merged = NULL;
    int result = 0;
    for (size_t i = 0; i < count && result == 0; i += 2) {
        const struct yaml *key = items[i];
        if (key->type != YAML_TEXT)
            return fail(builder, key, "a key must be text");
        const struct sized_yaml *first = find(*keys, key->text);
        if (first)
            return fail(builder, key, "repeated key \"%s\"; it is also on line %u", key->text,
                        first->node.line);
        if (strcmp(key->text, "<<") == 0)
            merged = items[i + 1];
        else
            buffer_append(pairs, &items[i], 2 * sizeof(void *));
        result = remember(builder, keys, key->text, (const struct sized_yaml *)key);
    }
    if (result == 0 && merged && merged->type != YAML_LIST)
        return merge(builder, merged, keys, pairs);
    for (size_t i = 0; merged && i < merged->count && result == 0; i++)
        result = merge(builder, merged->items[i], keys, pairs);
    return result;
}

static int read_tree(struct document_builder *builder, unsigned depth,
                     const struct sized_yaml **out);

static int read_items(struct document_builder *builder, unsigned depth, struct sized_yaml *tree)
{
    autobuffer struct buffer items = {0}, pairs = {0};
    const char *last_key = depth == 1 && tree->node.type == YAML_MAP ? builder->last_key : NULL;
    bool is_last = false;
    int result;
    while ((result = advance(builder)) == 0 && builder->event.type != YAML_SEQUENCE_END_EVENT &&
           builder->event.type != YAML_MAPPING_END_EVENT) {
        const struct sized_yaml *item = NULL;
        if ((result = read_tree(builder, depth, &item)) < 0 || !item)
            return error_value(result);
        tree->height = MAX(tree->height, item->height + 1);
        bool is_key = items.length / sizeof(void *) % 2 == 0;
        buffer_append(&items, &item, sizeof(void *));
        if ((builder->has_stopped = is_last))
            break;
        is_last = last_key && is_key && strcmp(item->node.text, last_key) == 0;
    }
    if (result == 0 && tree->node.type == YAML_MAP && !items.failed) {
        struct yaml_name *keys = NULL;
        result = collect_pairs(builder, (void *)items.data, items.length / sizeof(void *), &keys,
                               &pairs);
        HASH_CLEAR(hh, keys);
    }
    if (result < 0)
        return result;
    const struct buffer *kept = tree->node.type == YAML_MAP ? &pairs : &items;
    tree->node.items = (void *)arena_copy(&builder->document->arena, kept->data, kept->length);
    tree->node.count = kept->length / sizeof(void *);
    return items.failed || pairs.failed || !tree->node.items ? out_of_memory(builder) : 0;
}

/* Pasted from a page, these look right, and would make a rule that silently matches nothing. */
static const char *typography_in(const char *text)
{
    static const char *const quotes[] = {"\u2018", "\u2019", "\u201c", "\u201d", "\u201e"};
    for (size_t i = 0; i < ARRAY_SIZE(quotes); i++)
        if (text_starts_with(text, quotes[i]))
            return "a curly quote";
    return strstr(text, NO_BREAK_SPACE) ? "a no-break space"
           : strstr(text, "\u200b")     ? "a zero-width space"
                                        : NULL;
}

static int read_text(struct document_builder *builder, struct yaml *node)
{
    const char *text = (const char *)builder->event.data.scalar.value;
    size_t length = builder->event.data.scalar.length;
    if (strlen(text) != length)
        return fail(builder, node, "text cannot hold a NUL character");
    const char *stray = builder->event.data.scalar.plain_implicit ? typography_in(text) : NULL;
    if (stray)
        return fail(builder, node, "%s is in this text; retype it, or keep it inside \"quotes\"",
                    stray);
    node->null = builder->event.data.scalar.plain_implicit &&
                 (!*text || strcmp(text, "~") == 0 || strcasecmp(text, "null") == 0);
    node->text = arena_copy(&builder->document->arena, text, length);
    return node->text ? charge(builder, node, length, 0) : out_of_memory(builder);
}

/* Reads the node that the current event begins, inside `depth` collections. */
static int read_tree(struct document_builder *builder, unsigned depth,
                     const struct sized_yaml **out)
{
    const yaml_event_t *event = &builder->event;
    struct yaml node = position_of(event->start_mark);
    const yaml_char_t *anchor, *tag;
    if (event->type == YAML_ALIAS_EVENT) {
        const char *name = (const char *)event->data.alias.anchor;
        if (!(*out = find(builder->anchors, name)))
            return fail(builder, &node,
                        "unknown alias *%s; a value that starts with * needs quotes", name);
        return charge(builder, &node, (*out)->weight, depth + (*out)->height);
    }
    if (event->type == YAML_SCALAR_EVENT) {
        anchor = event->data.scalar.anchor;
        tag = event->data.scalar.tag;
    } else if (event->type == YAML_SEQUENCE_START_EVENT) {
        node.type = YAML_LIST;
        anchor = event->data.sequence_start.anchor;
        tag = event->data.sequence_start.tag;
    } else {
        node.type = YAML_MAP;
        anchor = event->data.mapping_start.anchor;
        tag = event->data.mapping_start.tag;
    }
    if (tag && strcmp((const char *)tag, YAML_STR_TAG) != 0)
        return fail(builder, &node, "unknown tag %s; a value that starts with ! needs quotes", tag);

    struct arena *arena = &builder->document->arena;
    struct sized_yaml *tree = arena_array(arena, 1, sizeof *tree);
    const char *name = anchor ? arena_text(arena, (const char *)anchor) : NULL;
    if (!tree || (anchor && !name))
        return out_of_memory(builder);
    *tree = (struct sized_yaml){.node = node, .height = node.type != YAML_TEXT};
    *out = tree;
    size_t before = builder->weight;
    int result = charge(builder, &node, 1, depth + tree->height);
    if (result == 0)
        result = node.type == YAML_TEXT ? read_text(builder, &tree->node)
                                        : read_items(builder, depth + 1, tree);
    tree->weight = builder->weight - before;
    return result == 0 && name ? remember(builder, &builder->anchors, name, tree) : result;
}

static int read_stream(struct document_builder *builder)
{
    static const struct yaml nothing = {.null = true, .line = 1, .column = 1, .text = ""};
    builder->document->root = &nothing;
    int result;
    while ((result = advance(builder)) == 0 && builder->event.type != YAML_STREAM_END_EVENT) {
        if (builder->event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        struct yaml at = position_of(builder->event.start_mark);
        const struct sized_yaml *tree;
        if ((result = advance(builder)) < 0 || (result = read_tree(builder, 0, &tree)) < 0)
            return result;
        if (tree->node.null)
            continue;
        if (builder->document->root != &nothing)
            return fail(builder, &at, "a second YAML document begins here; only one is read");
        builder->document->root = &tree->node;
        if (builder->has_stopped)
            break;
    }
    return result;
}

int document_parse_until(struct document *document, const char *name, const char *text,
                         size_t length, const char *last_key, struct error *err)
{
    *document = (struct document){.name = name};
    struct document_builder builder = {document, err, text ? text : "", length, last_key};
    struct yaml start = position_of((yaml_mark_t){0});
    if (length > DOCUMENT_SIZE_MAX)
        return fail(&builder, &start, "larger than %d MiB", DOCUMENT_SIZE_MAX >> 20);
    if (!yaml_parser_initialize(&builder.parser))
        return out_of_memory(&builder);
    yaml_parser_set_input_string(&builder.parser, (const unsigned char *)builder.text, length);
    int result = read_stream(&builder);
    HASH_CLEAR(hh, builder.anchors);
    yaml_event_delete(&builder.event);
    yaml_parser_delete(&builder.parser);
    return result;
}

int document_parse(struct document *document, const char *name, const char *text, size_t length,
                   struct error *err)
{
    return document_parse_until(document, name, text, length, NULL, err);
}

void document_free(struct document *document)
{
    arena_free(&document->arena);
}
