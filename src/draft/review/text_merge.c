#include "draft/review/text_merge.h"

#include <git2.h>

#include "draft/review/repository.h"

static git_merge_file_input input_of(const struct buffer *text)
{
    return (git_merge_file_input){GIT_MERGE_FILE_INPUT_VERSION, text->data, text->length};
}

int text_merge(const struct buffer *base, const struct buffer *host, const struct buffer *draft,
               struct buffer *out)
{
    git_merge_file_input inputs[] = {input_of(base), input_of(host), input_of(draft)};
    git_merge_file_options options = {GIT_MERGE_FILE_OPTIONS_VERSION, .our_label = "host",
                                      .their_label = "draft"};
    repository_need_library();
    git_merge_file_result outcome;
    if (git_merge_file(&outcome, &inputs[0], &inputs[1], &inputs[2], &options) < 0)
        return -ENOMEM;
    bool clean = outcome.automergeable;
    buffer_append(out, outcome.len ? outcome.ptr : "", outcome.len);
    git_merge_file_result_free(&outcome);
    return out->failed ? -ENOMEM : clean;
}
