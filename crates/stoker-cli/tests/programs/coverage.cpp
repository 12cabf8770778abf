// Each function's line says how often it is called, for tests/cli/coverage.rs.
volatile int seen;

int scale(int n) { return n * seen; } // 1 calls
int scale(int n, int by) { return n * by * seen; } // 0 calls

template <class F> int apply(F f, int n) { // 3 calls
    return n > 5 + seen ? f(n) : seen;
}

struct Meter {
    Meter() { seen = seen; } // 1 calls
    int reset() { return total = seen; } // 0 calls
    int total = seen + 1;
};

inline int twice(int n) { // 1 calls
    return apply(
        [](int x) { return x * 2 + seen; }, // 1 calls
        n);
}

int main() { // 1 calls
    Meter meter;
    int sum = apply(
        [](int x) { return x + seen; }, // 0 calls
        1);
    sum += apply(
        [](int x) { return x - seen; }, // 1 calls
        9);
    sum += scale(sum) + twice(7);
    if (seen) sum += scale(sum, 2) + meter.reset();
    return sum == 1000;
}
