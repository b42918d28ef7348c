#include "cells.h"

void fill(struct cell *volatile *slots, int count) {
    for (int i = 0; i < count; i++) {
        slots[i] = GC_MALLOC(sizeof(struct cell));
        slots[i]->id = 1000 + i;
    }
}

int lost(struct cell *volatile *slots, int count) {
    int bad = 0;
    for (int i = 0; i < count; i++) bad += slots[i]->id != 1000 + i;
    return bad;
}

void churn(void) {
    GC_gcollect();
    for (int i = 0; i < 200000; i++) GC_NEW(struct cell)->id = -1;
}
