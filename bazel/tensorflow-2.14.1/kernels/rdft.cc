// AudioSpectrogram calls one function of Ooura's FFT library, which no archive here holds. Eigen's FFT serves.
#include <complex>
#include <cstdlib>
#include <vector>

#include "third_party/fft2d/fft.h"
#include "unsupported/Eigen/FFT"

// Replaces the n real numbers of `data` with the first half of their spectrum, in Ooura's layout: the exponent is
// positive, and the real bin n/2 stands in place of the imaginary part of bin 0. Only the forward direction exists.
extern "C" void rdft(int n, int direction, double* data, int*, double*) {
  if (direction < 0) std::abort();
  thread_local Eigen::FFT<double> fft({}, Eigen::FFT<double>::HalfSpectrum);
  std::vector<std::complex<double>> bins(n);
  fft.fwd(bins.data(), data, n);
  for (int k = 0; k < n / 2; ++k) {
    data[2 * k] = bins[k].real();
    data[2 * k + 1] = -bins[k].imag();
  }
  data[1] = bins[n / 2].real();
}
