// ricci-worker, the process in which the tuner runs candidates. It is installed beside the library.
#include "engine/tuning/worker.h"

int main() { return ricci::serve_as_worker(); }
