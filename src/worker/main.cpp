// ricci-worker, the process in which the tuner compiles and runs candidates. It is installed beside the library.
#include "engine/tuning/worker_process.h"

int main() { return ricci::serve_as_worker(); }
