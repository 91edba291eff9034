/* The one instance, apart from main() so that tests can link the rest. */
#include "sidecar/sidecar.h"

struct sidecar sidecar;
