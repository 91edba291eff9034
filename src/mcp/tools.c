/* The table of tools: one description of each gives both its schema and the check of a call. */
#include <string.h>

#include "mcp/mcp.h"

static const struct mcp_tool *const tools[] = {
    &mcp_run,  &mcp_output, &mcp_stop,    &mcp_read, &mcp_read_image, &mcp_write,       &mcp_edit,
    &mcp_list, &mcp_search, &mcp_explain, &mcp_diff, &mcp_checkpoint, &mcp_checkpoints,
};

static const struct {
    const char *schema, *phrase;
} types[] = {
    [MCP_STRING] = {"string", "a string without NUL"},
    [MCP_CONTENT] = {"string", "a string"},
    [MCP_COUNT] = {"integer", "an integer from 1 up"},
    [MCP_BOOLEAN] = {"boolean", "true or false"},
    [MCP_AMOUNT] = {"integer", "an integer from 0 up"},
    [MCP_STRINGS] = {"array", "a list of strings"},
};

static bool is_offered(const struct mcp_tool *tool)
{
    return !tool->needs_draft || mcp_has_draft();
}

const struct mcp_tool *mcp_find_tool(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(tools); i++)
        if (strcmp(tools[i]->name, name) == 0 && is_offered(tools[i]))
            return tools[i];
    return NULL;
}

static json_t *input_schema(const struct mcp_parameter *parameter)
{
    json_t *properties = json_object(), *required = json_array();
    for (; parameter->name; parameter++) {
        json_t *schema = json_pack("{s:s,s:s}", "type", types[parameter->type].schema,
                                   "description", parameter->description);
        if (parameter->type == MCP_COUNT || parameter->type == MCP_AMOUNT)
            json_object_set_new(schema, "minimum", json_integer(parameter->type == MCP_COUNT));
        if (parameter->type == MCP_STRINGS)
            json_object_set_new(schema, "items", json_pack("{s:s}", "type", "string"));
        json_object_set_new(properties, parameter->name, schema);
        if (parameter->required)
            json_array_append_new(required, json_string(parameter->name));
    }
    return json_pack("{s:s,s:o,s:o,s:b}", "type", "object", "properties", properties, "required",
                     required, "additionalProperties", false);
}

json_t *mcp_describe_tools(void)
{
    json_t *list = json_array();
    for (size_t i = 0; i < ARRAY_SIZE(tools); i++) {
        const struct mcp_tool *tool = tools[i];
        if (!is_offered(tool))
            continue;
        json_t *annotations =
            json_pack("{s:b,s:b,s:b}", "readOnlyHint", tool->effect == MCP_READS, "destructiveHint",
                      tool->effect == MCP_DESTROYS, "openWorldHint", tool->open_world);
        json_array_append_new(list, json_pack("{s:s,s:s,s:o,s:o}", "name", tool->name,
                                              "description", tool->description, "inputSchema",
                                              input_schema(tool->parameters), "annotations",
                                              annotations));
    }
    return list;
}

static bool is_plain_string(const json_t *value)
{
    return json_is_string(value) && strlen(json_string_value(value)) == json_string_length(value);
}

static bool has_type(const json_t *value, enum mcp_type type)
{
    switch (type) {
    case MCP_STRING:
        return is_plain_string(value);
    case MCP_CONTENT:
        return json_is_string(value);
    case MCP_COUNT:
    case MCP_AMOUNT: {
        double number = json_number_value(value);
        return json_is_number(value) && number >= (type == MCP_COUNT) && number <= 1e15 &&
               number == (double)(int64_t)number;
    }
    case MCP_BOOLEAN:
        return json_is_boolean(value);
    default:
        for (size_t i = 0; i < json_array_size(value); i++)
            if (!is_plain_string(json_array_get(value, i)))
                return false;
        return json_is_array(value);
    }
}

static int check_arguments(const struct mcp_tool *tool, json_t *arguments, struct error *err)
{
    const char *key;
    json_t *value;
    json_object_foreach (arguments, key, value) {
        const struct mcp_parameter *known = tool->parameters;
        while (known->name && strcmp(known->name, key) != 0)
            known++;
        if (!known->name)
            return error_set(err, EINVAL, "%s has no argument \"%s\"", tool->name, key);
    }
    for (const struct mcp_parameter *each = tool->parameters; each->name; each++) {
        value = json_object_get(arguments, each->name);
        bool absent = !value || json_is_null(value);
        if (absent ? each->required : !has_type(value, each->type))
            return error_set(err, EINVAL, "%s needs \"%s\" to be %s", tool->name, each->name,
                             types[each->type].phrase);
    }
    return 0;
}

json_t *mcp_call_tool(const struct mcp_tool *tool, json_t *arguments, const char *id)
{
    struct mcp_call call = {.arguments = arguments, .id = id};
    struct error err;
    int result = check_arguments(tool, arguments, &err) ?: tool->call(&call, &err);
    if (result == 0 && call.text.failed)
        result = error_system(&err, ENOMEM, "cannot build the answer");
    json_t *text = result < 0 ? mcp_result_text(err.message, strlen(err.message))
                              : mcp_result_text(call.text.data, call.text.length);
    buffer_free(&call.text);
    return json_pack("{s:[{s:s,s:o},o*],s:b}", "content", "type", "text", "text", text, call.image,
                     "isError", result < 0 || call.failed);
}

const char *mcp_string(const struct mcp_call *call, const char *name, const char *fallback)
{
    return json_get_string(call->arguments, name) ?: fallback;
}

size_t mcp_count(const struct mcp_call *call, const char *name, size_t fallback)
{
    const json_t *value = json_object_get(call->arguments, name);
    return json_is_number(value) ? (size_t)json_number_value(value) : fallback;
}

void mcp_pass_argument(const struct mcp_call *call, const char *name, json_t *request)
{
    json_t *value = json_object_get(call->arguments, name);
    if (value && !json_is_null(value))
        json_object_set(request, name, value);
}

struct mcp_page mcp_page_of(struct mcp_call *call, size_t default_limit)
{
    return (struct mcp_page){&call->text, mcp_count(call, "offset", 1),
                             mcp_count(call, "column", 1), mcp_count(call, "limit", default_limit)};
}
