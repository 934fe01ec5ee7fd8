// Products in 8 bits. The weights have a scale for each column. The other factor is rounded here,
// with a scale for each block of each row, so that an outlier coarsens only its own block.
//
// dispatch.cpp includes this for each instruction set, having defined a tile (kRows by kVectors),
// kLargest (what a block's peak is rounded to) and Dot (which adds four products to each lane).

constexpr int kBlock = QuantizedProduct::kBlock, kColumns = QuantizedProduct::kPanel;

struct Blocks {
  int32_t quads[kRows][kBlock / 4];
  int32_t offsets[kRows];  // These take back the 128 that makes the weights unsigned.
  float scales[kRows];
};

inline void Round(const float* from, int64_t count, Blocks& to, int row) {
  float padded[kBlock];
  if (count < kBlock) {
    std::fill(std::copy_n(from, count, padded), padded + kBlock, 0.f);
    from = padded;
  }
  // Compared as integers, so that NaN is the largest and shows in the result.
  int32_t bits[kBlock], most = 0x0D000000;  // 4e-31, whose inverse is finite.
  std::memcpy(bits, from, sizeof bits);
  for (int32_t one : bits) most = std::max(most, one & 0x7FFFFFFF);
  float peak;
  std::memcpy(&peak, &most, sizeof peak);
  int8_t* bytes = reinterpret_cast<int8_t*>(to.quads[row]);
  for (int i = 0; i < kBlock; i += kLanes) {
    constexpr float kRounder = 12582912.f;  // 1.5 * 2^23 leaves the integer in the low bits.
    const Vec shifted = Load(from + i) * (kLargest / peak) + kRounder;
    std::memcpy(bits + i, &shifted, sizeof shifted);
  }
  int32_t sum = 0;
  for (int i = 0; i < kBlock; ++i) sum += bytes[i] = int8_t(bits[i]);
  to.offsets[row] = -128 * sum;
  to.scales[row] = peak / kLargest;
}

inline void AddBlock(const Blocks& left, const int32_t* right, Vec (&totals)[kRows][kVectors]) {
  IntVec sums[kRows][kVectors];
#pragma GCC unroll 32
  for (int i = 0; i < kRows * kVectors; ++i)
    sums[i / kVectors][i % kVectors] = IntVec{} + left.offsets[i / kVectors];
#pragma GCC unroll 1
  for (int k = 0; k < kBlock / 4; ++k, right += kColumns) {
    IntVec weights[kVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) std::memcpy(&weights[v], right + v * kLanes, 4 * kLanes);
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      const IntVec quad = IntVec{} + left.quads[r][k];
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) sums[r][v] = Dot(sums[r][v], weights[v], quad);
    }
  }
#pragma GCC unroll 32
  for (int i = 0; i < kRows * kVectors; ++i) {
    const int r = i / kVectors, v = i % kVectors;
    totals[r][v] += __builtin_convertvector(sums[r][v], Vec) * left.scales[r];
  }
}

void Run(const Machine& machine, const QuantizedProduct& job) {
  const int64_t tiles = (job.rows + kRows - 1) / kRows, depth = (job.depth + kBlock - 1) / kBlock;
  const int64_t panels = (job.columns + kColumns - 1) / kColumns;
  const std::unique_ptr<Blocks[]> left(new Blocks[tiles * depth]);

  auto round_tile = [&](int64_t tile) {
    for (int r = 0; r < kRows; ++r) {
      const float* row = job.left + std::min(tile * kRows + r, job.rows - 1) * job.depth;
      for (int64_t b = 0; b < depth; ++b)
        Round(row + b * kBlock, job.depth - b * kBlock, left[tile * depth + b], r);
    }
  };
  auto multiply = [&](int64_t tile, int64_t column) {
    const int32_t* right = job.right + column / kColumns * depth * (kBlock / 4) * kColumns;
    const int64_t rows = std::min<int64_t>(kRows, job.rows - tile * kRows);
    float* const first_row = job.output + tile * kRows * job.columns;
    // The rows lie too far apart for the CPU to foresee these stores.
    for (int64_t r = 0; r < rows; ++r) {
      for (int64_t c = column; c < std::min(column + kVectors * kLanes, job.columns); c += 16)
        __builtin_prefetch(first_row + r * job.columns + c, 1);
    }
    Vec totals[kRows][kVectors] = {};
    for (int64_t b = 0; b < depth; ++b)
      AddBlock(left[tile * depth + b], right + b * (kBlock / 4) * kColumns + column % kColumns,
               totals);
    for (int64_t r = 0; r < rows; ++r) {
      float* output = first_row + r * job.columns;
      for (int64_t v = 0, c = column; v < kVectors && c < job.columns; ++v, c += kLanes) {
        const int64_t n = job.columns - c;
        Store(output + c, totals[r][v] * Load(job.scales + c, n) + Load(job.bias + c, n), n);
      }
    }
  };
  RunStages(2, panels, machine.threads, [&](int64_t stage, int64_t panel) {
    if (stage == 0) {
      for (int64_t t = tiles * panel / panels; t < tiles * (panel + 1) / panels; ++t) round_tile(t);
      return;
    }
    const int64_t first = panel * kColumns, last = std::min(first + kColumns, job.columns);
    for (int64_t tile = 0; tile < tiles; ++tile) {
      for (int64_t c = first; c < last; c += kVectors * kLanes) multiply(tile, c);
    }
  });
}
