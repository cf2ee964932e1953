#pragma once

#include <cstdint>

#ifdef __linux__
#include <sys/mman.h>
#endif

#include "tabi/core/dlpack.hpp"

namespace tabi::inline v3::detail {

// For a new host tensor that is about to be filled. A very large one is freshly mapped, and a fault
// for each small page would take many times longer than the conversion.
inline void prefer_huge_pages([[maybe_unused]] const DLTensor& fresh) {
#if defined(__linux__) && defined(MADV_HUGEPAGE)
  constexpr size_t huge_page = size_t{2} << 20U;
  const auto bytes = static_cast<size_t>(byte_count(fresh, 0));
  if (bytes < 16 * huge_page || fresh.device.device_type != kDLCPU) return;
  auto* data = static_cast<u8*>(address_of(fresh));
  const size_t head = (0 - reinterpret_cast<std::uintptr_t>(data)) % huge_page;
  // It is only advice, so a failure does not matter.
  ::madvise(data + head, (bytes - head) / huge_page * huge_page, MADV_HUGEPAGE);
#endif
}

}  // namespace tabi::inline v3::detail
