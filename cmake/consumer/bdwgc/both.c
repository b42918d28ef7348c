/* Joins two programs whose main() has been renamed: one for libloam, and one for gc_loam.h. */
int own_heap(void);
int libgc_heap(int argc, char **argv);

int main(int argc, char **argv) {
    return own_heap() || libgc_heap(argc, argv) || own_heap() || libgc_heap(argc, argv);
}
