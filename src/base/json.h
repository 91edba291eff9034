/* jansson as sbxfs uses it. */
#pragma once

#include <jansson.h>

#include "base/text.h"

#define autojson AUTO(json_decrefp)

/* A JSON string of any bytes: as they are if UTF-8, else escaped by text_escape(). NULL is null. */
static inline json_t *json_text(const char *text)
{
    json_t *string = text ? json_string(text) : json_null();
    if (string)
        return string;
    autofree char *escaped = text_escape(text);
    return escaped ? json_string(escaped) : NULL;
}

/* An array of json_text(). */
static inline json_t *json_text_array(const char *const *items, size_t count)
{
    autojson json_t *array = json_array();
    for (size_t i = 0; i < count; i++)
        if (json_array_append_new(array, json_text(items[i])) < 0)
            return NULL;
    return json_incref(array);
}

/* A member of an object: NULL, 0 or false if it is missing or has another type. */
#define json_get_string(object, key) json_string_value(json_object_get(object, key))
#define json_get_integer(object, key) json_integer_value(json_object_get(object, key))
#define json_get_bool(object, key) json_is_true(json_object_get(object, key))
