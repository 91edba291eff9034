/* What each unit test program defines; main.c runs it. */
#pragma once

#include <check.h>

void add_tests(TCase *tests);
