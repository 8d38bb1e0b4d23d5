// Small stand-ins for the two largest parts of the C++ library, which TensorFlow hardly uses.
#include <cstdlib>
#include <cstring>
#include <locale>
#include <string>

namespace opkiln {

// Every locale holds facets for money, dates and wide numbers. The link gives them this class's table in place
// of their own (see library.bzl), so their code is dropped.
class UnusedFacet : public std::locale::facet {
 public:
  ~UnusedFacet() override;
};
UnusedFacet::~UnusedFacet() = default;

namespace {

// "i" gives "int", and "N10tensorflow3VarE" gives "tensorflow::Var". Any other kind of name gives "".
std::string PlainTypeName(const char* name) {
  // These four are the names under which TensorFlow registers its decoders of variants.
  for (const char* type : {"bool", "double", "float", "int"}) {
    if (name[0] == type[0] && !name[1]) return type;
  }
  const bool nested = *name == 'N';
  if (nested) ++name;
  std::string plain;
  while (*name >= '1' && *name <= '9') {
    char* word;
    const size_t length = std::strtoul(name, &word, 10);
    if (length > std::strlen(word)) return "";
    if (!plain.empty()) plain += "::";
    plain.append(word, length);
    name = word + length;
  }
  return std::strcmp(name, nested ? "E" : "") == 0 ? plain : "";
}

}  // namespace
}  // namespace opkiln

// Its callers show a name as it is when this refuses it. None of them passes a `buffer`.
extern "C" char* __cxa_demangle(const char* name, char* buffer, size_t*, int* status) {
  const std::string plain = name && !buffer ? opkiln::PlainTypeName(name) : "";
  char* result = plain.empty() ? nullptr : strdup(plain.c_str());
  if (status) *status = result ? 0 : -2;
  return result;
}
