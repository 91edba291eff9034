/* The records of a draft and the journal of an apply, as a crash or a bad disk may leave them. */
#include <string.h>

#include "draft/format.h"
#include "draft/review/apply/journal.h"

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
    struct origin origin = {0};
    if (origin_parse((const char *)data, size, &origin) > (ssize_t)size)
        abort();
    free(origin.path);
    return 0;
}
