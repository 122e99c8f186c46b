// Functions of one or two numbers.

constexpr float LOG2_E = 1.44269504f;
constexpr float HALF_ROOT_2 = 0.707106781f;
// The tanh form of GELU, as PyTorch defines it, with tanh(x) written as 2 sigmoid(2x) - 1.
constexpr float TWICE_ROOT_2_OVER_PI = 1.59576912f;
constexpr float GELU_CUBIC = 0.044715f;

// NaN passes through all of these, as in the reference.
DEVICE float sign(float x) { return x > 0 ? 1 : x < 0 ? -1 : x; }
// Through float64, so that a whole power gives a whole number: the float32 forms may be a last place off.
DEVICE float exact_log2(float x) { return (float)log2((double)x); }
DEVICE float exact_log10(float x) { return (float)log10((double)x); }
DEVICE float sigmoid(float x) { return quick_divide(1, 1 + exp2f(-x * LOG2_E)); }
DEVICE float relu(float x) { return x < 0 ? 0 : x; }
DEVICE float leaky_relu(float x, float slope) { return x < 0 ? x * slope : x; }
DEVICE float elu(float x) { return x < 0 ? expm1f(x) : x; }
DEVICE float gelu(float x) { return x / 2 * (1 + erff(x * HALF_ROOT_2)); }
DEVICE float gelu_tanh(float x) { return x * sigmoid(TWICE_ROOT_2_OVER_PI * (x + GELU_CUBIC * x * x * x)); }
DEVICE float silu(float x) { return x * sigmoid(x); }
DEVICE float softplus(float x) { return relu(x) + log1pf(expf(-fabsf(x))); }
DEVICE float minimum(float a, float b) { return a < b || a != a ? a : b; }
DEVICE float maximum(float a, float b) { return a > b || a != a ? a : b; }
