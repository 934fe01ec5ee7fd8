// Self-attention within each clip, with a learned bias and key for each distance. It goes through
// the queries a block at a time and recomputes the weights for the gradient, so that memory grows
// with the length and not with its square.

// Row-major, with rows padded with zeros to whole panels.
class Matrix {
 public:
  Matrix(int64_t rows, int64_t columns)
      : stride((columns + kPanel - 1) / kPanel * kPanel), values_(rows * stride) {}
  float* operator[](int64_t row) { return values_.data() + row * stride; }
  void Clear() { std::fill(values_.begin(), values_.end(), 0.f); }
  const int64_t stride;

 private:
  std::vector<float> values_;
};

// sums += left * right, where left[r][k] is at r * row_step + k * depth_step.
inline void AddProduct(const float* left, int64_t row_step, int64_t depth_step, int64_t rows,
                       int64_t depth, const float* right, int64_t width, float* sums) {
  constexpr int kRows = 6;
  for (int64_t column = 0; column < width; column += kPanel) {
    for (int64_t first = 0; first < rows; first += kRows) {
      Vec low[kRows] = {}, high[kRows] = {};
      const float* from[kRows];
      for (int r = 0; r < kRows; ++r) from[r] = left + std::min(first + r, rows - 1) * row_step;
      for (int64_t k = 0; k < depth; ++k) {
        const Vec a = Load(right + k * width + column),
                  b = Load(right + k * width + column + kLanes);
#pragma GCC unroll 8
        for (int r = 0; r < kRows; ++r) {
          low[r] += from[r][k * depth_step] * a, high[r] += from[r][k * depth_step] * b;
        }
      }
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r) {
        if (first + r >= rows) break;
        Add(sums + (first + r) * width + column, low[r]);
        Add(sums + (first + r) * width + column + kLanes, high[r]);
      }
    }
  }
}

// One head of one clip.
class Head {
 public:
  static constexpr int kBlock = 48;

  Head(const Attention& job, int64_t index, Clip clip, int64_t head)
      : job_(job),
        chunk_(job.chunks ? job.chunks[index] : clip.length),
        length_(clip.length),
        size_(job.width / job.heads),
        first_(clip.start * job.width + head * size_),
        input_(3 * clip.start * job.width + head * size_),
        head_(head),
        scale_(1.f / std::sqrt(float(size_))),
        queries_(Gather(job.input + input_, 3 * job.width, false)),
        keys_turned_(Gather(job.input + input_ + job.width, 3 * job.width, true)),
        left_(std::min(job.relative.left, length_)),
        relative_count_(std::min(job.relative.count - job.relative.left, length_) + left_),
        first_relative_((head * job.relative.count + job.relative.left - left_) * size_),
        relative_turned_(Gather(job.relative.keys + first_relative_, size_, true, relative_count_)),
        by_distance_(kBlock, relative_count_),
        weights_(kBlock, length_),
        bias_(2 * length_ + kPanel) {
    for (int64_t i = 0; i < 2 * length_; ++i) bias_[i] = job.table[TableIndex(i)];
  }

  void Forward() {
    Matrix values = Gather(job_.input + input_ + 2 * job_.width, 3 * job_.width, false);
    Matrix mixed(length_, size_);
    for (int64_t first = 0; first < length_; first += kBlock) {
      const int64_t rows = Weigh(first);
      AddProduct(weights_[0], weights_.stride, 1, rows, length_, values[0], mixed.stride,
                 mixed[first]);
    }
    Scatter(mixed, job_.output + first_, job_.width);
  }

  void Backward(const float* d_output, float* d_table, float* d_relative_keys) {
    Matrix keys = Gather(job_.input + input_ + job_.width, 3 * job_.width, false);
    Matrix values_turned = Gather(job_.input + input_ + 2 * job_.width, 3 * job_.width, true);
    Matrix d_mixed = Gather(d_output + first_, job_.width, false), d_scores(kBlock, length_);
    Matrix d_queries(length_, size_), d_keys(length_, size_), d_values(length_, size_);
    Matrix relative = Gather(job_.relative.keys + first_relative_, size_, false, relative_count_);
    Matrix d_relative(relative_count_, size_);
    std::vector<float> d_bias(bias_.size());
    const int64_t wide = weights_.stride, narrow = keys.stride;
    for (int64_t first = 0; first < length_; first += kBlock) {
      const int64_t rows = Weigh(first);
      AddProduct(weights_[0], 1, wide, length_, rows, d_mixed[first], narrow, d_values[0]);
      d_scores.Clear();
      AddProduct(d_mixed[first], narrow, 1, rows, size_, values_turned[0], wide, d_scores[0]);
      for (int64_t r = 0; r < rows; ++r) {
        Vec sum{};
        for (int64_t c = 0; c < wide; c += kLanes)
          sum += Load(d_scores[r] + c) * Load(weights_[r] + c);
        const float mean = Total(sum);
        for (int64_t c = 0; c < wide; c += kLanes) {
          const Vec d_score = Load(weights_[r] + c) * (Load(d_scores[r] + c) - mean);
          Add(&d_bias[length_ - first - r + c], d_score);
          Store(d_scores[r] + c, d_score * scale_);
        }
      }
      AddProduct(d_scores[0], wide, 1, rows, length_, keys[0], narrow, d_queries[first]);
      AddProduct(d_scores[0], 1, wide, length_, rows, queries_[first], narrow, d_keys[0]);
      if (!relative_count_) continue;
      by_distance_.Clear();
      for (int64_t r = 0; r < rows; ++r) {
        ForEachKey(first + r, [from = d_scores[r], to = by_distance_[r]](int64_t key, int64_t at) {
          to[at] += from[key];
        });
      }
      const int64_t count = relative_count_, stride = by_distance_.stride;
      AddProduct(by_distance_[0], stride, 1, rows, count, relative[0], narrow, d_queries[first]);
      AddProduct(by_distance_[0], 1, stride, count, rows, queries_[first], narrow, d_relative[0]);
    }
    for (int64_t i = 0; i < relative_count_; ++i)
      std::copy_n(d_relative[i], size_, d_relative_keys + first_relative_ + i * size_);
    for (int64_t i = 0; i < 2 * length_; ++i) d_table[TableIndex(i)] += d_bias[i];
    Scatter(d_queries, job_.output + input_, 3 * job_.width);
    Scatter(d_keys, job_.output + input_ + job_.width, 3 * job_.width);
    Scatter(d_values, job_.output + input_ + 2 * job_.width, 3 * job_.width);
  }

