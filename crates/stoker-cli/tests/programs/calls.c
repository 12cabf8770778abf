// Calls whose costs are known. Each function is on lines of its own, so that a test can find them by their comments.
static volatile int sink;

__attribute__((noinline)) void dear(void) {
  for (int i = 0; i < 3000; i++) sink += i;
}

__attribute__((noinline)) void shared(void) {
  for (int i = 0; i < 100; i++) sink ^= i;
}

__attribute__((always_inline)) static inline void wrapper(void) {
  dear(); // in the wrapper
}

__attribute__((noinline)) void work(void) {
  wrapper(); // the inlined call
  shared(); // once
  for (int i = 0; i < 3; i++)
    shared(); // three times
}

int main(void) {
  work();
  return 0;
}
