// Allocates at random in every way that C and C++ have. It prints its own tally: bytes and blocks in all, at the peak and at the end.
#include <cstdio>
#include <cstdlib>
#include <new>

struct Amount {
    unsigned long long bytes, blocks;
};
static Amount total, live, peak;

static struct {
    void *volatile pointer;
    size_t size;
    int way;
} blocks[64];

static void *allocate(int way, size_t size) {
    void *pointer = nullptr;
    switch (way) {
    case 0: return malloc(size);
    case 1: return calloc(size / 16, 16);
    case 2: return aligned_alloc(16, size);
    case 3: return posix_memalign(&pointer, 256, size) == 0 ? pointer : nullptr;
    case 4: return operator new(size);
    case 5: return operator new[](size, std::nothrow);
    default: return operator new(size, std::align_val_t(64));
    }
}

static void release(int way, void *pointer) {
    switch (way) {
    case 4: return operator delete(pointer);
    case 5: return operator delete[](pointer);
    case 6: return operator delete(pointer, std::align_val_t(64));
    default: return free(pointer);
    }
}

int main() {
    unsigned random = 1;
    for (int turn = 0; turn < 30000; turn++) {
        random = random * 1103515245 + 12345;
        auto &block = blocks[random >> 26];
        size_t size = 16 * (1 + (random >> 16) % 200);
        if (block.pointer) {
            live.bytes -= block.size, live.blocks--;
            if (block.way > 1 || turn % 2) {
                release(block.way, block.pointer);
                block.pointer = nullptr;
                continue;
            }
            block.pointer = realloc(block.pointer, size);
        } else {
            block.way = (random >> 8) % 7;
            block.pointer = allocate(block.way, size);
        }
        block.size = size;
        total.bytes += size, total.blocks++, live.bytes += size, live.blocks++;
        if (live.bytes > peak.bytes) peak = live;
    }
    printf("%llu %llu %llu %llu %llu %llu\n", total.bytes, total.blocks, peak.bytes, peak.blocks, live.bytes, live.blocks);
}
