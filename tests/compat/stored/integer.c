/* An integer network on sets, written by setwise in format 1. It is C99, keeps no state and allocates nothing.
 *
 * values holds one set, as rows by SETWISE_COLUMNS numbers in the table's units. A number beyond the range of
 * training saturates. Both functions return SETWISE_OK, or else an error code, and then leave their outputs alone.
 *
 * A row's columns, in order. NaN is a missing value.
 *   0  "mass \u002a/ #error /\u002a \u003f\u003f/\n\\"
 *   1  "energy"
 *   2  "kind", as one of these codes, or -1 for any other category:
 *        0  "b\u002a/"
 *        1  "\u00e9"
 *        2  "a"
 *
 * The outputs are the probabilities of:
 *   0  "0"
 *   1  "1"
 *
 * fixed<W,I> has W bits, I of them before the point. No input can overflow an accumulator.
 *   layer         width         reads         weights       grid          accumulator
 *   row 1         9             fixed<8,3>    fixed<6,2>    Q_0^4         fixed<14,5>
 *   row 2         9             ufixed<8,3>   fixed<6,2>    Q_0^4         fixed<15,6>
 *   sum           9             ufixed<8,4>                               ufixed<12,8>
 *   head 1        16            ufixed<8,6>   fixed<6,0>    Q_-2^6        fixed<16,8>
 *   output        1             ufixed<8,5>   fixed<6,0>    Q_-2^6        fixed<16,7>
 */

#include <stdint.h>

#define SETWISE_COLUMNS 3
#define SETWISE_OUTPUTS 2
#define SETWISE_INTEGERS 1
#define SETWISE_MAX_SIZE 12

#define SETWISE_OK 0
#define SETWISE_TOO_MANY_ROWS 1
#define SETWISE_BAD_ARGUMENT 2

/* Writes SETWISE_OUTPUTS predictions. */
int setwise_predict(const double *values, int rows, double *outputs);
/* Writes the last layer's SETWISE_INTEGERS accumulators, from which those follow. */
int setwise_integers(const double *values, int rows, int32_t *integers);

#ifdef __FAST_MATH__
#error "Compile without -ffast-math, which hides missing values and changes the scaling of inputs."
#endif

