// Counts the distinct words in some generated text, slowly: the README finds its hot line.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WORDS = 2000, LONGEST = 4 };

static char seen[WORDS][LONGEST + 1];
static int distinct;

static unsigned next_random(unsigned *state) {
  *state = *state * 1103515245u + 12345u;
  return *state >> 16;
}

static void make_word(char *word, unsigned *state) {
  int length = 1 + next_random(state) % LONGEST;
  for (int i = 0; i < length; i++) word[i] = 'a' + next_random(state) % 8;
  word[length] = 0;
}

static int same(const char *a, const char *b) {
  while (*a && *a == *b) { // the hot line
    a++;
    b++;
  }
  return *a == *b;
}

static void remember(const char *word) {
  for (int i = 0; i < distinct; i++) {
    if (same(seen[i], word))
      return;
  }
  strcpy(seen[distinct++], word);
}

static int score(const char *word) {
  switch (word[0]) {
  case 'a':
  case 'e':
    return 1;
  case 'b':
    return 3;
  case 'c':
    break;
  case 'z':
    return 10;
  }
  return word[1] ? 2 : 0;
}

static int ascending(const void *a, const void *b) { return strcmp(a, b); }

void complain(const char *why) {
  fprintf(stderr, "words: %s\n", why);
  exit(3);
}

int main(int argc, char **argv) {
  unsigned state = 1;
  int total = 0;
  int made = 0;
  do {
    char word[LONGEST + 1];
    make_word(word, &state);
    remember(word);
    total += score(word);
  } while (++made < WORDS);
  qsort(seen, distinct, sizeof seen[0], ascending);
  printf("%d distinct, from %s to %s, scoring %d\n",
         distinct, seen[0], seen[distinct - 1], total);
  if (argc > 1)
    complain(argv[1]);
  return 0;
}
