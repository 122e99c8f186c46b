// A program that links the static library keeps the system's fmod, which sets errno where Rust's copy does
// not.

#include <errno.h>
#include <math.h>

#include "check.h"

int main(void) {
    volatile double zero = 0;
    CHECK(!strcmp(attick_version(), ATTICK_VERSION));
    errno = 0;
    CHECK(isnan(fmod(1, zero)) && errno == EDOM);
    return 0;
}