static const double edges_1[254] = {
    0x1.41ecde0ac3ae4p-10, 0x1.3b140ad481a4ep-9, 0x1.d5a3729a672cfp-9, 0x1.386e3c71b6762p-8, 0x1.867b96bf695a7p-8,
    0x1.d515f8df1711ep-8, 0x1.122ce33492ce4p-7, 0x1.3a31d01335fd4p-7, 0x1.62a8373390c94p-7, 0x1.8b9eb5b9d1850p-7,
    0x1.b524170d68f9ap-7, 0x1.df475a30efb41p-7, 0x1.050bdb9657610p-6, 0x1.1ad25246e0563p-6, 0x1.30feee7de3788p-6,
    0x1.4799b2739c1f6p-6, 0x1.5eaac8292a6b5p-6, 0x1.763a845b6be95p-6, 0x1.8e51698543517p-6, 0x1.a6f82af26597fp-6,
    0x1.c037afe3c872dp-6, 0x1.da1916c6d4e2dp-6, 0x1.f4a5b88087108p-6, 0x1.07f395e6d5ff3p-5, 0x1.15f3a45cba99fp-5,
    0x1.24581615d14b1p-5, 0x1.33261dc7c592cp-5, 0x1.4263144aab2c4p-5, 0x1.52147a87609e4p-5, 0x1.623ffb746a3aep-5,
    0x1.72eb6e21fd5b2p-5, 0x1.841cd7d5f918ap-5, 0x1.95da6e388f8b7p-5, 0x1.a82a999268976p-5, 0x1.bb13f71d0da83p-5,
    0x1.ce9d5b66744fdp-5, 0x1.e2cdd4c884a9cp-5, 0x1.f7acadf57f93fp-5, 0x1.06a0b84d1831ep-4, 0x1.11c9f40b6eca9p-4,
    0x1.1d561227fa12ep-4, 0x1.29493e4bb8f62p-4, 0x1.35a7c9580e0fep-4, 0x1.42762af5cc4d1p-4, 0x1.4fb90332450abp-4,
    0x1.5d751c2aece0cp-4, 0x1.6baf6bc8318e2p-4, 0x1.7a6d158820f2ep-4, 0x1.89b36c5986c3bp-4, 0x1.9987f4882c8bfp-4,
    0x1.a9f065baedca9p-4, 0x1.baf2ad04585fap-4, 0x1.cc94ef06983abp-4, 0x1.dedd8a2b742cap-4, 0x1.f1d318f12901dp-4,
    0x1.02be3a267bc79p-3, 0x1.0cf05b12211c7p-3, 0x1.17839dee8f4e7p-3, 0x1.227bd483a43ebp-3, 0x1.2ddcf50f35f14p-3,
    0x1.39ab1bb362c2dp-3, 0x1.45ea8bf291126p-3, 0x1.529fb239a799cp-3, 0x1.5fcf25790cdb3p-3, 0x1.6d7da8cd01581p-3,
    0x1.7bb02d35edd4dp-3, 0x1.8a6bd36144b1ep-3, 0x1.99b5ed839b5b9p-3, 0x1.a9940144a70bbp-3, 0x1.ba0bc9bdce8d3p-3,
    0x1.cb23398c096b7p-3, 0x1.dce07cf5cbe8ap-3, 0x1.ef49fc25c65e5p-3, 0x1.01332ebda311dp-2, 0x1.0b1e43f886fa2p-2,
    0x1.1569d2cdc1f19p-2, 0x1.2019931f8dab4p-2, 0x1.2b3160fff527fp-2, 0x1.36b53e15b1293p-2, 0x1.42a9530e97555p-2,
    0x1.4f11f12021dbep-2, 0x1.5bf393969a73fp-2, 0x1.6952e17378e64p-2, 0x1.7734af1b8ac91p-2, 0x1.859e00157fc64p-2,
    0x1.949408d97bb96p-2, 0x1.a41c30b2560f3p-2, 0x1.b43c13b134367p-2, 0x1.c4f984b433946p-2, 0x1.d65a8f80de525p-2,
    0x1.e8657af32d758p-2, 0x1.fb20cb41e233ap-2, 0x1.0749a22c84099p-1, 0x1.1161f625bcbb5p-1, 0x1.1bdd06ee24425p-1,
    0x1.26be9d907b761p-1, 0x1.320aa81eb808ep-1, 0x1.3dc53b1d6138bp-1, 0x1.49f292fccf54cp-1, 0x1.569715a0d65b5p-1,
    0x1.63b753f769234p-1, 0x1.71580b9ec7edep-1, 0x1.7f7e289bd2dd5p-1, 0x1.8e2ec7211e9e6p-1, 0x1.9d6f35676fa15p-1,
    0x1.ad44f59846886p-1, 0x1.bdb5bfcb2ef56p-1, 0x1.cec7841688abfp-1, 0x1.e0806cb48a02bp-1, 0x1.f2e6e03d41e82p-1,
    0x1.0300c1fb33b1ap+0, 0x1.0ceb9f1ce621ep+0, 0x1.17379c79a879bp+0, 0x1.21e8721b9fe96p+0, 0x1.2d01fc78ffaafp+0,
    0x1.38883dd9099ffp+0, 0x1.447f5fc6b7742p+0, 0x1.50ebb491921cbp+0, 0x1.5dd1b8dd42b7ap+0, 0x1.6b3615406d1a8p+0,
    0x1.791d9ff369e10p+0, 0x1.878d5e8f7b93dp+0, 0x1.968a87df20657p+0, 0x1.a61a85c02839dp+0, 0x1.b642f7183d19ep+0,
    0x1.c709b1dc92d3cp+0, 0x1.d874c52d797cfp+0, 0x1.ea8a7b8695b97p+0, 0x1.fd515d048917cp+0, 0x1.086818e06e4bfp+1,
    0x1.1287022283bfep+1, 0x1.1d09120aba762p+1, 0x1.27f2142ab9a0ap+1, 0x1.3345f94280d0ep+1, 0x1.3f08d8acbc6e1p+1,
    0x1.4b3ef1d90b7d7p+1, 0x1.57ecadd4bf606p+1, 0x1.6516a0e2a3573p+1, 0x1.72c18c225f1c3p+1, 0x1.80f25f480d75ep+1,
    0x1.8fae3a64a58a8p+1, 0x1.9efa6fbfdbcd1p+1, 0x1.aedc85c425a60p+1, 0x1.bf5a38fd918d2p+1, 0x1.d0797e2c2c188p+1,
    0x1.e240846ab18a0p+1, 0x1.f4b5b76a52c34p+1, 0x1.03efe0e22e131p+2, 0x1.0de2c7b14a5f7p+2, 0x1.183727ff9a323p+2,
    0x1.22f0bcdeabf22p+2, 0x1.2e1365ed719c5p+2, 0x1.39a328be657dcp+2, 0x1.45a4324b63decp+2, 0x1.521ad877bfef8p+2,
    0x1.5f0b9ba11f6b6p+2, 0x1.6c7b283fadb1ap+2, 0x1.7a6e58963cab5p+2, 0x1.88ea3672ef906p+2, 0x1.97f3fd011192ap+2,
    0x1.a7911aacc0b52p+2, 0x1.b7c733191b791p+2, 0x1.c89c2129a6c0ep+2, 0x1.da15f91fa83edp+2, 0x1.ec3b0acc38ec8p+2,
    0x1.ff11e3d7da8fap+2, 0x1.0950a910318b1p+3, 0x1.137833170c4c5p+3, 0x1.1e033ae0709edp+3, 0x1.28f58f3b39770p+3,
    0x1.345324453bdd7p+3, 0x1.402014d8d2acep+3, 0x1.4c60a40867d8bp+3, 0x1.59193ea88455ap+3, 0x1.664e7ce8f4f26p+3,
    0x1.740523fd97ed3p+3, 0x1.824227d76ca70p+3, 0x1.910aacee84d01p+3, 0x1.a0640a1d7c647p+3, 0x1.b053ca8f2439fp+3,
    0x1.c0dfafbf116dfp+3, 0x1.d20db38dcac71p+3, 0x1.e3e40a69544e3p+3, 0x1.f669258ae0a21p+3, 0x1.04d1daa53ba04p+4,
    0x1.0ecd55c4b3715p+4, 0x1.192a9f1a31a61p+4, 0x1.23ed74ef1b3bbp+4, 0x1.2f19ba39faf1ep+4, 0x1.3ab37805db072p+4,
    0x1.46bedee75fcf2p+4, 0x1.5340488029eb5p+4, 0x1.603c39110c04bp+4, 0x1.6db7611ba5568p+4, 0x1.7bb69f13f7d2ep+4,
    0x1.8a3f01229681cp+4, 0x1.9955c6f80eacep+4, 0x1.a90063b234adbp+4, 0x1.b9447fd403a0cp+4, 0x1.ca27fb50c5fa2p+4,
    0x1.dbb0efab43f07p+4, 0x1.ede5b229bbea9p+4, 0x1.00666b0fb8502p+5, 0x1.0a3697a65035ep+5, 0x1.1466ea2ae0b06p+5,
    0x1.1efb10a9730ffp+5, 0x1.29f6dd3c1c10dp+5, 0x1.355e476c3e9c3p+5, 0x1.41356da153bdcp+5, 0x1.4d80969dbc44bp+5,
    0x1.5a44330a2598fp+5, 0x1.6784df101095bp+5, 0x1.754764040eab4p+5, 0x1.8390ba204f3ddp+5, 0x1.92660a501d101p+5,
    0x1.a1ccb00cf1b9fp+5, 0x1.b1ca3b4dcb6c1p+5, 0x1.c264728977f05p+5, 0x1.d3a154cc8e9e6p+5, 0x1.e5871be3da2cap+5,
    0x1.f81c3e9bfa895p+5, 0x1.05b3b98b87578p+6, 0x1.0fb7d89c9f258p+6, 0x1.1a1e1a9681aacp+6, 0x1.24ea41000e275p+6,
    0x1.3020322d0c59fp+6, 0x1.3bc3faa6bd4cap+6, 0x1.47d9cea238e0fp+6, 0x1.54660b851f5b7p+6, 0x1.616d39792b486p+6,
    0x1.6ef40d0f3586ap+6, 0x1.7cff68f242c22p+6, 0x1.8b945fab3786cp+6, 0x1.9ab83575d60dep+6, 0x1.aa706227af28cp+6,
    0x1.bac29329b625ap+6, 0x1.cbb4ad852e4c3p+6, 0x1.dd4cd004af7f7p+6, 0x1.ef91556a06ec4p+6, 0x1.01446b5ce00abp+7,
    0x1.0b1d16ce953a2p+7, 0x1.15563b6ddc078p+7, 0x1.1ff38a764cd61p+7, 0x1.2af8d950c31dcp+7, 0x1.366a22f5d2013p+7,
    0x1.424b895dc9cb8p+7, 0x1.4ea156fed3424p+7, 0x1.5b700059aacaep+7, 0x1.68bc25958aabfp+7, 0x1.768a942bd937bp+7,
    0x1.84e048a4354afp+7, 0x1.93c2706181870p+7, 0x1.a3366b8094d0cp+7, 0x1.b341cec93ceacp+7
};
static const int8_t row_1_weight[54] = {
    6, -6, 2, -4, 5, 1, -9, -3, -3, 7, 7, -2, 8, 2, -2, 9, -4, 10, 4, 1, -1, 3, 5, -11, 6, 1, -17, 10, 9, -6, 11,
    -6, -10, -6, 3, 2, -6, 1, -4, -5, 5, 5, 3, -4, -3, -8, 6, 9, 11, 1, 0, 1, 0, 1
};
static const int32_t row_1_bias[9] = {
    -32, 704, -40, 22, -45, 515, 2, 583, 379
};
static const int8_t row_2_weight[81] = {
    2, 6, -3, 0, -4, 13, 5, -6, -5, -1, -8, 10, 4, -3, -8, 1, -10, 3, -4, 1, 6, 5, 25, 0, -15, 12, 22, 7, 6, 4, 9,
    0, 0, -11, 4, 3, 4, 1, -4, 6, -2, 29, -9, 6, -23, -6, 6, 6, 5, 8, 5, 0, 11, 16, 0, 14, -1, -4, -13, 1, 7, 0, -2,
    14, -10, 4, 11, 6, 12, -18, 1, 1, -22, 12, -4, -12, -8, -15, 7, 11, 5
};
static const int32_t row_2_bias[9] = {
    -692, 633, -161, -235, -18, -862, 1, -173, 520
};
static const int8_t head_1_weight[144] = {
    -6, 15, -17, 19, -4, -2, -12, -9, -7, -23, 10, 23, -4, 14, 4, -11, 2, -1, -13, 6, -11, 8, 1, 2, -12, 0, -9, 0,
    4, 16, -1, 0, 15, -3, 11, -3, -7, -27, -8, 6, -13, -3, 21, 7, 16, 7, 1, -10, 1, -15, -2, 14, -7, 20, 9, -9, -19,
    -10, -15, 5, 15, -2, 14, 5, 6, 18, 5, 3, 7, -4, -3, -2, -1, -5, 0, 1, 2, -4, 8, -11, 20, -11, 5, 31, -2, 9, -5,
    -2, 0, -2, -31, 7, 23, 8, 15, 2, -13, 1, 1, 15, -7, 10, 7, 23, 7, -24, 20, 0, 2, 7, 25, -1, 8, 12, -30, 15, 8,
    -1, -1, 4, 3, 0, -4, 6, -2, -3, 3, 4, -8, 1, 16, -13, -3, -3, -14, 0, -6, -11, -4, 2, 3, 5, 14, 21
};
static const int32_t head_1_bias[16] = {
    416, 37, 119, 28, 69, -215, 587, -30, -78, -94, 7, 405, 31, -451, 316, -184
};
static const int8_t output_weight[16] = {
    -7, 17, -2, 7, -27, -20, -28, 14, -8, 11, 12, 16, 16, -2, 0, -21
};
static const int32_t output_bias[1] = {
    -6
};
static const double gain[2] = {
    0x0.0p+0, 0x1.4e84015e77147p-9
};
static const double offset[2] = {
    -0x1.1bd15051fcd82p+0, -0x1.9a16ca8b24778p-2
};

