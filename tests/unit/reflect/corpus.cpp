// Checks a corpus of reflection, and writes a program that checks each signature's C++ form.
//   corpus OUT.cpp FILE.jsonl...
// A line has "text", and either "args" and "results", the counts, or "refuse".

#include <fstream>
#include <iostream>
#include <map>
#include <string>
#include <tabi/impl/reflect/json_reader.hpp>
#include <tabi/tabi.hpp>

namespace {

using namespace tabi;

std::map<std::string, std::string> fields_of(const std::string& line) {
  detail::Source source(line);
  detail::Json json;
  std::map<std::string, std::string> fields;
  if (!detail::JsonReader(source).document(json)) return fields;
  for (std::size_t i = 0; i + 1 < json.items.size(); i += 2) {
    fields[json.items[i].text] = json.items[i + 1].text;
  }
  return fields;
}

// Empty if the line is as marked.
std::string check(std::map<std::string, std::string> fields, std::ostream& program) {
  if (!fields.contains("text")) return "has no text";
  const Result<Signature> signature = parse_signature(fields["text"]);
  if (fields.contains("refuse")) return signature ? "was accepted" : "";
  if (!signature) return signature.error().message();
  if (std::to_string(signature->arg_count()) != fields["args"] ||
      std::to_string(signature->result_count()) != fields["results"]) {
    return "has other counts: " + to_string(*signature);
  }
  const Result<Signature> again = parse_signature(to_json(*signature));
  if (!again || *again != *signature) return "does not round-trip";
  program << "  check<" << to_cpp(*signature) << ">(R\"json(" << to_json(*signature)
          << ")json\");\n";
  return "";
}

constexpr const char* preamble = R"(#include <iostream>
#include <tabi/tabi.hpp>
using namespace tabi;
int passed = 0, failed = 0;
template <class Sig>
void check(const char* json) {
  const TabiCall call = [](void*, const TabiContext*, const TabiValue*, std::size_t, TabiValue*, std::size_t) -> TabiError* { return nullptr; };
  const Signature signature = signature_of<Sig>();
  const Callee callee = Callee::adopt({sizeof(TabiFunction), "f", json, call, nullptr, signature.result_count(), 0, nullptr}).value();
  const bool same = to_json(signature) == json && bind_function<Sig>(callee);
  if (!same) std::cout << json << " became " << to_json(signature) << '\n';
  ++(same ? passed : failed);
}
int main() {
)";

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  std::ofstream program(argv[1]);
  program << preamble;
  int failures = 0;
  for (int i = 2; i < argc; ++i) {
    std::ifstream file(argv[i]);
    int number = 0;
    for (std::string line; std::getline(file, line);) {
      ++number;
      const std::string wrong = check(fields_of(line), program);
      if (!wrong.empty()) std::cerr << argv[i] << ':' << number << ": " << wrong << '\n';
      failures += wrong.empty() ? 0 : 1;
    }
    if (number == 0) return std::cerr << argv[i] << ": no lines\n", 1;
  }
  program << "  std::cout << passed << \" signatures compile to themselves\\n\";\n  return "
             "failed;\n}\n";
  return failures == 0 ? 0 : 1;
}
