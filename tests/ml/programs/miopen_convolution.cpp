// A convolution by each of MIOpen's solvers that needs no search, compared with the CPU's.
#include <miopen/miopen.h>

#include <span>

#include "random_array.h"

constexpr int IMAGES = 2, CHANNELS = 16, FILTERS = 16, SIDE = 12, TAPS = 3;

// With a border of zeros, so that the result has the input's size.
static std::vector<float> convolve(const std::vector<float> &input, const std::vector<float> &weights) {
  std::vector<float> output(IMAGES * FILTERS * SIDE * SIDE);
  for (int i = 0; i < int(output.size()); i++) {
    int x = i % SIDE, y = i / SIDE % SIDE, plane = i / SIDE / SIDE;
    for (int tap = 0; tap < CHANNELS * TAPS * TAPS; tap++) {
      unsigned from_x = x + tap % TAPS - TAPS / 2, from_y = y + tap / TAPS % TAPS - TAPS / 2;
      int from_plane = plane / FILTERS * CHANNELS + tap / TAPS / TAPS;
      if (from_x < SIDE && from_y < SIDE)
        output[i] += input[(from_plane * SIDE + from_y) * SIDE + from_x] *
                     weights[plane % FILTERS * CHANNELS * TAPS * TAPS + tap];
    }
  }
  return output;
}

static miopenTensorDescriptor_t describe(int count, int channels, int side) {
  miopenTensorDescriptor_t tensor;
  CHECK(!miopenCreateTensorDescriptor(&tensor));
  CHECK(!miopenSet4dTensorDescriptor(tensor, miopenFloat, count, channels, side, side));
  return tensor;
}

int main() {
  setlinebuf(stdout);
  miopenHandle_t handle;
  CHECK(!miopenCreate(&handle));
  miopenConvolutionDescriptor_t convolution;
  CHECK(!miopenCreateConvolutionDescriptor(&convolution));
  CHECK(!miopenInitConvolutionDescriptor(convolution, miopenConvolution, TAPS / 2, TAPS / 2, 1, 1, 1, 1));
  auto x = describe(IMAGES, CHANNELS, SIDE), w = describe(FILTERS, CHANNELS, TAPS);
  auto y = describe(IMAGES, FILTERS, SIDE);

  std::minstd_rand random(1);
  RandomArray<float> input(IMAGES * CHANNELS * SIDE * SIDE, 9, random);
  RandomArray<float> weights(FILTERS * CHANNELS * TAPS * TAPS, 9, random);
  std::vector<float> expected = convolve(input.host, weights.host);

  miopenConvSolution_t solutions[16];
  size_t count = 0;
  CHECK(!miopenConvolutionForwardGetSolution(handle, w, x, convolution, y, std::size(solutions),
                                             &count, solutions));
  CHECK(count > 0);
  for (const auto &solution : std::span(solutions, count)) {
    RandomArray<float> output(expected.size(), 9, random);
    RandomArray<char> workspace(solution.workspace_size + 1, 9, random);
    CHECK(!miopenConvolutionForwardImmediate(handle, w, weights.device, x, input.device, convolution,
                                             y, output.device, workspace.device,
                                             solution.workspace_size, solution.solution_id));
    std::vector<float> actual = output.read();
    CHECK_EACH(actual.size(), actual[i], expected[i]);
    printf("solver %d, of algorithm %d, is right\n", int(solution.solution_id), solution.algorithm);
  }
  return passed();
}
