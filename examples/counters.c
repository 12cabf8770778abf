// A program with debug counters of its own: it finds the longest Collatz chain, and counts how well its cache does.
//
//     clang --target=wasm32-wasi -O2 examples/counters.c -o counters.wasm
//     stoker run --counters 'guest/*' --counter-histograms '*#*' counters.wasm
//
// A call of a counter compiles to one addition, or to nothing when the counter is off.

#include <stdint.h>
#include <stdio.h>

// Declares a function that adds its argument to the counter `guest/<name>`.
#define COUNTER(function, name) \
    __attribute__((import_module("stoker:counter"), import_name(name))) void function(int64_t)

COUNTER(count_hits, "cache/hit");
COUNTER(count_misses, "cache/miss");
COUNTER(count_chains, "chain");
COUNTER(count_steps, "chain:#steps");

enum { LIMIT = 100000 };

static int cache[LIMIT];

// How many steps it takes to get from n to 1.
static int steps_from(uint64_t n) {
    if (n == 1) return 0;
    if (n < LIMIT && cache[n] != 0) {
        count_hits(1);
        return cache[n];
    }
    count_misses(1);
    int steps = 1 + steps_from(n % 2 == 0 ? n / 2 : 3 * n + 1);
    if (n < LIMIT) cache[n] = steps;
    return steps;
}

int main(void) {
    int best = 1, most = 0;
    for (int n = 1; n < LIMIT; n++) {
        int steps = steps_from(n);
        count_chains(1);
        count_steps(steps);
        if (steps > most) {
            best = n;
            most = steps;
        }
    }
    printf("the longest chain below %d starts at %d and takes %d steps\n", LIMIT, best, most);
}
