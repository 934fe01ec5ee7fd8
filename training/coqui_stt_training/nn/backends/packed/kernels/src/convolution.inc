// A gated linear unit, then a convolution over time of each channel by itself.

constexpr int kFramesAtOnce = 8;

// One clip's gated values for kLanes channels, between margins of zeros.
inline void Gate(const GatedConvolution& job, Clip clip, int64_t channel, std::vector<float>& to) {
  const int64_t n = job.width - channel, margin = job.taps / 2;
  to.assign((clip.length + 2 * margin + kFramesAtOnce) * kLanes, 0.f);
  const float* from = job.input + 2 * clip.start * job.width + channel;
  for (int64_t t = 0; t < clip.length; ++t, from += 2 * job.width) {
    Store(&to[(margin + t) * kLanes], Load(from, n) * Sigmoid(Load(from + job.width, n)));
  }
}

// Calls emit(t, the sum over k of weights[k * stride] * padded[t + k]).
template <typename Emit>
inline void Convolve(const float* padded, int64_t length, const float* weights, int64_t stride,
                     int64_t taps, int64_t n, Emit emit) {
  for (int64_t t = 0; t < length; t += kFramesAtOnce) {
    Vec sums[kFramesAtOnce] = {};
    for (int64_t k = 0; k < taps; ++k) {
      const Vec weight = Load(weights + k * stride, n);
#pragma GCC unroll 8
      for (int i = 0; i < kFramesAtOnce; ++i)
        sums[i] += weight * Load(padded + (t + i + k) * kLanes);
    }
    for (int i = 0; i < kFramesAtOnce && t + i < length; ++i) emit(t + i, sums[i]);
  }
}

void Run(const Machine& machine, const GatedConvolution& job) {
  ForEachClip(machine, job.clips, 1, [&](int64_t, Clip clip, int64_t) {
    std::vector<float> gated;
    for (int64_t c = 0, n = job.width; n > 0; c += kLanes, n -= kLanes) {
      Gate(job, clip, c, gated);
      Convolve(gated.data(), clip.length, job.kernel + c, job.width, job.taps, n,
               [&](int64_t t, Vec sum) {
                 Store(job.output + (clip.start + t) * job.width + c, sum, n);
               });
    }
  });
}

void Run(const Machine& machine, const GatedConvolutionBackward& work) {
  const GatedConvolution& job = work.forward;
  const int64_t width = job.width, taps = job.taps, margin = taps / 2;
  PartialSums d_kernel(job.clips.count, taps * width);
  ForEachClip(machine, job.clips, 1, [&](int64_t index, Clip clip, int64_t) {
    std::vector<float> gated, d_output((clip.length + 2 * margin + kFramesAtOnce) * kLanes);
    for (int64_t c = 0, n = width; n > 0; c += kLanes, n -= kLanes) {
      Gate(job, clip, c, gated);
      for (int64_t t = 0; t < clip.length; ++t) {
        Store(&d_output[(margin + t) * kLanes],
              Load(work.d_output + (clip.start + t) * width + c, n));
      }
      Convolve(gated.data(), taps, &d_output[margin * kLanes], kLanes, clip.length, kLanes,
               [&](int64_t k, Vec sum) { Store(d_kernel.Part(index) + k * width + c, sum, n); });
      const float* last_tap = job.kernel + (taps - 1) * width + c;
      Convolve(d_output.data(), clip.length, last_tap, -width, taps, n,
               [&](int64_t t, Vec d_gated) {
                 const int64_t at = 2 * (clip.start + t) * width + c;
                 const Vec gate = Sigmoid(Load(job.input + at + width, n));
                 const Vec d_gate = d_gated * Load(&gated[(margin + t) * kLanes]) * (1.f - gate);
                 Store(job.output + at, d_gated * gate, n);
                 Store(job.output + at + width, d_gate, n);
               });
    }
  });
  d_kernel.WriteTotal(work.d_kernel);
}
