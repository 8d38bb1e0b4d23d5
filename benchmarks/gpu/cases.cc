#include "cases.h"

#include <cmath>
#include <fstream>
#include <random>

namespace {

std::vector<float> Numbers(const std::string& kind, size_t count, std::mt19937& random) {
  std::vector<float> numbers(count);
  for (float& number : numbers) {
    number = kind == "real" ? random() / 2147483648.0 - 1 : static_cast<int>(random() % 17) - 8;
  }
  if (kind == "special") {
    for (float special : {INFINITY, NAN}) numbers[random() % count] = special;
  }
  return numbers;
}

}  // namespace

std::vector<Case> ReadCases(const char* path) {
  std::vector<Case> cases;
  std::ifstream in(path);
  for (std::string op, kind; in >> op >> kind;) {
    std::mt19937 random(cases.size());
    Case& problem = cases.emplace_back();
    problem.is_conv = op == "conv";
    size_t first, second;
    if (auto& conv = problem.conv; problem.is_conv) {
      in >> conv.batch >> conv.in_channels >> conv.out_channels >> conv.groups;
      for (auto [axis, after] : {std::pair(&conv.y, &problem.padding_after_y), {&conv.x, &problem.padding_after_x}}) {
        in >> axis->input >> axis->filter >> axis->stride >> axis->dilation;
        in >> axis->padding_before >> *after >> axis->output;
      }
      first = conv.input_floats();
      second = conv.y.filter * conv.x.filter * conv.in_channels / conv.groups * conv.out_channels;
    } else {
      auto& matmul = problem.matmul;
      size_t products;
      in >> matmul.rows >> matmul.depth >> matmul.columns >> matmul.transpose_a >> matmul.transpose_b;
      in >> matmul.a_matrices >> matmul.b_matrices >> products;
      matmul.pairs.resize(2 * products);
      for (int32_t& index : matmul.pairs) in >> index;
      first = matmul.a_matrices * matmul.rows * matmul.depth;
      second = matmul.b_matrices * matmul.depth * matmul.columns;
    }
    problem.first = Numbers(kind, first, random);
    problem.second = Numbers(kind, second, random);
    problem.conv.input = problem.matmul.a.data = problem.first.data();
    problem.conv.filter.data = problem.matmul.b.data = problem.second.data();
  }
  return cases;
}
