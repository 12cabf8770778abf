// Each function's line says how often it is called, for tests/cli/coverage.rs.
#include <stdlib.h>

#define ALWAYS static inline __attribute__((always_inline))

volatile int seen;

ALWAYS int bump(int n) { // 5 calls
    return n + seen;
}

ALWAYS int steps(int n) // 3 calls
{
    int sum = 0;
    for (int i = 0; i < n; i++) {
        if (i & 1)
            sum += seen;
        else
            sum -= seen;
    }
    return sum;
}

ALWAYS int unreached(int n) { // 0 calls
    return n * seen;
}

static int leave(int n) { // 1 calls
    if (n != 77) exit(0);
    return seen;
}

// Keeps a copy that is not inlined, and that nothing calls.
int (*volatile later)(int) = bump;

int main(void) { // 1 calls
    int n = bump(1) + bump(2);
    for (int i = 0; i < 3 + seen; i++)
        n = bump(n) + steps(i + 2);
    if (seen) n = unreached(n);
    if (leave(n)) seen = 1;
    return !later;
}
