#pragma once
#include "lower/build/layout.h"
#include "ricci/error.h"

namespace ricci {

/// The tensors' layout, which no schedule can change, rules the copy engine out.
class UnfitForCopyEngine : public Error {
 public:
  using Error::Error;
};

/// Fills a box with tensor copies, one for each panel of its layout. `start` is the offset of the ring's slot.
void fill_by_copy_engine(Builder& builder, const Tile& tile, const Point& corner, const SharedBox& box,
                         const BoxLayout& layout, const Index& start);

}  // namespace ricci
