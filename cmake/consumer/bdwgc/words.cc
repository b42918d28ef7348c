// A user's program for libgccpp and libcord, which makes no call of libgc's itself.
#include <gc/cord.h>

#include <vector>

int main() {                 // NOLINT(bugprone-exception-escape): an exception is a failure
    std::vector<CORD> words; // from `new`, and so a root
    for (int i = 0; i < 100000; i++) {
        words.emplace_back();
        CORD_sprintf(&words.back(), "word %60d", i);
    }
    return CORD_cmp(CORD_substr(words[7], 63, 9), " 7");
}