/* Rows are taken this many at a time, so that the compiler can put each in a lane of a vector register. */
enum { BLOCK = 8 };

static int16_t linear(double x, double centre, double gain)
{
    if (x != x) return 0;
    x = (x - centre) * gain;
    x = x > -127 ? x : -127;
    x = x < 127 ? x : 127;
    return (int16_t)((int)x - (x < (int)x));
}

/* The edges between levels are evenly spaced in the logarithm. Bisection counts those at or below x. */
static int16_t logarithmic(double x, const double *edges)
{
    int passed = 0;
    if (x != x) return 0;
    if (x >= edges[253]) return 127;
    for (int stride = 128; stride > 1; stride /= 2) passed += (x >= edges[passed + stride - 1]) * stride;
    return (int16_t)(passed + (x >= edges[passed]) - 127);
}

static double exponential(double x)
{
    double result = 1;
    int halvings = 0;
    if (x < -700) return 0;
    if (x > 700) x = 700;
    for (; x > 0.25 || x < -0.25; halvings++) x /= 2;
    for (int k = 13; k > 0; k--) result = 1 + result * x / k;
    for (; halvings > 0; halvings--) result *= result;
    return result;
}

static void read_row(const double *row, int16_t *x)
{
    x[0 * BLOCK] = linear(row[0], 0x1.df9c38cbc0733p+0, 0x1.c783c02ada0a4p+4);
    x[1 * BLOCK] = logarithmic(row[1], edges_1);
    x[2 * BLOCK] = row[1] != row[1] ? 64 : 0;
    x[3 * BLOCK] = row[2] == 0 ? 64 : 0;
    x[4 * BLOCK] = row[2] == 1 ? 64 : 0;
    x[5 * BLOCK] = row[2] == 2 ? 64 : 0;
}

