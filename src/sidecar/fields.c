/* Checking a JSON object against a list of fields. */
#include <string.h>

#include "sidecar/request.h"

static bool is_string(const json_t *value)
{
    return json_is_string(value) && strlen(json_string_value(value)) == json_string_length(value);
}

static bool is_name(const json_t *value)
{
    return is_string(value) && text_is_name(json_string_value(value));
}

static bool is_strings(const json_t *value)
{
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!is_string(json_array_get(value, i)))
            return false;
    return json_is_array(value);
}

#define TYPE(type) (1u << (type))

static const struct {
    const char *expected;
    unsigned json_types;
    bool (*fits)(const json_t *value);
} types[] = {
    [FIELD_STRING] = {"a string", 0, is_string},
    [FIELD_NAME] = {"a string of " NAME_RULE, 0, is_name},
    [FIELD_TEXT] = {"a string", TYPE(JSON_STRING)},
    [FIELD_DIGEST] = {"the string that draft.diff gave", 0, is_string},
    [FIELD_BOOL] = {"true or false", TYPE(JSON_TRUE) | TYPE(JSON_FALSE)},
    [FIELD_INTEGER] = {"a whole number", TYPE(JSON_INTEGER)},
    [FIELD_NUMBER] = {"a number", TYPE(JSON_INTEGER) | TYPE(JSON_REAL)},
    [FIELD_STRINGS] = {"an array of strings", 0, is_strings},
    [FIELD_ARRAY] = {"an array", TYPE(JSON_ARRAY)},
    [FIELD_OBJECT] = {"an object", TYPE(JSON_OBJECT)},
    [FIELD_ANY] = {"anything", ~0u},
};

static const struct field *find(const struct field *fields, const char *name)
{
    for (; fields && fields->name; fields++)
        if (strcmp(fields->name, name) == 0)
            return fields;
    return NULL;
}

static int refuse_unknown(const char *key, const struct field *fields, const char *what,
                          struct error *err)
{
    for (; fields && fields->name && strlen(key) <= NAME_LIMIT; fields++)
        if (text_distance(key, fields->name) <= (strlen(key) > 4 ? 2 : 1))
            return error_code(err, "invalid_request",
                              "%s has no field \"%s\"; did you mean \"%s\"?", what, key,
                              fields->name);
    return error_code(err, "invalid_request", "%s has no field \"%.64s\"", what, key);
}

static int check_values(json_t *object, const struct field *fields, const char *what,
                        struct error *err)
{
    for (const struct field *field = fields; field && field->name; field++) {
        const json_t *value = json_object_get(object, field->name);
        if (json_is_null(value) && field->type != FIELD_ANY && field->type != FIELD_DIGEST) {
            json_object_del(object, field->name);
            value = NULL;
        }
        if (!value && field->required)
            return error_code(err, "invalid_request", "%s needs \"%s\"", what, field->name);
        if (value && !(types[field->type].json_types & TYPE(json_typeof(value))) &&
            !(types[field->type].fits && types[field->type].fits(value)))
            return error_code(err, "invalid_request", "\"%s\" of %s must be %s", field->name, what,
                              types[field->type].expected);
    }
    return 0;
}

int fields_check(json_t *object, const struct field *common, const struct field *fields,
                 const char *what, struct error *err)
{
    if (!json_is_object(object))
        return error_code(err, "invalid_request", "%s must be an object", what);
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        const char *key = json_object_iter_key(at);
        if (!find(common, key) && !find(fields, key))
            return refuse_unknown(key, fields, what, err);
    }
    return check_values(object, common, what, err) ?: check_values(object, fields, what, err);
}
