/* The content of an attachment as a request spells it: base64, or a data URL (RFC 2397). */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

bool attachment_is_data_url(const char *text);
/* Whether `url` is one that an import may fetch: http or https. */
bool attachment_is_web_url(const char *url);

/*
 * Appends the bytes to `out`. If a data URL names a media type, that goes to *type, which the
 * caller frees. `text` is followed by a NUL. The message names the cause, and not the attachment.
 */
must_check int attachment_decode(const char *text, size_t length, struct buffer *out, char **type,
                                 struct error *err);
