// Makes each std::sort of the files that follow a heap sort, which is a fifth of the code. The runtime sorts
// short lists, in some thirty places, while it loads a graph.
#pragma once
#include <algorithm>
#include <forward_list>
#include <list>

#include "absl/algorithm/container.h"

#define sort(first, last, ...) partial_sort(first, last, last, ##__VA_ARGS__)
