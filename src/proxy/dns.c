/* RFC 1035, section 4.1, has the format. */
#include "proxy/dns.h"

#include <ctype.h>
#include <string.h>

enum {
    HEADER_SIZE = 12,
    LABEL_MAX = 63, /* a larger length is a pointer, which a first name cannot have */
    NAME_SIZE_MAX = 255,
    CLASS_INTERNET = 1,

    /* In the header's third byte, and the last in its fourth. */
    FLAG_REPLY = 0x80,
    OPCODE_MASK = 0x78,
    FLAG_AUTHORITATIVE = 0x04,
    FLAG_RECURSION_DESIRED = 0x01,
    FLAG_RECURSION_AVAILABLE = 0x80,
};

static uint16_t number_at(const uint8_t *bytes)
{
    return (uint16_t)(bytes[0] << 8 | bytes[1]);
}

/* Returns the size of the name in the message, or 0. */
static size_t read_name(const uint8_t *bytes, size_t length, char *name)
{
    length = length < NAME_SIZE_MAX ? length : NAME_SIZE_MAX;
    for (size_t at = 0; at < length;) {
        size_t label = bytes[at++];
        if (label == 0)
            return at;
        if (label > LABEL_MAX || label > length - at)
            break;
        if (at > 1)
            *name++ = '.';
        for (; label; label--, at++) {
            int byte = bytes[at];
            bool is_usual = (byte < 0x80 && isalnum(byte)) || byte == '-' || byte == '_';
            *name++ = (char)(is_usual ? tolower(byte) : '?');
        }
    }
    return 0;
}

int dns_parse(struct dns_query *query, const uint8_t *message, size_t length)
{
    *query = (struct dns_query){message, HEADER_SIZE};
    if (length < HEADER_SIZE || message[2] & FLAG_REPLY)
        return -EINVAL;
    if (message[2] & OPCODE_MASK)
        return DNS_UNSUPPORTED;
    size_t end = HEADER_SIZE + read_name(message + HEADER_SIZE, length - HEADER_SIZE, query->name);
    if (number_at(message + 4) != 1 || end == HEADER_SIZE || length - end < 4)
        return DNS_MALFORMED;
    query->length = end + 4;
    query->type = number_at(message + end);
    return number_at(message + end + 2) == CLASS_INTERNET ? DNS_OK : DNS_UNSUPPORTED;
}

size_t dns_reply(const struct dns_query *query, enum dns_code code, const struct in_addr *address,
                 uint8_t reply[static DNS_MESSAGE_MAX])
{
    /* It points to the question's name, and lives for 0 seconds, since the list can change. */
    static const uint8_t record[] = {0xc0, HEADER_SIZE, 0, DNS_TYPE_A, 0, CLASS_INTERNET,
                                     0,    0,           0, 0,          0, sizeof *address};
    bool answers = code == DNS_OK && address && query->type == DNS_TYPE_A;
    size_t length = query->length;
    memcpy(reply, query->message, length);
    reply[2] =
        FLAG_REPLY | FLAG_AUTHORITATIVE | (reply[2] & (OPCODE_MASK | FLAG_RECURSION_DESIRED));
    reply[3] = (uint8_t)(FLAG_RECURSION_AVAILABLE | code);
    memset(reply + 4, 0, HEADER_SIZE - 4);
    reply[5] = length > HEADER_SIZE;
    reply[7] = answers;
    if (!answers)
        return length;
    memcpy(reply + length, record, sizeof record);
    memcpy(reply + length + sizeof record, address, sizeof *address);
    return length + sizeof record + sizeof *address;
}
