/* documents: a parser's output. Each document is a tree of maps, lists, strings and numbers, built
 * with arrays that double as they fill. Most are read once and dropped; some stay in a cache, and
 * a few of those are edited there. */
#include "mem.h"

enum type { NUMBER, STRING, LIST, MAP };

struct value {
    void *content; /* a string's bytes, or the array of a list's items or a map's keys and items */
    uint32_t type, count;
    uint64_t number;
};

static mem_kind value_kind;

static struct value *new_value(mem *m, enum type type, void *content, uint32_t count) {
    struct value *value = mem_new(m, value_kind, sizeof *value);
    MEM_INIT(m, value, content, content);
    value->type = type;
    value->count = count;
    value->number = random_next();
    return value;
}

static struct value *parse_string(mem *m, uint32_t most) {
    uint32_t length = 3 + (uint32_t)below(most);
    return new_value(m, STRING, memset(mem_new_bytes(m, length), (int)length, length), length);
}

static void append(mem *m, struct value *list, struct value *item) {
    uint32_t count = list->count;
    if (!count || (count >= 4 && !(count & (count - 1)))) {
        void **larger = mem_new_array(m, count ? 2 * (size_t)count : 4), **smaller = list->content;
        if (count) mem_copy(m, larger, smaller, count * sizeof *larger);
        MEM_STORE(m, list, content, larger);
        mem_free(smaller);
    }
    mem_store(m, &((void **)list->content)[list->count++], item);
}

/* Makes about `size` values. */
static struct value *parse(mem *m, uint32_t size) {
    if (size <= 1) return below(2) ? parse_string(m, 60) : new_value(m, NUMBER, NULL, 0);
    bool is_map = size < 400 && below(4);
    struct value *parent = new_value(m, is_map ? MAP : LIST, NULL, 0);
    for (uint32_t left = size - 1, most = is_map ? size / 3 + 1 : 120; left;) {
        uint32_t part = below(2) ? 1 : 1 + (uint32_t)below(left < most ? left : most);
        if (is_map) append(m, parent, parse_string(m, 12));
        append(m, parent, parse(m, part));
        left -= part;
    }
    return parent;
}

static uint64_t digest(const struct value *value, uint64_t hash) {
    if (value->type == NUMBER) return mix(hash, value->number);
    if (value->type == STRING)
        return mix(hash, ((unsigned char *)value->content)[value->count - 1]);
    for (uint32_t i = 0; i < value->count; i++) hash = digest(((void **)value->content)[i], hash);
    return hash;
}

static void drop(struct value *value) {
    if (!MEM_MANUAL || !value) return;
    for (uint32_t i = 0; value->type >= LIST && i < value->count; i++)
        drop(((void **)value->content)[i]);
    mem_free(value->content);
    mem_free(value);
}

static void edit(mem *m, struct value *document) {
    void **slot = &((void **)document->content)[below(document->count)];
    struct value *fresh = parse(m, 1 + (uint32_t)below(60));
    drop(*slot);
    mem_store(m, slot, fresh);
}

int main(void) {
    const size_t kept = scaled(80), documents = scaled(1500);
    mem *m = mem_start();
    value_kind = MEM_KIND(struct value, content);
    random_state = 6;

    void **cache = mem_new_array(m, kept);
    uint64_t hash = HASH_INIT;
    for (size_t i = 0; i < documents; i++) {
        struct value *document = parse(m, (uint32_t)(100 + below(100)) << below(8));
        hash = digest(document, hash);
        void **slot = &cache[below(kept)];
        if (below(4) == 0) {
            drop(*slot);
            mem_store(m, slot, document);
        } else {
            drop(document);
            for (int edits = 0; *slot && edits < 8; edits++) edit(m, *slot);
        }
    }
    for (size_t i = 0; i < kept; i++)
        if (cache[i]) hash = digest(cache[i], hash);
    print_checksum(hash);
    return 0;
}
