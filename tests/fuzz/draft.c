/* The records of a draft and of undo, and an apply's journal, as a bad disk may leave them. */
#include <string.h>

#include "draft/format.h"
#include "draft/review/apply/journal.h"
#include "draft/review/undo/record.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    autojournal struct journal journal = {0};
    buffer_append(&journal.text, data, size);
    bool valid = journal_parse(&journal) == 0;
    for (size_t i = 0; valid && i < journal_count(&journal); i++) {
        if (journal_step(&journal, i)->anchor > strlen(journal_step(&journal, i)->path))
            abort();
    }
    autorecord struct record record = {0};
    buffer_append(&record.text, data, size);
    if (record_parse(&record) == 0) {
        size_t length = strlen(record_command(&record));
        EACH_STRING (mark, &record.marks)
            length += strlen(mark);
        if (length > size)
            abort();
    }
    struct origin origin = {0};
    if (origin_parse((const char *)data, size, &origin) > (ssize_t)size)
        abort();
    free(origin.path);
    return 0;
}
