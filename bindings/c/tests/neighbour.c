// The static library beside another Rust library: the program links, and both work.

#include "check.h"

bool neighbour_catches_a_panic(void);

int main(void) {
    AttickModel *model;
    OK(attick_model_embedded(&model));
    CHECK(neighbour_catches_a_panic());
    attick_model_free(model);
    return 0;
}
