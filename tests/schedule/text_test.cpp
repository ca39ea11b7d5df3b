#include <gmock/gmock.h>

#include "schedule/schedule.h"
#include "support/errors.h"

namespace ricci {
namespace {

using testing::HasSubstr;

constexpr std::string_view every_setting = R"(schedule 1: flatten, factor, separate, pieces, repack, split 8
kernel Y: unroll 2, depth 3, min_blocks 2, one_pass, split_edges, through_shared, early_loads, exclusive, mma, wgmma, tma
  axis m: cluster 2, serial 3, warp 4, register 5, lane 6, vector 7, align, reverse
  axis n
  also Z: unroll 4
    axis n: vector 2
  shared X: at k, innermost 0, unroll 8
    axis k: lane 4
kernel W
)";

std::string refusal(std::string_view text) {
  return report_of([&] { std::ignore = parse_schedule(text); });
}

TEST(ScheduleText, EverySettingSurvivesARoundTrip) {
  const Schedule schedule = parse_schedule(every_setting);
  EXPECT_EQ(to_string(schedule), every_setting);
  EXPECT_EQ(schedule.kernels.front().leader.split_of("m").tile(), 2 * 3 * 4 * 5 * 6 * 7);
  EXPECT_EQ(schedule.kernels.front().staged.front().loop, "k");
}

TEST(ScheduleText, IsReadAsEditorsSaveIt) {
  const Schedule clean = parse_schedule("schedule 1\nkernel Y\n  axis i: lane 32, vector 4\n");
  EXPECT_EQ(parse_schedule("\ufeffschedule 1\r\n\r\n# größer\r\nkernel Y\r\n\taxis i :lane 32 , vector 4, # wide"),
            clean);
  EXPECT_EQ(parse_schedule("schedule 1\rkernel Y\raxis i: vector 4, lane 32"), clean);
}

TEST(ScheduleText, MistakesAreNamedWithTheirLine) {
  EXPECT_THAT(refusal(""), HasSubstr("is empty"));
  EXPECT_THAT(refusal("schedule 2"), HasSubstr("format 2 is newer"));
  EXPECT_THAT(refusal("schedule 1\naxis i"), HasSubstr("line 2: expected 'kernel'"));
  EXPECT_THAT(refusal("schedule 1\nkernel Y\naxis i: lanes 4"), HasSubstr("line 3: unknown setting 'lanes'"));
  EXPECT_THAT(refusal("schedule 1\nkernel Y\naxis i: lane 0"), HasSubstr("'lane' takes a whole number from 1"));
  EXPECT_THAT(refusal("schedule 1\nkernel Y\naxis i: lane 2, lane 4"), HasSubstr("'lane' is set twice"));
  EXPECT_THAT(refusal("schedule 1\nkernel\u00a0Y"), HasSubstr("non-breaking space"));
}

}  // namespace
}  // namespace ricci
