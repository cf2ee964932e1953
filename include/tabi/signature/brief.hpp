// A slot or a signature as a message shows it: with repeats folded, and cut off if it is still
// long.
#pragma once

#include "tabi/signature/text_writer.hpp"

namespace tabi::inline v3::detail {

struct Brief {
  enum : size_t { most_bytes = 600 };

  Slot slot;
  bool whole_signature = false;  // that the slot is part of
};

TABI_COLD void print(Text& out, Brief brief) {
  size_t end = out.view().size() + Brief::most_bytes;
  brief.whole_signature ? print_signature(out, *brief.slot.table, true)
                        : print_slot(out, brief.slot, true);
  if (out.view().size() <= end) return;
  while (utf8_length(out.view().substr(end)) == 0) --end;
  out.truncate(end);
  out << "...";
}

}  // namespace tabi::inline v3::detail
