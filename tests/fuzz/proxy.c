/* Whatever the proxy sends on for a request must name the host that it checked, and only that. */
#include <string.h>

#include "proxy/request.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_forwarded(const struct proxy_request *request)
{
    autobuffer struct buffer head = {0};
    proxy_request_format(request, "", &head);
    struct proxy_request again = {0};
    const char *host = strcasestr(head.data, "\nHost:");
    if (http_head_length(head.data, head.length) != head.length ||
        proxy_request_parse(&again, head.data, head.length, NULL) < 0 ||
        strcmp(again.authority, request->authority) != 0 || again.tunnel != request->tunnel ||
        !host || strcasestr(host + 1, "\nHost:") || strcasestr(head.data, "\nProxy-Authorization:"))
        abort();
    free(again.head);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *text = (const char *)data;
    size_t length = http_head_length(text, size);
    if (length == 0)
        return 0;
    struct proxy_request request = {0};
    struct error err;
    if (proxy_request_parse(&request, text, length, &err) == 0)
        check_forwarded(&request);
    free(request.head);

    autobuffer struct buffer response = {0};
    autofree struct http_head *head = http_head_parse(text, length);
    if (head && head->status)
        proxy_response_format(head, &response);
    if (http_head_length(response.data, response.length) != response.length)
        abort();
    return 0;
}
