#ifndef REEL_EXAMPLE_CHECK_H
#define REEL_EXAMPLE_CHECK_H

#include <reel/reel_c.h>
#include <stdio.h>
#include <stdlib.h>

/* The examples end at their first error. reel itself never does. */
static inline void check(reel_status status) {
  if (status == REEL_OK) return;
  fprintf(stderr, "%s (%s)\n", reel_last_error(), reel_status_name(status));
  exit(EXIT_FAILURE); /* NOLINT(concurrency-mt-unsafe): they have one thread */
}

#endif
