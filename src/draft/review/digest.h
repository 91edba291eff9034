/*
 * The digest that ties an apply to a diff: SHA-256 over the session's side of each chosen change,
 * and over the refs that it made or moved. It has no key, so it is the same in every process, and
 * it holds no path of the host, so it confirms no guess of one.
 */
#pragma once

#include "draft/review/draft_session.h"

/*
 * Between review_choose() and review_resolve(). A running session can still change its files, so
 * from here on, reading one of them gives what the digest covers, or fails with ESTALE.
 */
must_check int digest_compute(struct review *review, struct sha256_digest *digest,
                              struct error *err);

/*
 * Fails unless `given` is NULL, the digest of the session's paths, or that of the whole draft if
 * those paths choose nothing that it leaves out. With `names_repositories`, the paths are those of
 * `apply --branch`. It leaves the review closed.
 */
must_check int digest_check(struct draft_session *session, const char *given,
                            bool names_repositories, struct error *err);
/*
 * After a later review_choose(), fails if that has chosen more than digest_check() saw. The draft
 * is frozen in between, but what the host ignores and what the session may read are not.
 */
must_check int digest_check_choice(const struct draft_session *session, struct error *err);
