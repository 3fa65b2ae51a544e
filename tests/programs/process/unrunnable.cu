// A kernel that parses, and that no GPU could run.
__global__ void fine() {}
__global__ void stranger() { asm volatile("pmevent.sideways 1;"); }
int main() { fine<<<1, 1>>>(); }