 private:
  // bias_[length + d] is for a key d frames after its query.
  int64_t TableIndex(int64_t i) const {
    const int64_t reach = job_.distances / 2;
    return head_ * job_.distances + reach + std::clamp(i - length_, -reach, reach);
  }

  // Calls visit(key, which of the relative keys serves it).
  template <typename Visit>
  void ForEachKey(int64_t query, Visit visit) const {
    const int64_t start = query - left_, end = std::min(length_, start + relative_count_);
    for (int64_t key = 0; key < start; ++key) visit(key, 0);
    for (int64_t key = std::max<int64_t>(start, 0); key < end; ++key) visit(key, key - start);
    for (int64_t key = end; key < length_; ++key) visit(key, relative_count_ - 1);
  }

  Matrix Gather(const float* from, int64_t stride, bool turned) const {
    return Gather(from, stride, turned, length_);
  }

  Matrix Gather(const float* from, int64_t stride, bool turned, int64_t count) const {
    Matrix to(turned ? size_ : count, turned ? count : size_);
    for (int64_t t = 0; t < count; ++t, from += stride) {
      if (!turned) std::copy_n(from, size_, to[t]);
      for (int64_t c = 0; turned && c < size_; ++c) to[c][t] = from[c];
    }
    return to;
  }

  void Scatter(Matrix& from, float* to, int64_t stride) const {
    for (int64_t t = 0; t < length_; ++t) std::copy_n(from[t], size_, to + t * stride);
  }

  // Fills weights_ for the block of queries from `first`, and returns how many that is.
  int64_t Weigh(int64_t first) {
    const int64_t rows = std::min<int64_t>(kBlock, length_ - first), wide = weights_.stride;
    weights_.Clear();
    AddProduct(queries_[first], queries_.stride, 1, rows, size_, keys_turned_[0], wide,
               weights_[0]);
    by_distance_.Clear();
    AddProduct(queries_[first], queries_.stride, 1, rows, size_, relative_turned_[0],
               by_distance_.stride, by_distance_[0]);
    for (int64_t r = 0; r < rows; ++r) {
      float* row = weights_[r];
      if (relative_count_) {
        ForEachKey(first + r, [row, from = by_distance_[r]](int64_t key, int64_t at) {
          row[key] += from[at];
        });
      }
      const float* bias = &bias_[length_ - first - r];
      for (int64_t c = 0; c < wide; c += kLanes)
        Store(row + c, Load(row + c) * scale_ + Load(bias + c));
      const int64_t chunk_start = (first + r) / chunk_ * chunk_;
      const auto hide_unseen = [&, begin = std::max<int64_t>(0, chunk_start - job_.left_context),
                                end = std::min(length_, chunk_start + chunk_)](float value) {
        std::fill(row, row + begin, value);
        std::fill(row + end, row + wide, value);
      };
      hide_unseen(row[chunk_start]);
      Vec highest = Load(row), sum{};
      for (int64_t c = 0; c < wide; c += kLanes)
        highest = Load(row + c) > highest ? Load(row + c) : highest;
      float peak = highest[0];
      for (int lane = 1; lane < kLanes; ++lane) peak = std::max(peak, highest[lane]);
      for (int64_t c = 0; c < wide; c += kLanes) Store(row + c, Exp(Load(row + c) - peak));
      hide_unseen(0.f);
      for (int64_t c = 0; c < wide; c += kLanes) sum += Load(row + c);
      const float share = 1.f / Total(sum);
      for (int64_t c = 0; c < wide; c += kLanes) Store(row + c, Load(row + c) * share);
    }
    return rows;
  }

  const Attention& job_;
  const int64_t chunk_, length_, size_, first_, input_, head_;
  const float scale_;
  Matrix queries_, keys_turned_;
  // Of the relative keys, only those that a clip this long can meet.
  const int64_t left_, relative_count_, first_relative_;
  Matrix relative_turned_, by_distance_, weights_;
  std::vector<float> bias_;
};

void Run(const Machine& machine, const Attention& job) {
  ForEachClip(machine, job.clips, job.heads, [&](int64_t index, Clip clip, int64_t head) {
    Head(job, index, clip, head).Forward();
  });
}

void Run(const Machine& machine, const AttentionBackward& work) {
  const Attention& job = work.forward;
  PartialSums d_table(job.clips.count, job.heads * job.distances);
  PartialSums d_keys(job.clips.count, job.relative.count * job.width);
  ForEachClip(machine, job.clips, job.heads, [&](int64_t index, Clip clip, int64_t head) {
    Head(job, index, clip, head).Backward(work.d_output, d_table.Part(index), d_keys.Part(index));
  });
  d_table.WriteTotal(work.d_table);
  d_keys.WriteTotal(work.d_relative_keys);
}
