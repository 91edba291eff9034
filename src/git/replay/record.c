#include "git/replay/record.h"

#include <fnmatch.h>

void replay_put(struct buffer *out, struct replay_record record)
{
    wire_put_number(out, record.kind);
    wire_put_text(out, record.path);
    wire_put_number(out, record.number);
    wire_put_bytes(out, record.data, record.length);
    wire_put_text(out, record.id);
    wire_put_number(out, record.place);
}

bool replay_next(struct wire *in, struct replay_record *record)
{
    uint64_t kind = wire_number(in);
    in->failed |= kind > REPLAY_END;
    record->kind = in->failed ? REPLAY_END : (enum replay_kind)kind;
    record->path = wire_text(in);
    record->number = wire_number(in);
    record->data = wire_bytes(in, &record->length);
    record->id = wire_text(in);
    record->place = wire_number(in);
    return !in->failed && record->kind != REPLAY_END;
}

bool replay_is_state(const char *name)
{
    return fnmatch("@(HEAD|index|sharedindex.+([0-9a-f])|packed-refs|@(refs|logs|reftable)?(/*))",
                   name, FNM_EXTMATCH) == 0;
}
