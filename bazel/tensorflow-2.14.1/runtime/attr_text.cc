// Parses the default values in op definitions, such as `list { i: [1, 1, 1, 1] }`. Lite protocol buffers
// have no text format, and the full runtime would add half a megabyte for this one call.
#include "tensorflow/core/framework/attr_value.pb_text.h"
#include "tensorflow/core/framework/tensor_shape.pb.h"
#include "tensorflow/core/framework/types.pb.h"
#include "tensorflow/core/lib/strings/proto_text_util.h"

namespace opkiln {
class AttrText {
 public:
  explicit AttrText(const std::string& text) : in_(text) { Skip(); }

  bool Parse(tensorflow::AttrValue* out) {
    out->Clear();
    const std::string field = Word();
    const bool ok = field == "list" ? List(out->mutable_list()) : Take(':') && Single(field, out);
    return ok && in_.empty();
  }

 private:
  using Scanner = tensorflow::strings::Scanner;

  void Skip() { tensorflow::strings::ProtoSpaceAndComments(&in_); }

  bool Take(char wanted) {
    if (in_.Peek() != wanted) return false;
    in_.One(Scanner::ALL);
    Skip();
    return true;
  }

  std::string Word() {
    tensorflow::StringPiece word;
    in_.RestartCapture().Any(Scanner::LETTER_DIGIT_UNDERSCORE).GetResult(nullptr, &word);
    Skip();
    return std::string(word);
  }

  template <class T>
  bool Number(T* out) {
    return tensorflow::strings::ProtoParseNumericFromScanner(&in_, out);
  }

  bool Flag(bool* out) { return tensorflow::strings::ProtoParseBoolFromScanner(&in_, out); }

  bool Shape(tensorflow::TensorShapeProto* out) {
    if (!Take('{')) return false;
    while (!Take('}')) {
      const std::string field = Word();
      Take(':');
      bool unknown;
      int64_t size;
      if (field == "unknown_rank" && Flag(&unknown)) {
        out->set_unknown_rank(unknown);
      } else if (field == "dim" && Take('{') && Word() == "size" && Take(':') && Number(&size) && Take('}')) {
        out->add_dim()->set_size(size);
      } else {
        return false;
      }
    }
    return true;
  }

  bool Single(const std::string& field, tensorflow::AttrValue* out) {
    int64_t integer;
    float real;
    bool flag;
    tensorflow::DataType type;
    if (field == "s") return tensorflow::strings::ProtoParseStringLiteralFromScanner(&in_, out->mutable_s());
    if (field == "shape") return Shape(out->mutable_shape());
    if (field == "func") return out->mutable_func() && Take('{') && Take('}');
    if (field == "i" && Number(&integer)) return out->set_i(integer), true;
    if (field == "f" && Number(&real)) return out->set_f(real), true;
    if (field == "b" && Flag(&flag)) return out->set_b(flag), true;
    if (field == "type" && tensorflow::DataType_Parse(Word(), &type)) return out->set_type(type), true;
    return false;
  }

  bool List(tensorflow::AttrValue::ListValue* out) {
    if (!Take('{')) return false;
    const std::string field = Word();
    if (!Take(':') || !Take('[')) return false;
    do {
      tensorflow::AttrValue item;
      if (!Single(field, &item)) return false;
      if (field == "s") out->add_s(item.s());
      if (field == "i") out->add_i(item.i());
      if (field == "f") out->add_f(item.f());
      if (field == "b") out->add_b(item.b());
      if (field == "type") out->add_type(item.type());
      if (field == "shape") *out->add_shape() = item.shape();
      if (field == "func") out->add_func();
    } while (Take(','));
    return Take(']') && Take('}');
  }

  Scanner in_;
};
}  // namespace opkiln

bool tensorflow::ProtoParseFromString(const std::string& text, AttrValue* out) {
  return opkiln::AttrText(text).Parse(out);
}