static int16_t activation(int32_t sum, int shift)
{
    sum = (sum > 0 ? sum : 0) >> shift;
    return (int16_t)(sum < 255 ? sum : 255);
}

static void row_layer(const int8_t *weight, const int32_t *bias, int inputs, int outputs, int shift,
                      const int16_t *restrict x, int16_t *restrict y)
{
    for (int j = 0; j < outputs; j++) {
        int32_t sums[BLOCK];
        for (int r = 0; r < BLOCK; r++) sums[r] = bias[j];
        for (int i = 0; i < inputs; i++) {
            const int16_t factor = weight[j * inputs + i];
            for (int r = 0; r < BLOCK; r++) sums[r] += (int16_t)(factor * x[i * BLOCK + r]);
        }
        for (int r = 0; r < BLOCK; r++) y[j * BLOCK + r] = activation(sums[r], shift);
    }
}

static void head_layer(const int8_t *weight, const int32_t *bias, int inputs, int outputs, const int16_t *x,
                       int32_t *sums)
{
    for (int j = 0; j < outputs; j++) {
        int32_t sum = bias[j];
        for (int i = 0; i < inputs; i++) sum += (int32_t)weight[j * inputs + i] * x[i];
        sums[j] = sum;
    }
}

int setwise_integers(const double *values, int rows, int32_t *integers)
{
    int16_t block[2][9 * BLOCK] = {{0}}, x[16];
    int32_t sums[16] = {0};
    if (rows < 0 || (rows > 0 && !values) || !integers) return SETWISE_BAD_ARGUMENT;
    if (rows > SETWISE_MAX_SIZE) return SETWISE_TOO_MANY_ROWS;
    for (; rows > 0; rows -= BLOCK) {
        const int count = rows < BLOCK ? rows : BLOCK;
        for (int r = 0; r < count; r++, values += SETWISE_COLUMNS) read_row(values, block[0] + r);
        for (int r = count; r < BLOCK; r++) read_row(values - SETWISE_COLUMNS, block[0] + r);
        row_layer(row_1_weight, row_1_bias, 6, 9, 4, block[0], block[1]);
        row_layer(row_2_weight, row_2_bias, 9, 9, 5, block[1], block[0]);
        for (int j = 0; j < 9; j++)
            for (int r = 0; r < count; r++) sums[j] += block[0][j * BLOCK + r];
    }
    for (int j = 0; j < 9; j++) x[j] = activation(sums[j], 2);
    head_layer(head_1_weight, head_1_bias, 9, 16, x, sums);
    for (int j = 0; j < 16; j++) x[j] = activation(sums[j], 5);
    head_layer(output_weight, output_bias, 16, 1, x, integers);
    return SETWISE_OK;
}

int setwise_predict(const double *values, int rows, double *outputs)
{
    int32_t integers[SETWISE_INTEGERS];
    const int status = outputs ? setwise_integers(values, rows, integers) : SETWISE_BAD_ARGUMENT;
    if (status != SETWISE_OK) return status;
    double largest, total = 0;
    for (int k = 0; k < SETWISE_OUTPUTS; k++) outputs[k] = gain[k] * integers[k % SETWISE_INTEGERS] + offset[k];
    largest = outputs[0];
    for (int k = 0; k < SETWISE_OUTPUTS; k++) largest = outputs[k] > largest ? outputs[k] : largest;
    for (int k = 0; k < SETWISE_OUTPUTS; k++) total += outputs[k] = exponential(outputs[k] - largest);
    for (int k = 0; k < SETWISE_OUTPUTS; k++) outputs[k] /= total;
    return SETWISE_OK;
}
