// A queue of jobs with two faults that counts do not show: one line is slow, and another leaks.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { JOBS = 100000 };

struct job {
    char *label;
    unsigned cost;
};

static struct job queue[JOBS];
static int length;

__attribute__((noinline)) void push(unsigned cost) {
    char *label = malloc(24);
    snprintf(label, 24, "job %u", cost);
    queue[length++] = (struct job){label, cost};
}

__attribute__((noinline)) struct job pop(void) {
    struct job first = queue[0];
    memmove(queue, queue + 1, --length * sizeof first);
    return first;
}

int main(void) {
    unsigned done = 0;
    for (unsigned i = 0; i < JOBS; i++) push(i % 10);
    while (length > 0) {
        struct job job = pop();
        if (job.cost == 0) continue;
        done += strlen(job.label);
        free(job.label);
    }
    printf("%u\n", done);
}
