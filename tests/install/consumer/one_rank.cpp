// Links reel::distributed, and runs without mpirun.
#include <reel/distributed/distributed.h>

int main() { return reel::distributed::world_size() == 1 ? 0 : 1; }
